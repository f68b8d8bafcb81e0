"""One HTML file that needs nothing beside it: the tables, error against density, and the worst frames."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape

from depthloom.evaluation.figures import density_figure, frame_figure
from depthloom.evaluation.methods import Method
from depthloom.evaluation.outputs import printable
from depthloom.evaluation.scoring import Evaluation, Outcome, Row, evaluate
from depthloom.evaluation.tables import Table, summary, tables
from depthloom.evaluation.trials import load_frame, make_case

WORST_FRAMES = 3
SHOWN_PREDICTIONS = 3
SWEEP_FRAMES = 8
SWEEP_SHARES = (1, 1 / 4, 1 / 16, 1 / 64)

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: white; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 2em; border-bottom: 1px solid #ccd2dc }
h3 { font-size: 1em; margin: 1.6em 0 .4em }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #e3e7ee }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
tr.model { background: #eef2f9 }
img { max-width: 100% }
.note { color: #566072; margin: .3em 0 }
"""


def report(evaluation: Evaluation) -> str:
    title = escape(f"depthloom: {evaluation.protocol.name} on {evaluation.dataset.root.resolve().name}")
    models = {method.name for method in evaluation.methods if method.is_model}
    models |= {row.label for row in evaluation.predictions}
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
        f"<p>{escape(summary(evaluation))}</p><h2>Scores</h2>",
        *(_table(table, models) for table in tables(evaluation)),
        "<h2>Error against density</h2>",
        *_density(evaluation),
        "<h2>Worst frames</h2>",
        *_worst_frames(evaluation),
        "</body></html>\n",
    ]
    return printable("\n".join(parts))


def _table(table: Table, models: set[str]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    rows = "".join(
        f'<tr class="{"model" if row[0] in models else "other"}">{cells("td", row)}</tr>' for row in table.rows
    )
    grid = f'<div class="table"><table><tr>{cells("th", table.header)}</tr>{rows}</table></div>'
    return f"<h3>{escape(table.title)}</h3>{grid}{''.join(map(_note, table.notes))}"


def _density(evaluation: Evaluation) -> Iterator[str]:
    """A protocol of one density has none to plot, so some of its frames are scored again from less input."""
    outcomes = evaluation.outcomes
    if len({tuple(outcome.densities) for outcome in outcomes}) == 1:
        sample = evaluation.dataset.only(_scored_frames(outcomes[0])).every_kth(SWEEP_FRAMES)
        protocol = evaluation.protocol.thinned(outcomes[0].setting, SWEEP_SHARES)
        methods = [each for each in evaluation.methods if isinstance(each, Method) and each.name in outcomes[0].frames]
        if evaluation.predictions:
            yield _note("Predictions were made at one density, and so have no curve.")
        if not methods:
            return
        yield _note(
            f"{len(sample.sources)} of the frames, with the input of {outcomes[0].setting.name} thinned in steps."
        )
        outcomes = evaluate(sample, protocol, methods, evaluation.seed, masks=evaluation.masks).outcomes
    yield _picture(density_figure(outcomes), "RMSE, MAE and REL of each method against the density of its input")


def _worst_frames(evaluation: Evaluation) -> Iterator[str]:
    """The best classical method, the last model and the last predictions, in the protocol's last setting."""
    outcome = evaluation.outcomes[-1]
    means = outcome.means()
    scored = [method for method in evaluation.methods if isinstance(method, Method) and method.name in means]
    classical = sorted((method for method in scored if not method.is_model), key=lambda m: means[m.name]["rmse"])
    models = [method for method in scored if method.is_model]
    shown: list[Row] = [*classical[:1], *models[-1:], *evaluation.predictions[-SHOWN_PREDICTIONS:]]
    if not shown:
        return
    frames = outcome.frames[shown[-1].name]
    yield _note(f"By the RMSE of {shown[-1].name} under {outcome.setting.name}. Grey is unmeasured, or not scored.")
    for name in sorted(frames, key=lambda name: -frames[name]["rmse"])[:WORST_FRAMES]:
        (source,) = evaluation.dataset.only([name]).sources
        frame = load_frame(source)
        case = make_case(evaluation.protocol, outcome.setting, source, frame, evaluation.seed, evaluation.masks)
        estimates = {row.label: row.estimate(case) for row in shown}
        errors = ", ".join(f"{row.label} {outcome.frames[row.name][name]['rmse']:.4g}" for row in shown)
        yield f"<h3>{escape(f'{name} (RMSE: {errors})')}</h3>"
        description = f"Photograph, input, truth, results, residuals and uncertainty of frame {name}"
        yield _picture(frame_figure(case, frame.image, estimates), description)


def _scored_frames(outcome: Outcome) -> set[str]:
    return {name for frames in outcome.frames.values() for name in frames}


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _picture(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(png).decode()}">'
