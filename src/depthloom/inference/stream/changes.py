"""Where the scene has changed: by the colours, and by new measurements that contradict the history."""

from typing import NamedTuple

import cv2
import numpy as np

from depthloom.inference.stream.frame import CellGrid, StreamFrame
from depthloom.ops.temporal import CellFlow

SQUARE = np.ones((3, 3), np.uint8)
# A colour may change by this share of the contrast around it, plus this many times the frame's median change.
CONTRAST_SHARE, NOISE_TIMES = 0.25, 2.0
LEAST_CHANGE, MOST_CHANGE = 4, 12  # the limits of the latter, in levels of 255
LENIENCE = 2.5  # gloss and blur change colours too, so this many times as much is allowed where the depth has held
# If this share of the image's edges change, the camera's step is wrong: with a step given, and without.
POSED_CHANGE, UNPOSED_CHANGE = 0.8, 0.4
# With no image, each measurement votes +1 or -1 by the sign of its misfit, and less if that is under FULL_VOTE. The
# camera has moved if the mean votes in 4×4 regions of the frame have a mean square over BLIND_CHANGE.
BLIND_CHANGE, FULL_VOTE = 0.1, 0.003
# A measurement may be off the history by this share, plus so many times the frame's noise and the history's error.
LEAST_MISFIT, NOISE_MISFITS, ERROR_MISFITS = 0.02, 4.0, 2.0
MOST_NOISE, MOST_COMPARED = 0.05, 10_000
# As the share of contradicting measurements round a cell goes through this range, its trust goes from 1 to 0.
CONFLICTS_WITH_IMAGE, CONFLICTS_WITHOUT = (0.3, 0.6), (0.1, 0.3)
CONFLICTS_OF_MOTION = (0.03, 0.1)  # the same among those whose colour has changed, through which LENIENCE goes to 1
# A cell is beside a moving thing if MOST_CHANGED of the cells round it, to MARGIN of the frame's side, have changed.
MARGIN, MOST_CHANGED = 0.05, 0.25


class SceneChanges(NamedTuple):
    """Each is a map of the cells."""

    trust: np.ndarray  # that nothing has changed, from 0 to 1
    is_clear: np.ndarray  # not beside a moving thing, whose few new points would lose its rim to the old ones there
    offset: np.ndarray  # the smooth share by which the measurements lie beyond the history


class Misfits(NamedTuple):
    """New measurements, each against the history in its place."""

    cells: np.ndarray
    log_ratio: np.ndarray
    conflict: np.ndarray  # from 0 if it is within the tolerance, to 1
    noise: float


def find_changes(old: StreamFrame, new: StreamFrame, flow: CellFlow, is_posed: bool) -> SceneChanges | None:
    """None if the history fits next to none of the measurements."""
    if (misfits := _misfits(old, new, flow)) is None:
        return None
    grid, (cells, misfit, conflict, noise) = new.grid, misfits
    zeros = np.zeros(grid.cells, np.float32)
    conflicts = _local_mean(grid, cells, conflict, np.ones_like(conflict), block=2, pull=1.5)
    if old.colours is None or new.colours is None:
        if not is_posed and _is_biased_by_region(grid, cells, misfit):
            return SceneChanges(zeros, zeros > 0, zeros)
        trust, is_static = falling(conflicts, *CONFLICTS_WITHOUT), zeros
    else:
        change, contrast = _colour_change(old.colours, new.colours, flow, grid.cell)
        if _has_changed_all_over(change * flow.trust, contrast, POSED_CHANGE if is_posed else UNPOSED_CHANGE):
            return SceneChanges(zeros, zeros > 0, zeros)
        recoloured = 1 - falling(change.take(cells), 1, 1.5)
        is_static = falling(_local_mean(grid, cells, conflict, recoloured, block=8, pull=5), *CONFLICTS_OF_MOTION)
        trust = falling(conflicts, *CONFLICTS_WITH_IMAGE) * falling(change / (1 + (LENIENCE - 1) * is_static), 1, 1.5)
    side = 2 * round(MARGIN * trust.size**0.5) + 1
    is_clear = cv2.blur(flow.trust * (1 - trust), (side, side)) * (1 - is_static) < MOST_CHANGED
    offset = _local_mean(grid, cells, misfit, 1 / (1 + (misfit / (2 * noise + 1e-4)) ** 2) ** 2, block=8, pull=10)
    return SceneChanges(flow.trust * trust, is_clear, offset)


