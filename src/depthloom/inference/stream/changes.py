"""Detects where the scene has changed since the last frame, and selects the earlier points that are still usable.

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
# A colour change is tolerated up to CONTRAST_SHARE × the local contrast + NOISE_TIMES × the frame's median change.
CONTRAST_SHARE, NOISE_TIMES = 0.25, 2.0
LEAST_CHANGE, MOST_CHANGE = 4, 12  # bounds on that noise term, in 8-bit levels
LENIENCE = 2.5  # multiplies the tolerance where the depth is unchanged, since gloss and blur also change colours
# The camera motion is deemed wrong if this share of the image's edges change: with a known motion, and without one.
POSED_CHANGE, UNPOSED_CHANGE = 0.8, 0.4
# With no image, each measurement votes with its log ratio to the history / FULL_VOTE, clipped to ±1. The camera is
# deemed to have moved if the mean votes of the frame's 4×4 regions have a mean square over BLIND_CHANGE.
BLIND_CHANGE, FULL_VOTE = 0.1, 0.003
# A measurement may differ from the history by LEAST_MISFIT, plus these multiples of frame noise and history error.
LEAST_MISFIT, NOISE_MISFITS, ERROR_MISFITS = 0.02, 4.0, 2.0
MOST_NOISE, MOST_COMPARED = 0.05, 10_000
# A cell's trust falls from 1 to 0 as the share of nearby measurements that contradict the history crosses this range.
CONFLICTS_WITH_IMAGE, CONFLICTS_WITHOUT = (0.3, 0.6), (0.1, 0.3)
CONFLICTS_OF_MOTION = (0.03, 0.1)  # LENIENCE fades out over this range of conflicts among recoloured measurements
# A cell borders a moving object if the share MOST_CHANGED of the cells within MARGIN × √(frame area) have changed.
MARGIN, MOST_CHANGED = 0.05, 0.25

SPACING = 2  # the least distance in cells from an old point to a newer one. Closer, their noise would look like a slope
HIDDEN = 0.1  # an old point is occluded if it lies this share behind the last depth. Points in front are kept
AGEING, MOST_ERROR = 0.0002, 0.05  # the relative error that a point gains per frame, and the error that drops it
ERROR_PER_CELL = 0.005  # an old point is used if its error is under this × its distance in cells from a new point
LEAST_GAIN = 0.4  # add old points only if they number this share of the new ones. Fewer help little, and flicker


def find_changes(old: StreamFrame, new: StreamFrame, flow: CellFlow, is_posed: bool) -> tuple[np.ndarray, ...] | None:
    """Two maps over cells: the confidence (0 to 1) that nothing changed, and the smoothed log(new / old depth).

    None if the history disagrees with most of the new measurements.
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
    # Distrust cells beside a moving object, or the old points there would outweigh the few new points on its outline.
    side = 2 * round(MARGIN * trust.size**0.5) + 1
    is_clear = cv2.blur(flow.trust * (1 - trust), (side, side)) * (1 - is_static) < MOST_CHANGED
    offset = _local_mean(grid, cells, misfit, 1 / (1 + (misfit / (2 * noise + 1e-4)) ** 2) ** 2, block=8, pull=10)
    return flow.trust * trust * is_clear, offset


def moved_points(
    old: StreamFrame, grid: CellGrid, step: np.ndarray | None, flow: CellFlow, trust: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the old points to the new frame. Return those in view, unchanged and unoccluded, and their pixels."""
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
    points[:, 2 if grid.camera is None else 0 : 3] *= 1 + offset.take(cells)[:, None]  # scale along the viewing rays
    kept &= points[:, 3] < MOST_ERROR
    return points[kept], pixels[kept]


def worth_adding(new: StreamFrame, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The indices of the old `points` that fill gaps in the new frame, taking only the newest in each small square."""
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
    """The flat index that each of `pixels` had in the last frame. `cells` gives each pixel's cell."""
    (height, width), (rows, columns) = grid.size, np.divmod(pixels, grid.size[1])
    rows = (rows + np.rint(flow.down.take(cells)).astype(np.int32)).clip(0, height - 1)
    return rows * width + (columns + np.rint(flow.across.take(cells)).astype(np.int32)).clip(0, width - 1)


def _colour_change(old: np.ndarray, new: np.ndarray, flow: CellFlow, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's exposure-corrected colour change, divided by the tolerated change; and each cell's contrast."""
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
    """Whether strong edges changed across the frame. Then the motion is wrong, even where the image is plain."""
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
    """Per new measurement: its cell, log ratio to the history, and conflict (0 to 1). Last, the ratios' noise."""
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

    # Warped edges can be one cell off, so a measurement conflicts only outside the depth range of its 3×3 cells.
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
    """Per-pixel means from (sum, weight) pairs. A coarser level's mean is mixed in with weight `pull` to fill gaps."""
    if min(sums.shape[:2]) <= 2:
        return np.full(sums.shape[:2], sums[..., 0].sum() / max(sums[..., 1].sum(), 1), np.float32)
    coarser = cv2.resize(_push_pull(4 * cv2.pyrDown(sums), pull), sums.shape[1::-1])
    return (sums[..., 0] + pull * coarser) / (sums[..., 1] + pull)
