"""Removes false measurements before a network sees them: "no depth" codes, blended rims, and ghosts.

A blended rim is the edge of a hole that interpolation has mixed with 0. A ghost is a false island inside a hole.
"""

from typing import NamedTuple

import numpy as np

from depthloom.geometry.maps import DENSE_SHARE, is_dense
from depthloom.ops.arrays import sampled
from depthloom.ops.inputs import FAR, NO_DEPTH, TOP_STEP, to_log_depth, unsaturated

NEAR_TOP_STEP = 65200  # some cameras write any 16-bit value from this one up for "no depth"
FEWEST_STEPS = 8  # with fewer distinct values, all could be multiples of one step by chance
SAMPLES = 2048  # about how many pixels `_sample` takes
# Rims count as blended if (pixels that dip towards the hole − pixels that rise) / rim pixels exceeds MIN_DIP_SHARE.
MIN_DIP_SHARE, FEWEST_RIM_PIXELS, WIDEST_RIM = 0.15, 15, 8
PIT = 0.95  # a pixel below this share of its neighbours' depth is a thin hole that resizing has blended
# Islands are found on a coarse grid of about this many cells, so that a thin ring of holes isolates no real object.
CELLS = 35_000
LARGEST_GHOST = 0.002  # as a share of the frame
# An island is a ghost if it is under NEARER times the nearest surrounding depth, or over FARTHER times the farthest.
NEARER, FARTHER = 0.7, 1.4
SURROUNDINGS = (21, 81)  # window sides in cells. The wider window is used where the narrower holds no depth


class Screened(NamedTuple):
    """The output of `screen`. Maps are B×1×H×W, and a mask is None if it marks no pixel."""

    depth: np.ndarray  # 0 at the removed pixels
    removed: np.ndarray | None = None
    ghosts: np.ndarray | None = None  # a ghost may be a small real object, so the depth filled in there is uncertain

    def raised_at_ghosts(self, dense: np.ndarray, uncertainty: np.ndarray | None) -> np.ndarray | None:
        """`uncertainty`, raised to at least half of the depth `dense` at ghosts. The mask is resized to fit."""
        if self.ghosts is None or uncertainty is None:
            return uncertainty
        return np.maximum(uncertainty, 0.5 * dense, out=uncertainty.copy(), where=sampled(self.ghosts, dense.shape[2:]))


def screen(depth: np.ndarray) -> Screened:
    """Removes saturated patches, and from dense frames also blended rims and ghosts."""
    frames = depth[:, 0]
    removed, ghosts = np.zeros(frames.shape, bool), np.zeros(frames.shape, bool)
    for index, frame in enumerate(frames):
        if (patches := saturated(frame)).any():
            removed[index], frame = patches, frame * ~patches
        if is_dense(frame[::7]) and not frame.all():
            clean = _without_blended_rims(frame)
            ghosts[index] = _ghosts(clean)
            removed[index] |= ghosts[index] | (clean != frame)
    if not removed.any():
        return Screened(depth)
    return Screened(depth * ~removed[:, None], removed[:, None], ghosts[:, None] if ghosts.any() else None)


def saturated(frame: np.ndarray) -> np.ndarray:
    """A mask of the pixels at the end of a camera's range."""
    # Quick test on a sample: only a dense frame whose maximum is far above its geometric mean can be saturated.
    sample = _sample(frame)
    measured = sample[sample > 0]
    if len(measured) > 0.8 * DENSE_SHARE * len(sample) and frame.max() / (FAR / 2) > np.exp(np.log(measured).mean()):
        given = to_log_depth(frame[None, None])
        return (given.measured & ~unsaturated(given))[0, 0] | _near_the_top(frame)
    return np.zeros(frame.shape, bool)


def top_step(frame: np.ndarray) -> float:
    """The frame's maximum, if that is the "no depth" code 65535 in some unit and smaller values exist. Otherwise 0."""
    top = float(frame.max())
    if np.isclose(top, NO_DEPTH, rtol=3e-7).any():
        return top if ((frame > 0) & (frame < top)).any() else 0
    if not _is_in_steps(_sample(frame), top / TOP_STEP) or not _is_in_steps(values := frame[frame > 0], top / TOP_STEP):
        return 0
    steps = np.flatnonzero(np.bincount(np.rint(values / top * TOP_STEP).astype(np.int32)))
    # If the step counts share a factor, the data is coarser than 16 bits (8 bits, say), and its maximum is real.
    return top if len(steps) >= FEWEST_STEPS and np.gcd.reduce(steps) == 1 else 0


