"""An evaluation as tables of plain text, for the terminal and the report alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from depthloom.captures.capture import METRES
from depthloom.evaluation import BLUNDER
from depthloom.evaluation.measures import DELTA_THRESHOLDS, Scores
from depthloom.evaluation.scoring import Evaluation, SettingScores
from depthloom.preview import printable

# The column headings of each table, keyed by the score's name in the JSON output.
ERRORS = {"rmse": "RMSE", "mae": "MAE", "irmse": "iRMSE", "imae": "iMAE", "rel": "REL"}
_DELTAS = {key: key.replace("delta_", "δ ").replace("^2", "²").replace("^3", "³") for key in DELTA_THRESHOLDS}
_DETAIL = {f"{region}_{key}": f"{region} {ERRORS[key]}" for region in ("holes", "edges") for key in ("rmse", "mae")}
_NORMALS = {"normals_mean": "normals mean", "normals_median": "normals median", "normals_11.25": "under 11.25°"}
TRUST = {"kept": "kept", "blunders": "blunders", "uncertainty_over_error": "uncertainty ÷ error"}
TRUST_LEGEND = f"Kept: valid, and within {BLUNDER:.0%} of the truth. Blunders: the valid pixels that are not within it."
_UNCERTAINTY = {
    "error_removed": "error removed",
    "outliers_rejected": "outliers rejected",
    "inliers_rejected": "good points rejected",
}
# RMSE of 8-bit disparity, from "ATGV-Net: Accurate Depth Super-Resolution" (ECCV 2016): each scene at ×2, then at ×4.
_PAPER_SCENES = {
    "middlebury-noisy": ("art", "books", "moebius"),
    "middlebury-clean": ("cones", "teddy", "tsukuba", "venus"),
}
_PAPER_ROWS: dict[str, dict[str, Sequence[float]]] = {
    "middlebury-noisy": {
        "nearest": (6.55, 6.16, 6.59, 7.48, 6.31, 6.78),
        "bilinear": (4.58, 3.95, 4.20, 5.62, 4.31, 4.56),
        "image-guided TGV": (3.19, 1.52, 1.47, 4.06, 2.21, 2.03),
        "CNN alone": (2.02, 1.27, 1.50, 3.55, 2.41, 2.68),
        "CNN, untrained solver": (1.93, 1.14, 1.37, 3.40, 2.24, 2.51),
        "ATGV-Net": (1.84, 1.13, 1.24, 2.98, 1.72, 1.95),
    },
    "middlebury-clean": {
        "bicubic, other inputs": (3.84, 2.77, 8.36, 1.82, 4.95, 3.57, 10.70, 2.35),
        "ATGV-Net, other inputs": (1.00, 0.82, 2.38, 0.20, 2.93, 1.50, 6.63, 0.38),
    },
}


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    def as_markdown(self) -> str:
        """A Markdown table with padded columns, so that it is readable in a terminal too."""
        lines = [[printable(cell).replace("|", r"\|") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
        aligned = ([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])] for name, *figures in lines)
        return "\n\n".join([self.title, "\n".join(f"| {' | '.join(cells)} |" for cells in aligned), *self.notes])


def summary(evaluation: Evaluation) -> str:
    benchmark = evaluation.benchmark
    capture, protocol = benchmark.capture, benchmark.protocol
    unit = "metres (iRMSE and iMAE in 1/km)" if capture.unit == METRES else capture.unit
    mask = f", within the mask {benchmark.mask}" if benchmark.mask else ""
    return (
        f"{capture.root}: {_frames(len(capture))}, {capture.layout} layout. Protocol {protocol.name}, "
        f"seed {benchmark.seed}{'' if protocol.uses_image else ', no image'}. Errors are in {unit}{mask}."
    )


def tables(evaluation: Evaluation) -> list[TextTable]:
    return [table for scores in evaluation.settings for table in _tables(evaluation, scores) if table.rows]


def _tables(evaluation: Evaluation, scores: SettingScores) -> list[TextTable]:
    labels, protocol = {row.name: row.label for row in evaluation.rows}, evaluation.benchmark.protocol
    name, notes = scores.setting.name, list(_notes(evaluation, scores))
    title = f"{name}: {scores.setting.description}"
    if protocol.name in _PAPER_ROWS:
        by_method = scores.frames.items()
        rows = [[labels[row], *(f"{each['rmse']:.2f}" for each in frames.values())] for row, frames in by_method]
        rows += _paper_rows(protocol.name, protocol.settings.index(scores.setting), list(scores.densities))
        return [TextTable(f"{title} (RMSE)", ["method", *scores.densities], rows, notes)]
    means = {labels[row]: mean for row, mean in scores.means().items()}
    filled = {"coverage": "filled"} if any(mean["coverage"] < 1 for mean in means.values()) else {}
    left_out = [
        f"No {measure} are scored{'' if count == len(scores.densities) else f' in {_frames(count)}'}: {reason}."
        for measure, reasons in scores.left_out.items()
        for reason, count in Counter(reasons.values()).items()
    ]
    detail = _by_metric(f"{name}: holes, edges and normals", _DETAIL | _NORMALS, means, left_out)
    notes += [] if detail.rows else left_out
    overall = _by_metric(f"{title} (density {scores.density:.2%})", ERRORS | _DELTAS | filled, means, notes)
    legend = [TRUST_LEGEND]
    if any("error_removed" in mean for mean in means.values()):
        legend.append("Error removed: by dropping the least trusted tenth.")
    return [overall, detail, _by_metric(f"{name}: trust", TRUST | _UNCERTAINTY, means, legend)]


def _by_metric(title: str, columns: Mapping[str, str], means: Mapping[str, Scores], notes: Sequence[str]) -> TextTable:
    shown = [key for key in columns if any(key in mean for mean in means.values())]
    rows = [[row, *(cell(key, mean.get(key)) for key in shown)] for row, mean in means.items() if mean.keys() & shown]
    return TextTable(title, ["method", *(columns[key] for key in shown)], rows, notes)


def _paper_rows(protocol: str, setting: int, scenes: Sequence[str]) -> Iterator[list[str]]:
    known = _PAPER_SCENES[protocol]
    for method, errors in _PAPER_ROWS[protocol].items():
        cells = {scene: f"{error:.2f}" for scene, error in zip(known, errors[setting * len(known) :], strict=False)}
        if any(scene.lower() in cells for scene in scenes):
            yield [f"paper: {method}", *(cells.get(scene.lower(), "–") for scene in scenes)]


def _notes(evaluation: Evaluation, scores: SettingScores) -> Iterator[str]:
    yield from (f"{row} is not scored: {reason}" for row, reason in scores.refusals.items())
    if scores.skipped:
        yield f"Left out, for want of input or of truth: {_frames(len(scores.skipped))}."
    for row, mean in scores.means().items():
        if (empty := 1 - mean["coverage"]) > 0:
            yield f"{row} leaves {100 * empty:.3g}% of the scored pixels empty. Each counts as a depth of 0."
    yield from (note for row in evaluation.predictions for note in row.notes[scores.setting.name])


def cell(key: str, value: float | None) -> str:
    if value is None:
        return "–"
    if key in ("normals_mean", "normals_median"):
        return f"{value:.1f}°"
    if key in ERRORS or key in _DETAIL or key == "uncertainty_over_error":
        return f"{value:#.4g}" if value < 1000 else f"{value:.0f}"
    return f"{value:.2%}" if key == "blunders" else f"{value:.1%}"


def _frames(count: int) -> str:
    return f"{count} frame{'' if count == 1 else 's'}"
