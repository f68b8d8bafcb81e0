"""Keeps a tracker's points out of the sky. They lie on outlines, and on masts too thin for the sky's mask."""

import numpy as np

RIMS = 100  # the sky's rim is as wide as the frame's longer side ÷ RIMS
NEAR = 8  # a pixel is near a point within this many rims


def widen_skyline(depth: np.ndarray, sky: np.ndarray, sparse: np.ndarray) -> None:
    """Near scattered points, give the sky's rim the depth beside it, in place. It keeps the sky's uncertainty."""
    if not (is_sky := sky > 0.5).any():
        return
    import cv2  # imported here, as most sparse frames never need OpenCV

    points, rim = (sparse > 0).view(np.uint8), max(depth.shape) // RIMS
    in_row = cv2.boxFilter(points, -1, (2 * rim + 1, 3), normalize=False) * points
    if 2 * np.count_nonzero(in_row > 1) > np.count_nonzero(points):  # a scan or a map, which favours no outline
        return
    beside = cv2.erode(depth, np.ones((2 * rim + 1,) * 2, np.uint8))  # the sky is farthest, so this is a solid thing
    moved = is_sky & (beside < depth) & (cv2.dilate(points, np.ones((2 * NEAR * rim + 1,) * 2, np.uint8)) > 0)
    depth[moved], sky[moved] = beside[moved], 0.5
