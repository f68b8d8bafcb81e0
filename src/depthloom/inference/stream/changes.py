"""Finding what has moved: by the picture, and by the new measurements, which the history has not seen."""

from typing import NamedTuple

import cv2
import numpy as np

from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.view import View
from depthloom.ops.steady import Passage

SQUARE = np.ones((3, 3), np.uint8)
# A colour may change by this share of the contrast around it, and by this many times the frame's usual change.
CONTRAST_SHARE, NOISE_TIMES = 0.25, 2.0
LEAST_CHANGE, MOST_CHANGE = 4, 12  # the limits of the latter, in levels of 255
# Gloss and blur change colours too. Where no measurement speaks of motion, this many times as much is allowed.
LENIENCE = 2.5
# The share of the picture's edges that may change before the step is taken to be wrong.
POSED_SLIP, UNPOSED_SLIP = 0.8, 0.4
# With no picture: the mean square of a region's vote that says the same, and the misfit that casts a whole vote.
BLIND_SLIP, SLIGHT = 0.1, 0.003
# A measurement may lie beyond the history by this much, and by so many times the frame's noise and the history's error.
LEAST_MISFIT, NOISE_MISFITS, ERROR_MISFITS = 0.02, 4.0, 2.0
MOST_NOISE = 0.05
MOST_WITNESSES = 10_000
# The shares of the measurements around a cell whose objection takes its trust from 1 to 0: with a picture, and without.
SEEN_OBJECTIONS, BLIND_OBJECTIONS = (0.3, 0.6), (0.1, 0.3)
# The same for calm, among those whose colour has changed.
ALARM = (0.03, 0.1)
# What a coarser level is worth beside a finer one, in measurements.
OBJECTION_REACH, ALARM_REACH, OFFSET_REACH = 1.5, 5, 10
# A cell is beside a moving thing if `MOST_CHANGED` of those within this share of the frame's side have changed.
MARGIN, MOST_CHANGED = 0.05, 0.25


class Verdict(NamedTuple):
    """Each is on the cells."""

    trust: np.ndarray  # that nothing has changed, from 0 to 1
    is_clear: np.ndarray  # of moving things. One has only its new points, and would lose its rim to old ones beside it
    offset: np.ndarray  # the smooth share by which the measurements lie beyond the history

    @classmethod
    def against_all(cls, view: View) -> "Verdict":
        none = np.zeros(view.cells, np.float32)
        return cls(none, none > 0, none)


class Witnesses(NamedTuple):
    """New measurements, each against the history in its place."""

    cells: np.ndarray
    misfit: np.ndarray
    objection: np.ndarray  # from 0 to 1
    noise: float


def judge(
    memory: Memory, passage: Passage, view: View, picture: np.ndarray | None, measured: np.ndarray, is_posed: bool
) -> Verdict | None:
    """None if the history fits next to none of the measurements."""
    if (witnesses := _witnesses(memory, passage, view, measured)) is None:
        return None
    cells, misfit, objection, noise = witnesses
    objections = _local_mean(view, cells, objection, np.ones_like(objection), 2, OBJECTION_REACH)
    if memory.picture is None or picture is None:
        if not is_posed and _leans_by_region(view, cells, misfit):
            return Verdict.against_all(view)
        trust, calm = falling(objections, *BLIND_OBJECTIONS), np.zeros_like(objections)
    else:
        change, contrast = _colour_change(memory.picture, picture, passage, view.cell)
        if _has_slipped(change * passage.trust, contrast, POSED_SLIP if is_posed else UNPOSED_SLIP):
            return Verdict.against_all(view)
        calm = falling(
            _local_mean(view, cells, objection, 1 - falling(change.take(cells), 1, 1.5), 8, ALARM_REACH), *ALARM
        )
        trust = falling(objections, *SEEN_OBJECTIONS) * falling(change / (1 + (LENIENCE - 1) * calm), 1, 1.5)
    side = 2 * round(MARGIN * trust.size**0.5) + 1
    is_clear = cv2.blur(passage.trust * (1 - trust), (side, side)) * (1 - calm) < MOST_CHANGED
    offset = _local_mean(view, cells, misfit, 1 / (1 + (misfit / (2 * noise + 1e-4)) ** 2) ** 2, 8, OFFSET_REACH)
    return Verdict(passage.trust * trust, is_clear, offset)