def earlier_pixels(flow: CellFlow, grid: CellGrid, pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The flat index that each of these `pixels`, which lie in these `cells`, had in the last frame."""
    (height, width), (rows, columns) = grid.size, np.divmod(pixels, grid.size[1])
    rows = (rows + np.rint(flow.down.take(cells)).astype(np.int32)).clip(0, height - 1)
    return rows * width + (columns + np.rint(flow.across.take(cells)).astype(np.int32)).clip(0, width - 1)


def falling(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """A ramp: 1 up to `start`, and 0 from `end`."""
    return ((end - values) * (1 / (end - start))).clip(0, 1)


def _colour_change(old: np.ndarray, new: np.ndarray, flow: CellFlow, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's change, over what noise and a slight shift explain, and its contrast. Exposure is ignored."""
    height, width = flow.across.shape
    x = flow.across / cell + np.arange(width, dtype=np.float32)
    y = flow.down / cell + np.arange(height, dtype=np.float32)[:, None]
    old = cv2.remap(old, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    some = np.s_[::5, ::5]
    exposure = np.median((new[some][..., 1] + np.float32(1)) / (old[some][..., 1] + np.float32(1)))
    red, green, blue = cv2.split(cv2.absdiff(cv2.convertScaleAbs(old, alpha=float(exposure)), new))
    change = cv2.boxFilter(cv2.max(cv2.max(red, green), blue), cv2.CV_32F, (3, 3))
    contrast = cv2.morphologyEx(cv2.cvtColor(new, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, SQUARE)
    noise = float(np.clip(NOISE_TIMES * np.median(change[some]), LEAST_CHANGE, MOST_CHANGE))
    return cv2.dilate(change / (CONTRAST_SHARE * cv2.boxFilter(contrast, cv2.CV_32F, (3, 3)) + noise), SQUARE), contrast


def _has_changed_all_over(change: np.ndarray, contrast: np.ndarray, limit: float) -> bool:
    """If most of the strongest edges have, the step is wrong, and the plain surfaces have moved too, unseen."""
    has_changed, contrast = change[::3, ::3] > 1, contrast[::3, ::3]
    regions = cv2.resize(has_changed.astype(np.float32), (6, 6), interpolation=cv2.INTER_AREA)
    return bool((regions > 0.03).mean() > 0.5 and has_changed[contrast >= np.percentile(contrast, 80)].mean() > limit)


def _is_biased_by_region(grid: CellGrid, cells: np.ndarray, misfit: np.ndarray) -> bool:
    """Whether the misfits share their sign over whole regions, as they do when the camera has moved. Noise does not."""
    rows, columns = np.divmod(cells, grid.cells[1])
    regions = 4 * rows // grid.cells[0] * 4 + 4 * columns // grid.cells[1]
    counts, votes = (np.bincount(regions, each) for each in (None, (misfit / FULL_VOTE).clip(-1, 1)))
    return bool((votes**2 / counts.clip(1) - (counts > 0)).sum() > BLIND_CHANGE * len(cells))


def _misfits(old: StreamFrame, new: StreamFrame, flow: CellFlow) -> Misfits | None:
    at = new.measured_at[:: len(new.measured_at) // MOST_COMPARED + 1].astype(np.int32)
    cells = new.grid.cell_of(at)
    was_seen = flow.trust.take(cells) > 0
    if not was_seen.any():
        return None
    at, cells = at[was_seen], cells[was_seen]
    depth, before = new.measured.take(at), earlier_pixels(flow, new.grid, at, cells)
    misfit, error = np.log(depth / (old.state.depth.take(before) * flow.gain.take(cells))), old.state.error.take(before)
    some = np.s_[:: len(misfit) // 2000 + 1]
    if np.median(abs(misfit[some]) / (MOST_NOISE + error[some])) > 2:
        return None
    noise = min(float(np.median(abs(misfit[some] - np.median(misfit[some])))), MOST_NOISE)

    # An edge may be a cell off, so a measurement is in conflict only if it is outside the range of the cells round it.
    warped = flow.old_depth * flow.gain
    near, far = (spread(warped, SQUARE).take(cells) for spread in (cv2.erode, cv2.dilate))
    outside = np.minimum(np.log(np.maximum(near / depth, depth / far)), abs(misfit))
    tolerance = LEAST_MISFIT + NOISE_MISFITS * noise + ERROR_MISFITS * error
    return Misfits(cells, misfit, 1 - falling(outside / tolerance, 0.7, 1.3), noise)


def _local_mean(
    grid: CellGrid, cells: np.ndarray, values: np.ndarray, weights: np.ndarray, block: int, pull: float
) -> np.ndarray:
    """The weighted mean of the `values` round each cell, from sums over squares of `block` cells."""
    height, width = (-(-side // block) for side in grid.cells)
    rows, columns = np.divmod(cells, grid.cells[1])
    index = rows // block * width + columns // block
    sums = [np.bincount(index, each, height * width).reshape(height, width) for each in (weights * values, weights)]
    return cv2.resize(_push_pull(np.dstack(sums).astype(np.float32), pull), grid.cells[::-1])


def _push_pull(sums: np.ndarray, pull: float) -> np.ndarray:
    """Means from (sum, weight) pairs. The next coarser level's mean has the weight `pull`, and so fills the gaps."""
    if min(sums.shape[:2]) <= 2:
        return np.full(sums.shape[:2], sums[..., 0].sum() / max(sums[..., 1].sum(), 1), np.float32)
    coarser = cv2.resize(_push_pull(4 * cv2.pyrDown(sums), pull), sums.shape[1::-1])
    return (sums[..., 0] + pull * coarser) / (sums[..., 1] + pull)
