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
# A measurement may lie beyond the history by this much, and by so many times the frame's noise and the history's error.
LEAST_MISFIT, NOISE_MISFITS, ERROR_MISFITS = 0.02, 4.0, 2.0
MOST_NOISE = 0.05
MOST_WITNESSES = 30_000
# The shares of measurements around a cell that take its trust from 1 to 0, with a picture to vouch for it and without.
SEEN_OBJECTIONS, BLIND_OBJECTIONS = (0.3, 0.6), (0.1, 0.3)
# What a coarser level is worth beside a finer one, in measurements.
COARSER = 1.5
LEAN_BLOCK = 8  # in cells
LAG = (0.15, 0.6)


class Verdict(NamedTuple):
    trust: np.ndarray  # that a cell has not changed, from 0 to 1
    promptness: np.ndarray  # falls from 1 to 0 where the history lags behind a slow change
    lean: np.ndarray
    misfit: float  # of a typical measurement


def unchanged_colours(old: np.ndarray, new: np.ndarray, passage: Passage, cell: int) -> np.ndarray:
    """From 0 to 1 for each cell. A change of exposure does not count."""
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
    excess = change / (CONTRAST_SHARE * cv2.boxFilter(contrast, cv2.CV_32F, (3, 3)) + noise)
    return _falling(cv2.dilate(excess, SQUARE), 1, 1.5)


def hear_measurements(
    memory: Memory, passage: Passage, view: View, measured: np.ndarray, is_seen: bool
) -> Verdict | None:
    """None if the history fits next to none of them. `is_seen` says that pictures have been compared too."""
    at = np.flatnonzero(measured > 0)
    at = at[:: -(-len(at) // MOST_WITNESSES) or 1]
    rows, columns = np.divmod(at.astype(np.int32), view.size[1])
    cells = view.cell_of(rows, columns)
    reached = passage.trust.take(cells) > 0
    if not reached.any():
        return None
    rows, columns, cells, depth = rows[reached], columns[reached], cells[reached], measured.take(at[reached])
    before = earlier_pixels(passage, view, rows, columns, cells)
    error = memory.error.take(before)
    misfit = np.log(depth / (memory.depth.take(before) * passage.gain.take(cells)))
    some = np.s_[:: len(misfit) // 2000 + 1]
    if np.median(abs(misfit[some]) / (MOST_NOISE + error[some])) > 2:
        return None
    noise = min(float(np.median(abs(misfit[some] - np.median(misfit[some])))), MOST_NOISE)

    # An edge may be a cell off.
    carried = passage.was * passage.gain
    near, far = (spread(carried, SQUARE).take(cells) for spread in (cv2.erode, cv2.dilate))
    beyond = np.minimum(np.log(np.maximum(near / depth, depth / far)), abs(misfit))
    tolerance = LEAST_MISFIT + NOISE_MISFITS * noise + ERROR_MISFITS * error
    rows, columns = np.divmod(cells, view.cells[1])
    objections = _spread(_sums(rows, columns, 1 - _falling(beyond / tolerance, 0.7, 1.3), view, 2))
    trust = _falling(objections, *(SEEN_OBJECTIONS if is_seen else BLIND_OBJECTIONS))

    # Noise leans another way each frame. A slow change leans the same way.
    sums = _sums(rows, columns, (misfit / (3 * noise + 1e-4)).clip(-1, 1), view, LEAN_BLOCK)
    lean = sums[..., 0] / (sums[..., 1] + 1)
    earlier = np.zeros_like(lean) if memory.lean is None else memory.lean
    together, apart = (cv2.blur(each, (7, 7)) for each in (lean * earlier, (lean * lean + earlier * earlier) / 2))
    promptness = _falling(together / (apart + 1e-3), *LAG)
    trust, promptness = (cv2.resize(each, view.cells[::-1]) for each in (trust, promptness))
    return Verdict(trust, promptness, lean, float(np.median(abs(misfit[some]))))


def earlier_pixels(
    passage: Passage, view: View, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """The flat index that each of these pixels had in the last frame."""
    height, width = view.size
    rows = (rows + np.rint(passage.down.take(cells)).astype(np.int32)).clip(0, height - 1)
    return rows * width + (columns + np.rint(passage.across.take(cells)).astype(np.int32)).clip(0, width - 1)


def _falling(values: np.ndarray, start: float, end: float) -> np.ndarray:
    return ((end - values) * (1 / (end - start))).clip(0, 1)


def _sums(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, view: View, block: int) -> np.ndarray:
    """The sum and the number of the `values` in each square of `block` cells."""
    height, width = (-(-side // block) for side in view.cells)
    index = rows // block * width + columns // block
    planes = [np.bincount(index, weights, height * width).astype(np.float32) for weights in (values, None)]
    return cv2.merge([plane.reshape(height, width) for plane in planes])


def _spread(sums: np.ndarray) -> np.ndarray:
    """Their mean around each place, over a reach that grows where they are few."""
    if min(sums.shape[:2]) <= 2:
        return np.full(sums.shape[:2], sums[..., 0].sum() / sums[..., 1].sum(), np.float32)
    coarser = cv2.resize(_spread(4 * cv2.pyrDown(sums)), sums.shape[1::-1])
    return (sums[..., 0] + COARSER * coarser) / (sums[..., 1] + COARSER)
