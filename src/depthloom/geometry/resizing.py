"""Sizes, and pictures and maps brought to another size. OpenCV is loaded only when something is resized."""

import numpy as np

from depthloom.geometry.calibration import Size


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[0], pixels.shape[1]


def scaled(size: Size, zoom: float) -> Size:
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def shows_same_view(first: Size, second: Size) -> bool:
    """Whether the aspect ratios agree as nearly as a depth camera's and its colour camera's do."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= 0.02


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Averaged when it shrinks, and bilinear when it grows."""
    if size_of(image) == size:
        return image
    import cv2

    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if size[1] < image.shape[1] else cv2.INTER_LINEAR)


def resize_nearest(values: np.ndarray, size: Size) -> np.ndarray:
    """For dense depth and for masks, whose values must not be blended."""
    import cv2

    numbers = values.view(np.uint8) if values.dtype == bool else values
    return cv2.resize(numbers, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).astype(values.dtype, copy=False)


def resize_sparse(depth: np.ndarray, size: Size) -> np.ndarray:
    """Each measurement moves to its new pixel, where resampling would lose most. The nearest wins a pixel."""
    rows, columns = np.nonzero(depth > 0)
    at = (2 * rows + 1) * size[0] // (2 * depth.shape[0]), (2 * columns + 1) * size[1] // (2 * depth.shape[1])
    nearest = np.full(size, np.inf, np.float32)
    np.minimum.at(nearest, at, depth[rows, columns])
    return np.nan_to_num(nearest, posinf=0)
