"""Which pixels of a map of chances count as sky, and the rim that keeps a tracker's points out of it."""

from typing import Any

import numpy as np

RIM_CHANCE = 0.5  # a pixel with a greater chance is sky, and `widen_skyline` gives its rim exactly this one
RIMS = 100  # the sky's rim is as wide as the frame's longer side ÷ RIMS
NEAR = 8  # a pixel is near a point within this many rims


def is_sky(chance: Any) -> Any:
    """Mask the pixels, of an array or a tensor, whose depth only means "far"."""
    return chance > RIM_CHANCE


def is_sky_or_rim(chance: Any) -> Any:
    """Mask the pixels that outputs leave out as sky. The rim has a finite depth, but it is borrowed."""
    return chance >= RIM_CHANCE


def widen_skyline(depth: np.ndarray, sky: np.ndarray, sparse: np.ndarray) -> None:
    """Near scattered points, give the sky's rim the depth beside it, in place. It keeps the sky's uncertainty.

    A tracker's points lie on outlines, and on masts too thin for the sky's mask.
    """
    if not (in_sky := is_sky(sky)).any():
        return
    import cv2  # imported here, as most sparse frames never need OpenCV

    points, rim = (sparse > 0).view(np.uint8), max(depth.shape) // RIMS
    in_row = cv2.boxFilter(points, -1, (2 * rim + 1, 3), normalize=False) * points
    if 2 * np.count_nonzero(in_row > 1) > np.count_nonzero(points):  # a scan or a map, which favours no outline
        return
    beside = cv2.erode(depth, np.ones((2 * rim + 1,) * 2, np.uint8))  # the sky is farthest, so this is a solid thing
    moved = in_sky & (beside < depth) & (cv2.dilate(points, np.ones((2 * NEAR * rim + 1,) * 2, np.uint8)) > 0)
    depth[moved], sky[moved] = beside[moved], RIM_CHANCE
