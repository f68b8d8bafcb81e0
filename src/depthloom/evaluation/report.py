"""The self-contained HTML report: score tables, a plot of error against input density, and the worst frames."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from html import escape
from itertools import cycle

import numpy as np

from depthloom.evaluation.methods import Method
from depthloom.evaluation.protocols import Case, thinned
from depthloom.evaluation.scoring import Evaluation, Row, SettingScores, evaluate
from depthloom.evaluation.tables import ERRORS, TextTable, summary, tables
from depthloom.io.image import encode_picture
from depthloom.preview import ColourScale, Panel, depth_scale, draw_panels, error_scale, printable
from depthloom.result import Result

WORST_FRAMES = 3
_SHOWN_PREDICTIONS = 3
_THINNED_FRAMES = 8
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#999999")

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
svg { width: 360px; max-width: 100%; font-size: 12px; text-anchor: middle }
.note { color: #566072; margin: .3em 0 }
"""


def report(evaluation: Evaluation) -> str:
    benchmark = evaluation.benchmark
    title = escape(f"depthloom: {benchmark.protocol.name} on {benchmark.capture.root.resolve().name}")
    models = {row.label for row in evaluation.rows if not isinstance(row, Method) or row.is_model}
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


def _table(table: TextTable, models: set[str]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    rows = [f'<tr class="{"model" if row[0] in models else "other"}">{cells("td", row)}</tr>' for row in table.rows]
    grid = f'<div class="table"><table><tr>{cells("th", table.header)}</tr>{"".join(rows)}</table></div>'
    return f"<h3>{escape(table.title)}</h3>{grid}{''.join(map(_note, table.notes))}"


def _density(evaluation: Evaluation) -> Iterator[str]:
    """Plot error against input density. If the settings share one density, rescore a few frames with fewer points."""
    benchmark, settings, first = evaluation.benchmark, evaluation.settings, evaluation.settings[0]
    if all(scores.densities == first.densities for scores in settings):
        if evaluation.predictions:
            yield _note("Predictions were made at one density, and so have no curve.")
        if not (methods := _scored_methods(evaluation, first)):
            return
        sample = benchmark.capture.only(first.densities).every_kth(_THINNED_FRAMES)
        yield _note(f"{len(sample)} of the frames, with the input of {first.setting.name} thinned in steps.")
        protocol = replace(benchmark.protocol, settings=[thinned(first.setting, 1 / step) for step in (1, 4, 16, 64)])
        settings = evaluate(replace(benchmark, capture=sample, protocol=protocol), methods).settings
    yield from _density_plots(sorted(settings, key=lambda each: each.density))


def _density_plots(settings: Sequence[SettingScores]) -> Iterator[str]:
    """One SVG for each of three errors, against the logarithm of the density, and then their legend."""
    means, densities = [each.means() for each in settings], 100 * np.array([each.density for each in settings])
    colours = dict(zip(dict.fromkeys(name for each in means for name in each), cycle(_COLOURS)))
    across = 70 + 265 * np.log(densities / densities[0]) / (np.log(densities[-1] / densities[0]) or 1)
    for metric in ("rmse", "mae", "rel"):
        most = max((scores[metric] for each in means for scores in each.values()), default=0) or 1
        yield f'<svg viewBox="0 0 360 270" role="img"><text x="200" y="14">{ERRORS[metric]}</text>'
        yield '<text x="200" y="264">measurements, % of the pixels</text>'
        for share in np.linspace(0, 1, 5):
            y = 225 - 200 * share
            yield f'<path d="M60 {y}H345" stroke="#ccd2dc"/><text x="30" y="{y + 4}">{share * most:.3g}</text>'
        yield from (f'<text x="{x:.1f}" y="244">{each:.3g}</text>' for x, each in zip(across, densities, strict=True))
        for name, colour in colours.items():
            scored = ((x, each[name][metric]) for x, each in zip(across, means, strict=True) if name in each)
            points = [(f"{x:.1f}", f"{225 - 200 * error / most:.1f}") for x, error in scored]
            yield f'<polyline points="{" ".join(map(",".join, points))}" fill="none" stroke="{colour}"/>'
            yield from (f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in points)
        yield "</svg>"
    legend = (f'<span style="color: {colour}">●</span>&nbsp;{escape(name)}' for name, colour in colours.items())
    yield f"<p>{' &ensp;'.join(legend)}</p>"


def _worst_frames(evaluation: Evaluation) -> Iterator[str]:
    benchmark, scores = evaluation.benchmark, evaluation.settings[-1]
    methods, means = _scored_methods(evaluation, scores), scores.means()
    classical = sorted((each for each in methods if not each.is_model), key=lambda each: means[each.name]["rmse"])
    models = [each for each in methods if each.is_model]
    shown: list[Row] = [*classical[:1], *models[-1:], *evaluation.predictions[-_SHOWN_PREDICTIONS:]]
    if not shown:
        return
    frames = scores.frames[shown[-1].name]
    yield _note(f"By the RMSE of {shown[-1].name} under {scores.setting.name}. Dark grey is unmeasured, or not scored.")
    for name in sorted(frames, key=lambda name: -frames[name]["rmse"])[:WORST_FRAMES]:
        (case,) = benchmark.scorable(benchmark.capture.only([name]).entries, scores.setting)
        errors = ", ".join(f"{row.label} {scores.frames[row.name][name]['rmse']:.4g}" for row in shown)
        yield f"<h3>{escape(f'{name} (RMSE: {errors})')}</h3>"
        png = frame_picture(case, {row.label: row.estimate(case) for row in shown})
        description = f"Photograph, input, truth, results, residuals, uncertainty and valid pixels of frame {name}"
        yield f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(png).decode()}">'


def frame_picture(case: Case, estimates: Mapping[str, Result]) -> bytes:
    residuals = {name: np.where(case.truth > 0, each.depth - case.truth, np.nan) for name, each in estimates.items()}
    depths, limit = depth_scale(case.surface), max(error_scale(abs(each)).high for each in residuals.values())
    signed, unsigned = ColourScale(-limit, limit, "residual"), ColourScale(0, limit, "error")
    title, photograph = ("photograph, withheld", case.frame.image) if case.image is None else ("photograph", case.image)
    panels = [None if photograph is None else Panel(title, photograph)]
    panels += [Panel("input", case.depth, depths), Panel("truth", case.truth, depths), None]
    for name, each in estimates.items():
        panels += [Panel(_short(name), each.depth, depths), Panel("minus the truth", residuals[name], signed)]
        panels.append(None if each.uncertainty is None else Panel("uncertainty", each.uncertainty, unsigned))
        panels.append(Panel("minus the truth, where valid", np.where(each.valid, residuals[name], np.nan), signed))
    return encode_picture(draw_panels(panels, columns=4, longest=420), ".png")


def _scored_methods(evaluation: Evaluation, scores: SettingScores) -> list[Method]:
    return [row for row in evaluation.rows if isinstance(row, Method) and row.name in scores.frames]


def _short(name: str) -> str:
    text = printable(name)
    return text if len(text) <= 40 else f"…{text[-39:]}"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'
