"""A map on a smaller grid."""

import cv2
import numpy as np

from depthloom.captures.frame import is_dense
from depthloom.geometry.calibration import Size
from depthloom.geometry.returns import on_grid


def scaled(size: Size, zoom: float) -> Size:
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def fewer_pixels(size: Size, most: int) -> Size:
    return scaled(size, min((most / (size[0] * size[1])) ** 0.5, 1))


def shrunk_depth(depth: np.ndarray, size: Size) -> np.ndarray:
    """Never blended. A sparse map keeps its points, and the nearest wins a pixel."""
    if is_dense(depth):
        return cv2.resize(depth, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    places, nearest = np.flatnonzero(depth), np.full(size, np.inf, np.float32)
    np.minimum.at(nearest.ravel(), on_grid(places, depth.shape, size), depth.ravel()[places])
    return np.nan_to_num(nearest, posinf=0)