def earlier_pixels(
    passage: Passage, view: View, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """The flat index that each of these pixels had in the last frame."""
    height, width = view.size
    rows = (rows + np.rint(passage.down.take(cells)).astype(np.int32)).clip(0, height - 1)
    return rows * width + (columns + np.rint(passage.across.take(cells)).astype(np.int32)).clip(0, width - 1)


def falling(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """1 up to `start`, and 0 from `end`."""
    return ((end - values) * (1 / (end - start))).clip(0, 1)


def _colour_change(old: np.ndarray, new: np.ndarray, passage: Passage, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's, as a multiple of what noise and a slight shift explain, and its contrast. Exposure is ignored."""
    height, width = passage.was.shape
    x = passage.across / cell + np.arange(width, dtype=np.float32)
    y = passage.down / cell + np.arange(height, dtype=np.float32)[:, None]
    old = cv2.remap(old, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    some = np.s_[::5, ::5]
    exposure = np.median((new[some][..., 1] + np.float32(1)) / (old[some][..., 1] + np.float32(1)))
    red, green, blue = cv2.split(cv2.absdiff(cv2.convertScaleAbs(old, alpha=float(exposure)), new))
    change = cv2.boxFilter(cv2.max(cv2.max(red, green), blue), cv2.CV_32F, (3, 3))
    contrast = cv2.morphologyEx(cv2.cvtColor(new, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, SQUARE)
    noise = float(np.clip(NOISE_TIMES * np.median(change[some]), LEAST_CHANGE, MOST_CHANGE))
    return cv2.dilate(change / (CONTRAST_SHARE * cv2.boxFilter(contrast, cv2.CV_32F, (3, 3)) + noise), SQUARE), contrast


def _has_slipped(change: np.ndarray, contrast: np.ndarray, limit: float) -> bool:
    """Whether edges have changed all over the picture. Then the step is wrong, and plain surfaces have moved unseen."""
    has_changed, contrast = change[::3, ::3] > 1, contrast[::3, ::3]
    regions = cv2.resize(has_changed.astype(np.float32), (6, 6), interpolation=cv2.INTER_AREA)
    return bool((regions > 0.03).mean() > 0.5 and has_changed[contrast >= np.percentile(contrast, 80)].mean() > limit)


def _leans_by_region(view: View, cells: np.ndarray, misfit: np.ndarray) -> bool:
    """Whether the misfits share their sign over whole regions, as they do when the camera has moved. Noise does not."""
    rows, columns = np.divmod(cells, view.cells[1])
    regions = 4 * rows // view.cells[0] * 4 + 4 * columns // view.cells[1]
    counts, votes = (np.bincount(regions, each) for each in (None, (misfit / SLIGHT).clip(-1, 1)))
    return bool((votes**2 / counts.clip(1) - (counts > 0)).sum() > BLIND_SLIP * len(cells))


def _witnesses(memory: Memory, passage: Passage, view: View, measured: np.ndarray) -> Witnesses | None:
    at = np.flatnonzero(measured > 0)
    at = at[:: len(at) // MOST_WITNESSES + 1]
    rows, columns = np.divmod(at.astype(np.int32), view.size[1])
    cells = view.cell_of(rows, columns)
    reached = passage.trust.take(cells) > 0
    if not reached.any():
        return None
    rows, columns, cells, depth = rows[reached], columns[reached], cells[reached], measured.take(at[reached])
    before = earlier_pixels(passage, view, rows, columns, cells)
    error = memory.estimate.error.take(before)
    misfit = np.log(depth / (memory.estimate.depth.take(before) * passage.gain.take(cells)))
    some = np.s_[:: len(misfit) // 2000 + 1]
    if np.median(abs(misfit[some]) / (MOST_NOISE + error[some])) > 2:
        return None
    noise = min(float(np.median(abs(misfit[some] - np.median(misfit[some])))), MOST_NOISE)

    # An edge may be a cell off.
    carried = passage.was * passage.gain
    near, far = (spread(carried, SQUARE).take(cells) for spread in (cv2.erode, cv2.dilate))
    beyond = np.minimum(np.log(np.maximum(near / depth, depth / far)), abs(misfit))
    tolerance = LEAST_MISFIT + NOISE_MISFITS * noise + ERROR_MISFITS * error
    return Witnesses(cells, misfit, 1 - falling(beyond / tolerance, 0.7, 1.3), noise)


def _local_mean(
    view: View, cells: np.ndarray, values: np.ndarray, weights: np.ndarray, block: int, reach: float
) -> np.ndarray:
    """Of the `values` around each cell, from sums in squares of `block` cells. It looks further where they are few."""
    height, width = (-(-side // block) for side in view.cells)
    rows, columns = np.divmod(cells, view.cells[1])
    index = rows // block * width + columns // block
    sums = [np.bincount(index, each, height * width).reshape(height, width) for each in (weights * values, weights)]
    return cv2.resize(_spread(np.dstack(sums).astype(np.float32), reach), view.cells[::-1])


def _spread(sums: np.ndarray, reach: float) -> np.ndarray:
    if min(sums.shape[:2]) <= 2:
        return np.full(sums.shape[:2], sums[..., 0].sum() / max(sums[..., 1].sum(), 1), np.float32)
    coarser = cv2.resize(_spread(4 * cv2.pyrDown(sums), reach), sums.shape[1::-1])
    return (sums[..., 0] + reach * coarser) / (sums[..., 1] + reach)