def _near_the_top(frame: np.ndarray) -> np.ndarray:
    """A mask of values just under 65535 or 65.535, if they are the majority in the upper half of the 16-bit range."""
    for step in (each / TOP_STEP for each in NO_DEPTH):
        if NEAR_TOP_STEP * step < frame.max() < TOP_STEP * step and _is_in_steps(_sample(frame), step):
            near = frame > NEAR_TOP_STEP * step
            if np.ptp(frame[near]) and 2 * near.sum() > (frame > TOP_STEP * step / 2).sum() and frame[~near].any():
                return near
    return np.zeros(frame.shape, bool)


def _is_in_steps(values: np.ndarray, step: float) -> bool:
    """Whether all `values` are whole multiples of `step`, within float32 rounding."""
    steps = values.astype(np.float64) / step
    return bool((np.abs(steps - steps.round()) <= 3e-7 * steps).all())


def _sample(frame: np.ndarray) -> np.ndarray:
    stride = round((frame.size / SAMPLES) ** 0.5) | 1
    return frame[..., ::stride, ::stride].ravel()


def _without_blended_rims(frame: np.ndarray) -> np.ndarray:
    import cv2  # imported here, as sparse frames never need OpenCV

    square = np.ones((3, 3), np.uint8)
    for peeled in range(WIDEST_RIM):
        if not _dips_beside_holes(frame):
            break
        clean = cv2.erode(frame, square) > 0
        if not peeled:  # also remove holes so thin that resizing left only a dip, with no zero
            clean &= frame > PIT * cv2.morphologyEx(frame, cv2.MORPH_CLOSE, square)
        frame = frame * clean if clean.any() else frame
    return frame


def _dips_beside_holes(frame: np.ndarray) -> bool:
    """Whether depth dips beside holes. Of four directions, the worst is ignored: real edges can dip in one."""
    sides = []
    for lines in (frame[::3], np.ascontiguousarray(frame[:, ::3].T)):
        measured = lines > 0
        for values, flags in ((lines, measured), (lines[:, ::-1], measured[:, ::-1])):
            on_rim = flags[:, 1:-1] & flags[:, 2:] & ~flags[:, :-2]
            rim, inside = values[:, 1:-1][on_rim], values[:, 2:][on_rim]
            sides.append((np.count_nonzero(rim < 0.9 * inside) - np.count_nonzero(inside < 0.9 * rim), len(rim)))
    falling, total = np.array(sorted(sides)[:-1]).sum(0)
    return bool(total >= FEWEST_RIM_PIXELS and falling > MIN_DIP_SHARE * total)


def _ghosts(frame: np.ndarray) -> np.ndarray:
    """A mask of small islands inside holes whose depth is far outside the range of the surrounding surfaces."""
    import cv2

    cell = max(2, round((frame.size / CELLS) ** 0.5))
    farthest = cv2.dilate(frame, np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell]
    count, found, stats, _ = cv2.connectedComponentsWithStats((farthest > 0).view(np.uint8))
    labels = np.asarray(found, np.intp)
    area, ghosts = stats[:, cv2.CC_STAT_AREA], np.zeros(frame.shape, bool)
    is_small = (area <= LARGEST_GHOST * labels.size) & (np.arange(count) > 0)
    on_island = is_small[labels]
    mainland = farthest * ~on_island
    if not on_island.any() or np.count_nonzero(mainland) < 2 * area[is_small].sum():
        return ghosts
    nearest = np.where(mainland > 0, mainland, np.float32(np.inf))
    own, islands = farthest[on_island], labels[on_island]
    low, high = np.full_like(own, nearest.min()), np.full_like(own, mainland.max())
    for window in (np.ones((side, side), np.uint8) for side in SURROUNDINGS[::-1]):
        top = cv2.dilate(mainland, window)[on_island]
        low, high = np.where(top > 0, cv2.erode(nearest, window)[on_island], low), np.where(top > 0, top, high)
    is_ghost = 2 * np.bincount(islands, (own < NEARER * low) | (own / FARTHER > high), count) > area
    if not is_ghost.any():
        return ghosts
    return is_ghost[labels].repeat(cell, 0).repeat(cell, 1)[: len(frame), : frame.shape[1]] & (frame > 0)
