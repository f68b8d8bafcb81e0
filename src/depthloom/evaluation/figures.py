"""The report's pictures, as PNG bytes."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from statistics import fmean

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from depthloom.captures.frame import is_dense
from depthloom.evaluation.cases import Case
from depthloom.evaluation.outputs import printable
from depthloom.evaluation.scoring import Outcome
from depthloom.evaluation.tables import ERRORS
from depthloom.result import Result


def density_figure(outcomes: Sequence[Outcome]) -> bytes:
    figure = Figure((11, 3.6), layout="constrained")
    points = sorted(((100 * fmean(outcome.densities), outcome.means()) for outcome in outcomes), key=lambda p: p[0])
    methods = dict.fromkeys(method for _, means in points for method in means)
    for axes, metric in zip(figure.subplots(1, 3), ("rmse", "mae", "rel"), strict=True):
        curves = [
            axes.plot(*np.array([(x, means[name][metric]) for x, means in points if name in means]).T, "o-")[0]
            for name in methods
        ]
        axes.set(xscale="log", xlabel="measurements, % of the pixels", title=ERRORS[metric])
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    labels = list(map(_short, methods))
    legend = figure.legend(curves, labels, loc="outside lower center", ncols=min(len(methods), 5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def frame_figure(case: Case, photograph: np.ndarray | None, estimates: Mapping[str, Result]) -> bytes:
    """The photograph, the input and the truth, then each method's depth, residual and uncertainty, on shared scales."""
    scored = case.truth > 0
    near, far = np.quantile(case.surface[case.surface > 0], (0.005, 0.995))
    residuals = {name: (estimate.depth - case.truth) * scored for name, estimate in estimates.items()}
    limit = max(np.quantile(np.abs(residual[scored]), 0.98) for residual in residuals.values()) or 1
    depth_scale = ScalarMappable(LogNorm(near, max(far, 1.01 * near)), "turbo_r")
    scales = {"depth": depth_scale, "residual": ScalarMappable(Normalize(-limit, limit), "RdBu_r")}
    if any(estimate.uncertainty is not None for estimate in estimates.values()):
        scales["uncertainty: the expected error"] = doubt_scale = ScalarMappable(Normalize(0, limit), "magma")

    row_height = np.clip(3.5 * case.size[0] / case.size[1], 0.7, 4) + 0.35
    figure = Figure((11, row_height * (1 + len(estimates)) + 0.8), layout="constrained")
    panels = figure.subplots(1 + len(estimates), 3)
    if photograph is None:
        panels[0, 0].set_axis_off()
    else:
        panels[0, 0].imshow(photograph if case.image is None else case.image)
        _label(panels[0, 0], "photograph" + ", withheld" * (case.image is None))
    _show(panels[0, 1], "input", case.depth, case.depth > 0, depth_scale)
    _show(panels[0, 2], "truth", case.truth, scored, depth_scale)
    for (left, middle, right), (name, estimate) in zip(panels[1:], estimates.items(), strict=True):
        _show(left, _short(name), estimate.depth, estimate.depth > 0, depth_scale)
        _show(middle, "minus the truth", residuals[name], scored, scales["residual"])
        if estimate.uncertainty is None:
            right.set_axis_off()
        else:
            _show(right, "uncertainty", estimate.uncertainty, np.isfinite(estimate.uncertainty), doubt_scale)
    for column, (label, scale) in enumerate(scales.items()):
        bar = figure.colorbar(scale, ax=panels[:, column], location="bottom", aspect=30, pad=0.02, label=label)
        if label == "depth":
            bar.ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            bar.ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            bar.ax.xaxis.set_minor_formatter(NullFormatter())
    return _png(figure, dpi=140)


def _show(axes: Axes, title: str, values: np.ndarray, known: np.ndarray, scale: ScalarMappable) -> None:
    if not is_dense(known):
        values, known = _thickened(values, known)
    axes.imshow(np.ma.masked_where(~known, values), scale.cmap, interpolation="nearest").set_norm(scale.norm)
    _label(axes, title)


def _label(axes: Axes, title: str) -> None:
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set(xticks=[], yticks=[], facecolor="0.55")


def _short(name: str) -> str:
    text = printable(name)
    return text if len(text) <= 40 else f"…{text[-39:]}"


def _thickened(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single pixels would vanish on the page. Where marks overlap, the larger value shows."""
    mark = np.ones((max(2, max(values.shape) // 400),) * 2, np.uint8)
    above, below = (cv2.dilate((sign * values).clip(min=0).astype(np.float32), mark) for sign in (1, -1))
    return np.where(above >= below, above, -below), cv2.dilate(known.astype(np.uint8), mark) > 0


def _png(figure: Figure, dpi: int = 100) -> bytes:
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return stream.getvalue()
