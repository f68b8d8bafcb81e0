"""False measurements that a network would believe: a camera's codes for "no depth", blended rims, and ghosts.

A blended rim is the edge of a hole that interpolation has mixed with 0. A ghost is a false island inside a hole.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.geometry.maps import DENSE_SHARE, is_dense
from depthloom.ops.inputs import FAR, NO_DEPTH, TOP_STEP, to_log_depth, unsaturated

NEAR_TOP_STEP = 65200  # some cameras write any 16-bit value from this one up for "no depth"
FEWEST_STEPS = 8  # fewer distinct values than this could be multiples of one step by chance
SAMPLES = 2048  # pixels, for the quick tests
# Rims count as blended if the share of their pixels that dip towards the hole, less those that rise, is over FALLING.
FALLING, FEWEST_RIM_PIXELS, WIDEST_RIM = 0.15, 15, 8
PIT = 0.95  # a pixel under this share of the depth on both its sides is what blending has left of a thin hole
# Islands are found on a grid of about this many cells, so that a thin ring of holes does not cut a real thing off.
CELLS = 35_000
LARGEST_GHOST = 0.002  # as a share of the frame
# A ghost is under NEARER times the nearest depth round it, or over FARTHER times the farthest.
NEARER, FARTHER = 0.7, 1.4
SURROUNDINGS = (21, 81)  # the sides of the windows round it, in cells; the wider serves where the narrower is empty


class Screened(NamedTuple):
    """Maps are B×1×H×W, and None where they would be empty."""

    depth: Tensor  # with 0 for all that was removed
    removed: Tensor | None = None
    ghosts: Tensor | None = None  # each may be a small real thing, so no fill is safe there

    def raised_at_ghosts(self, dense: Tensor, uncertainty: Tensor | None) -> Tensor | None:
        """The `uncertainty` of a result of any size, raised to half its depth where a ghost was."""
        if self.ghosts is None or uncertainty is None:
            return uncertainty
        ghosts = functional.interpolate(self.ghosts.to(dense), dense.shape[2:], mode="nearest-exact")
        return torch.maximum(uncertainty, ghosts.mul_(dense).mul_(0.5))


def screen(depth: Tensor) -> Screened:
    """Removes saturated patches, and from dense frames also blended rims and ghosts."""
    frames = depth.cpu().numpy()[:, 0]
    removed, ghosts = np.zeros(frames.shape, bool), np.zeros(frames.shape, bool)
    for index, frame in enumerate(frames):
        if (patches := saturated(frame)).any():
            removed[index], frame = patches, frame * ~patches
        if is_dense(frame[::7]) and not frame.all():
            sound = _without_blended_rims(frame)
            ghosts[index] = _ghosts(sound)
            removed[index] |= ghosts[index] | (sound != frame)
    if not removed.any():
        return Screened(depth)
    kept, *masks = (torch.from_numpy(each)[:, None].to(depth.device) for each in (frames * ~removed, removed, ghosts))
    return Screened(kept, masks[0], masks[1] if ghosts.any() else None)


def saturated(frame: np.ndarray) -> np.ndarray:
    """A mask of the pixels at the end of a camera's range."""
    # Only a dense frame that reaches far beyond its typical depth has any, which a sample shows quickly.
    sample = _sample(frame)
    measured = sample[sample > 0]
    if len(measured) > 0.8 * DENSE_SHARE * len(sample) and frame.max() / (FAR / 2) > np.exp(np.log(measured).mean()):
        given = to_log_depth(torch.from_numpy(frame)[None, None])
        return (given.measured & ~unsaturated(given))[0, 0].numpy() | _near_the_top(frame)
    return np.zeros(frame.shape, bool)


def top_step(frame: np.ndarray) -> float:
    """The frame's greatest value if that stands for 65535, in any unit, and is not its only one. Otherwise 0."""
    top = float(frame.max())
    if np.isclose(top, NO_DEPTH, rtol=3e-7).any():
        return top if ((frame > 0) & (frame < top)).any() else 0
    if not _is_in_steps(_sample(frame), top / TOP_STEP) or not _is_in_steps(values := frame[frame > 0], top / TOP_STEP):
        return 0
    steps = np.flatnonzero(np.bincount(np.rint(values / top * TOP_STEP).astype(np.int32)))
    # A common factor shows coarser steps, such as 255 of them.
    return top if len(steps) >= FEWEST_STEPS and np.gcd.reduce(steps) == 1 else 0


def _near_the_top(frame: np.ndarray) -> np.ndarray:
    """Values scattered just under 65535 or 65.535, if they outnumber the rest of the range's upper half."""
    for step in (each / TOP_STEP for each in NO_DEPTH):
        if NEAR_TOP_STEP * step < frame.max() < TOP_STEP * step and _is_in_steps(_sample(frame), step):
            near = frame > NEAR_TOP_STEP * step
            if np.ptp(frame[near]) and 2 * near.sum() > (frame > TOP_STEP * step / 2).sum() and frame[~near].any():
                return near
    return np.zeros(frame.shape, bool)


def _is_in_steps(values: np.ndarray, step: float) -> bool:
    """Whether all are whole multiples of `step`, to the rounding of float32."""
    steps = values.astype(np.float64) / step
    return bool((np.abs(steps - steps.round()) <= 3e-7 * steps).all())


def _sample(frame: np.ndarray) -> np.ndarray:
    stride = round((frame.size / SAMPLES) ** 0.5) | 1
    return frame[..., ::stride, ::stride].ravel()


def _without_blended_rims(frame: np.ndarray) -> np.ndarray:
    import cv2  # sparse frames do without it

    square = np.ones((3, 3), np.uint8)
    for peeled in range(WIDEST_RIM):
        if not _falls_towards_holes(frame):
            break
        sound = cv2.erode(frame, square) > 0
        if not peeled:  # a hole that was narrower than a pixel of the resized map has no zero left
            sound &= frame > PIT * cv2.morphologyEx(frame, cv2.MORPH_CLOSE, square)
        frame = frame * sound if sound.any() else frame
    return frame


def _falls_towards_holes(frame: np.ndarray) -> bool:
    """Real edges beside holes rise as often as they fall, or fall in one direction only, so that one is left out."""
    sides = []
    for lines in (frame[::3], np.ascontiguousarray(frame[:, ::3].T)):
        measured = lines > 0
        for values, flags in ((lines, measured), (lines[:, ::-1], measured[:, ::-1])):
            on_rim = flags[:, 1:-1] & flags[:, 2:] & ~flags[:, :-2]
            rim, inside = values[:, 1:-1][on_rim], values[:, 2:][on_rim]
            sides.append((np.count_nonzero(rim < 0.9 * inside) - np.count_nonzero(inside < 0.9 * rim), len(rim)))
    falling, total = np.array(sorted(sides)[:-1]).sum(0)
    return bool(total >= FEWEST_RIM_PIXELS and falling > FALLING * total)


def _ghosts(frame: np.ndarray) -> np.ndarray:
    """Small islands in holes that lie well outside the range of the surfaces round them."""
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
