"""What people use without a network. Each takes (depth, image or None, output size) and gives dense depth."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import QhullError

from depthloom.evaluation.smoother import global_smoother

Size = tuple[int, int]
Classical = Callable[[np.ndarray, np.ndarray | None, Size], np.ndarray]


def nearest_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    rows, columns = ndimage.distance_transform_edt(depth == 0, return_distances=False, return_indices=True)
    return depth[rows, columns]


def linear_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Inverse depth, which is linear on a plane, over Delaunay triangles; the nearest point outside them."""
    dense, missing = nearest_fill(depth, image, size), depth == 0
    corners = ndimage.binary_dilation(missing, np.ones((3, 3))) & ~missing
    if not corners.any():
        return dense
    try:
        inverse = LinearNDInterpolator(np.argwhere(corners), 1 / depth[corners])(np.argwhere(missing))
    except QhullError:  # under three points, or all in one line
        return dense
    dense[missing] = np.where(np.isnan(inverse), dense[missing], 1 / inverse)
    return dense


def foreground_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Morphology: the nearest surface wins each 5×5 window, then gaps are filled and smoothed."""
    front = ndimage.grey_erosion(np.where(depth > 0, depth, np.inf), (5, 5))
    front[np.isinf(front)] = 0
    return cv2.GaussianBlur(cv2.medianBlur(nearest_fill(front, image, size), 5), (5, 5), 0)


def smoother_fill(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Normalised filtering with the fast global smoother (Min et al. 2014), guided by the image if there is one."""
    guide = np.zeros(size, np.uint8) if image is None else image
    smooth = global_smoother(guide, 100, 8)
    total, weight = smooth(depth), smooth((depth > 0).astype(np.float32))
    return np.divide(total, weight, out=nearest_fill(depth, image, size), where=weight > 1e-12)


def _resizer(interpolation: int) -> Classical:
    def resize(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
        return cv2.resize(nearest_fill(depth, None, size), size[::-1], interpolation=interpolation)

    return resize


def smoother_resize(depth: np.ndarray, image: np.ndarray | None, size: Size) -> np.ndarray:
    """Bilinear, then the fast global smoother. With no image, the blurred depth is its own guide."""
    factor = size[0] / depth.shape[0]
    large = _resizer(cv2.INTER_LINEAR)(depth, image, size)
    if image is None:
        blurred = cv2.GaussianBlur(large, (0, 0), 2)
        guide = cv2.normalize(blurred, np.empty(size, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return global_smoother(guide, 25 * factor, 1.5)(large)
    return global_smoother(image, 5 * factor**2, 3)(large)


CLASSICAL: dict[str, dict[str, Classical]] = {
    "complete": {
        "nearest": nearest_fill,
        "linear": linear_fill,
        "foreground": foreground_fill,
        "smoother": smoother_fill,
    },
    "upsample": {
        "nearest": _resizer(cv2.INTER_NEAREST_EXACT),
        "bilinear": _resizer(cv2.INTER_LINEAR),
        "bicubic": _resizer(cv2.INTER_CUBIC),
        "smoother": smoother_resize,
    },
}
