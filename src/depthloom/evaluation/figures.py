"""The report's pictures, as PNG bytes."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from statistics import fmean

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from depthloom.captures.frame import is_dense
from depthloom.evaluation.cases import Case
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
    legend = figure.legend(curves, list(methods), loc="outside lower center", ncols=min(len(methods), 5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def frame_figure(case: Case, estimates: Mapping[str, Result]) -> bytes:
    """The input and the truth, then each method's depth beside its residual, on shared scales."""
    scored = case.truth > 0
    near, far = np.quantile(case.truth[scored], (0.005, 0.995))
    depth_scale = LogNorm(near, max(far, 1.01 * near))
    residuals = {name: (estimate.depth - case.truth) * scored for name, estimate in estimates.items()}
    limit = max(np.quantile(np.abs(residual[scored]), 0.98) for residual in residuals.values()) or 1

    row_height = np.clip(5.2 * case.size[0] / case.size[1], 1, 4) + 0.35
    figure = Figure((11, row_height * (1 + len(estimates)) + 0.8), layout="constrained")
    panels = figure.subplots(1 + len(estimates), 2)
    if case.image is not None and not is_dense(case.depth):
        panels[0, 0].imshow(case.image)
    _show(panels[0, 0], "input", case.depth, case.depth > 0, "turbo_r", depth_scale)
    _show(panels[0, 1], "truth", case.truth, scored, "turbo_r", depth_scale)
    for (left, right), (name, estimate) in zip(panels[1:], estimates.items(), strict=True):
        _show(left, name, estimate.depth, estimate.depth > 0, "turbo_r", depth_scale)
        _show(right, f"{name} minus truth", residuals[name], scored, "RdBu_r", Normalize(-limit, limit))
    for column, label in enumerate(("depth", "residual")):
        bar = figure.colorbar(
            panels[-1, column].images[-1], ax=panels[:, column], location="bottom", aspect=40, pad=0.02
        )
        bar.set_label(label)
        if label == "depth":
            bar.ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            bar.ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            bar.ax.xaxis.set_minor_formatter(NullFormatter())
    return _png(figure)


def _show(axes: Axes, title: str, values: np.ndarray, known: np.ndarray, colours: str, scale: Normalize) -> None:
    if not is_dense(known):
        values, known = _thickened(values, known)
    axes.imshow(np.ma.masked_where(~known, values), colours, scale, interpolation="nearest")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set(xticks=[], yticks=[], facecolor="0.55")


def _thickened(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single pixels would vanish on the page. Where marks overlap, the larger value shows."""
    mark = np.ones((max(2, max(values.shape) // 400),) * 2, np.uint8)
    above, below = (cv2.dilate((sign * values).clip(min=0).astype(np.float32), mark) for sign in (1, -1))
    return np.where(above >= below, above, -below), cv2.dilate(known.astype(np.uint8), mark) > 0


def _png(figure: Figure) -> bytes:
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()
