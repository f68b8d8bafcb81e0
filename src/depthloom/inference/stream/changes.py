"""What still holds of the history: where the scene has changed, and which earlier points are left and of use.

A change shows in the colours, or in new measurements that contradict the history. Points are N×4, as
`StreamFrame.lifted` gives them, and their pixels are flat indices on the new frame's grid.
"""

import cv2
import numpy as np

from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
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
CONFLICTS_OF_MOTION = (0.03, 0.1)  # the same, among those whose colour has changed: over this range LENIENCE ends
# A cell is beside a moving thing if MOST_CHANGED of the cells within MARGIN of the frame's side of it have changed.
MARGIN, MOST_CHANGED = 0.05, 0.25

SPACING = 2  # cells from any newer point. Any closer, and their small differences would pass for slopes
HIDDEN = 0.1  # a point this share behind the estimate is hidden. One in front of it is a thin thing that was missed
AGEING, MOST_ERROR = 0.0002, 0.05  # the relative error that each frame adds to a point, and at which it is dropped
ERROR_PER_CELL = 0.005  # a point is added while its error is under this, times its distance from a new one
LEAST_GAIN = 0.4  # as a share of the frame's own points. Adding fewer gains little, and makes guesses flicker


def find_changes(old: StreamFrame, new: StreamFrame, flow: CellFlow, is_posed: bool) -> tuple[np.ndarray, ...] | None:
    """For each cell, the trust that it has not changed, and the smooth share by which it now measures farther.

    None if the history fits next to none of the measurements.
    """
    if (misfits := _misfits(old, new, flow)) is None:
        return None
    grid, (cells, misfit, conflict, noise) = new.grid, misfits
    zeros = np.zeros(grid.cells, np.float32)
    conflicts = _local_mean(grid, cells, conflict, np.ones_like(conflict), block=2, pull=1.5)
    if old.colours is None or new.colours is None:
        if not is_posed and _is_biased_by_region(grid, cells, misfit):
            return zeros, zeros
        trust, is_static = falling(conflicts, *CONFLICTS_WITHOUT), zeros
    else:
        change, contrast = _colour_change(old.colours, new.colours, flow, grid.cell)
        if _has_changed_all_over(change * flow.trust, contrast, POSED_CHANGE if is_posed else UNPOSED_CHANGE):
            return zeros, zeros
        recoloured = 1 - falling(change.take(cells), 1, 1.5)
        is_static = falling(_local_mean(grid, cells, conflict, recoloured, block=8, pull=5), *CONFLICTS_OF_MOTION)
        trust = falling(conflicts, *CONFLICTS_WITH_IMAGE) * falling(change / (1 + (LENIENCE - 1) * is_static), 1, 1.5)
    # Beside a moving thing nothing is trusted, or the old points there would outvote the few new ones on its rim.
    side = 2 * round(MARGIN * trust.size**0.5) + 1
    is_clear = cv2.blur(flow.trust * (1 - trust), (side, side)) * (1 - is_static) < MOST_CHANGED
    offset = _local_mean(grid, cells, misfit, 1 / (1 + (misfit / (2 * noise + 1e-4)) ** 2) ** 2, block=8, pull=10)
    return flow.trust * trust * is_clear, offset


def moved_points(
    old: StreamFrame, grid: CellGrid, step: np.ndarray | None, flow: CellFlow, trust: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The old points that are still in view, unchanged and not hidden, in the new frame; and their pixels."""
    points = old.points.copy()
    if grid.camera is None:
        places = points[:, :2].astype(np.intp)
    else:
        if step is not None:
            points[:, :3] = apply(step, points[:, :3])
        inside, places, _ = land(points[:, :3], grid.camera)
        points = points[inside]
    cells = grid.cell_of(pixels := places[:, 1] * grid.size[1] + places[:, 0])
    surface = old.state.depth.take(_earlier_pixels(flow, grid, pixels, cells)) * flow.gain.take(cells)
    kept = (trust.take(cells) > 0.5) & (points[:, 2] < (1 + HIDDEN) * surface)
    points[:, 3] += flow.drift.take(cells) + AGEING
    points[:, 2 if grid.camera is None else 0 : 3] *= 1 + offset.take(cells)[:, None]  # along their rays
    kept &= points[:, 3] < MOST_ERROR
    return points[kept], pixels[kept]


def worth_adding(new: StreamFrame, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The indices of the old `points` that fill the new frame's gaps, with no newer one close by."""
    grid, is_empty = new.grid, np.ones(new.grid.cells, np.uint8)
    is_empty.put(grid.cell_of(new.measured_at), 0)
    distance = cv2.distanceTransform(is_empty, cv2.DIST_L1, 3, dstType=cv2.CV_8U).take(grid.cell_of(pixels))
    apart = np.flatnonzero((distance >= SPACING) & (points[:, 3] < ERROR_PER_CELL * distance))
    (rows, columns), side = np.divmod(pixels[apart], grid.size[1]), SPACING * grid.cell
    newest = apart[np.unique(rows // side * grid.size[1] + columns // side, return_index=True)[1]]
    return newest if len(newest) >= LEAST_GAIN * len(new.measured_at) else newest[:0]


def falling(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """A ramp: 1 up to `start`, and 0 from `end`."""
    return ((end - values) * (1 / (end - start))).clip(0, 1)


def _earlier_pixels(flow: CellFlow, grid: CellGrid, pixels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The flat index that each of these `pixels`, which lie in these `cells`, had in the last frame."""
    (height, width), (rows, columns) = grid.size, np.divmod(pixels, grid.size[1])
    rows = (rows + np.rint(flow.down.take(cells)).astype(np.int32)).clip(0, height - 1)
    return rows * width + (columns + np.rint(flow.across.take(cells)).astype(np.int32)).clip(0, width - 1)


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


def _misfits(
    old: StreamFrame, new: StreamFrame, flow: CellFlow
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
    """Each new measurement's cell, its log ratio to the history, and its conflict from 0 to 1; and their noise."""
    at = new.measured_at[:: len(new.measured_at) // MOST_COMPARED + 1].astype(np.int32)
    cells = new.grid.cell_of(at)
    was_seen = flow.trust.take(cells) > 0
    if not was_seen.any():
        return None
    at, cells = at[was_seen], cells[was_seen]
    depth, before = new.measured.take(at), _earlier_pixels(flow, new.grid, at, cells)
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
    return cells, misfit, 1 - falling(outside / tolerance, 0.7, 1.3), noise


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
