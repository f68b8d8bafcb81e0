"""An evaluation as tables of plain text, for the terminal and the report alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from depthloom.captures.capture import METRES
from depthloom.evaluation.measures import Scores
from depthloom.evaluation.outputs import printable
from depthloom.evaluation.scoring import Evaluation, Outcome

ERRORS = {"rmse": "RMSE", "mae": "MAE", "irmse": "iRMSE", "imae": "iMAE", "rel": "REL"}
DELTAS = {
    "delta_1.02": "δ 1.02",
    "delta_1.05": "δ 1.05",
    "delta_1.10": "δ 1.10",
    "delta_1.25": "δ 1.25",
    "delta_1.25^2": "δ 1.25²",
    "delta_1.25^3": "δ 1.25³",
}
DETAIL = {
    "holes_rmse": "holes RMSE",
    "holes_mae": "holes MAE",
    "edges_rmse": "edges RMSE",
    "edges_mae": "edges MAE",
    "normals_mean": "normals mean",
    "normals_median": "normals median",
    "normals_11.25": "under 11.25°",
}
TRUST = {
    "uncertainty_over_error": "uncertainty ÷ error",
    "error_removed": "error removed",
    "outliers_rejected": "outliers rejected",
    "inliers_rejected": "good points rejected",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def as_markdown(self) -> str:
        """Aligned, so that it reads in a terminal too."""
        lines = [[printable(cell).replace("|", r"\|") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
        aligned = ([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])] for name, *figures in lines)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in aligned)


def summary(evaluation: Evaluation) -> str:
    dataset, protocol = evaluation.dataset, evaluation.protocol
    unit = "metres (iRMSE and iMAE in 1/km)" if dataset.unit == METRES else dataset.unit
    mask = f", within the mask {evaluation.masks.path}" if evaluation.masks else ""
    return (
        f"{dataset.root}: {_count(len(dataset.sources))}, {dataset.layout} layout. Protocol {protocol.name}, "
        f"seed {evaluation.seed}{'' if protocol.uses_image else ', no image'}. Errors are in {unit}{mask}."
    )


def tables(evaluation: Evaluation) -> list[Table]:
    if evaluation.protocol.published:
        return [_by_scene(outcome, evaluation) for outcome in evaluation.outcomes]
    result, labels = [], _labels(evaluation)
    for outcome in evaluation.outcomes:
        means = {labels.get(method, method): scores for method, scores in outcome.means().items()}
        name, has_gaps = outcome.setting.name, any(scores["coverage"] < 1 for scores in means.values())
        title = f"{name}: {outcome.setting.description} (density {fmean(outcome.densities):.2%})"
        detail = _by_metric(f"{name}: holes, edges and normals", DETAIL, means, _left_out(outcome))
        notes = [*_notes(outcome, evaluation), *([] if detail.rows else detail.notes)]
        result += [
            _by_metric(title, ERRORS | DELTAS | ({"coverage": "filled"} if has_gaps else {}), means, notes),
            detail,
            _by_metric(f"{name}: uncertainty", TRUST, means, ["Error removed: by dropping the least trusted tenth."]),
        ]
    return [table for table in result if table.rows]


def _by_metric(title: str, columns: Mapping[str, str], means: Mapping[str, Scores], notes: Sequence[str]) -> Table:
    shown = [metric for metric in columns if any(metric in scores for scores in means.values())]
    rows = [
        [method, *(_figure(metric, scores.get(metric)) for metric in shown)]
        for method, scores in means.items()
        if scores.keys() & shown
    ]
    return Table(title, ["method", *(columns[metric] for metric in shown)], rows, notes)


def _by_scene(outcome: Outcome, evaluation: Evaluation) -> Table:
    scenes = [source.name for source in evaluation.dataset.sources if source.name not in outcome.skipped]
    labels = _labels(evaluation)
    rows = [
        [labels.get(method, method), *(f"{frames[scene]['rmse']:.2f}" for scene in scenes)]
        for method, frames in outcome.frames.items()
    ]
    for method, settings in evaluation.protocol.published.items():
        errors = [settings[outcome.setting.name].get(scene.lower()) for scene in scenes]
        if any(errors):
            rows.append([method, *("–" if error is None else f"{error:.2f}" for error in errors)])
    title = f"{outcome.setting.name}: {outcome.setting.description} (RMSE)"
    return Table(title, ["method", *scenes], rows, _notes(outcome, evaluation))


def _labels(evaluation: Evaluation) -> dict[str, str]:
    return {row.name: row.label for row in evaluation.predictions}


def _left_out(outcome: Outcome) -> list[str]:
    return [
        f"No {measure} are scored{'' if count == len(outcome.densities) else f' in {_count(count)}'}: {reason}."
        for measure, reasons in outcome.left_out.items()
        for reason, count in Counter(reasons.values()).items()
    ]


def _notes(outcome: Outcome, evaluation: Evaluation) -> list[str]:
    notes = [f"{method} is not scored: {reason}" for method, reason in outcome.refusals.items()]
    if outcome.skipped:
        notes.append(f"Left out, for want of input or of truth: {_count(len(outcome.skipped))}.")
    for method, scores in outcome.means().items():
        if (empty := 1 - scores["coverage"]) > 0:
            notes.append(f"{method} leaves {100 * empty:.3g}% of the scored pixels empty. Each counts as a depth of 0.")
    return notes + [note for row in evaluation.predictions for note in row.notes(outcome.setting.name)]


def _figure(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    if metric in ("normals_mean", "normals_median"):
        return f"{value:.1f}°"
    if metric.rpartition("_")[2] in ERRORS or metric == "uncertainty_over_error":
        return f"{value:#.4g}" if value < 1000 else f"{value:.0f}"
    return f"{value:.1%}"


def _count(frames: int) -> str:
    return f"{frames} frame{'' if frames == 1 else 's'}"
