"""What a depth map shows of its surfaces: where they end, and which way they face."""

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import unproject
from depthloom.result import EDGE

REACH = 2  # pixels to each side, of an edge's band and of a normal's window
WIDEST_STEP = 4  # pixels between two measurements that still count as neighbours
SPARSE_EDGE = 0.2  # on a far road, neighbours in KITTI's truth differ by well over `EDGE`

_WINDOW = np.ones((2 * REACH + 1,) * 2, np.uint8)


def near_edges(depth: np.ndarray) -> np.ndarray:
    """The pixels within `REACH` of either side of a jump, along a row or a column."""
    share = EDGE if shows_surfaces(depth) else SPARSE_EDGE
    return cv2.dilate((_jumps(depth, share) | _jumps(depth.T, share).T).astype(np.uint8), _WINDOW) > 0


def shows_surfaces(depth: np.ndarray) -> bool:
    """Whether the measurements lie side by side, as a depth camera's do, and are not scattered, as a LiDAR's are."""
    return 4 * int(np.count_nonzero(has_normal(depth))) >= int(np.count_nonzero(depth))


def _jumps(depth: np.ndarray, share: float) -> np.ndarray:
    """Neighbours in a row that differ by over `share`, unless the slope on both sides leads one to expect it.

    Inverse depth is linear on a plane, so a floor has no jump, however steep its angle to the view.
    """
    rows, columns = np.nonzero(depth)
    inverse = 1 / depth[rows, columns]
    gaps, steps = np.diff(columns), np.diff(inverse)
    close = (np.diff(rows) == 0) & (gaps <= WIDEST_STEP)
    limit = share * np.minimum(inverse[:-1], inverse[1:])
    slopes = np.pad(np.where(close, steps / gaps.clip(min=1), np.nan), 1, constant_values=np.nan)
    surprise = np.fmax(abs(steps - slopes[:-2] * gaps), abs(steps - slopes[2:] * gaps))  # NaN with no slope to go by
    (first,) = np.nonzero(close & (abs(steps) > limit) & ~(surprise <= limit))
    marked = np.zeros(depth.shape, bool)
    for side in (first, first + 1):
        marked[rows[side], columns[side]] = True
    return marked


def pixel_rays(camera: Calibration) -> np.ndarray:
    """H×W×3, each pixel's point at a depth of 1; NaN outside the lens's field."""
    assert camera.size is not None
    return unproject(np.ones(camera.size, np.float32), camera).reshape(*camera.size, 3)


def has_normal(depth: np.ndarray) -> np.ndarray:
    """Where the whole window is measured, and within the frame."""
    return cv2.erode((depth > 0).astype(np.uint8), _WINDOW, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0


def normals(depth: np.ndarray, rays: np.ndarray, where: np.ndarray) -> np.ndarray:
    """N×3, not of unit length, from the least-squares tangents of each window's points. 0 where it has a gap."""
    points = rays * depth[..., None]
    slope, level = np.arange(-REACH, REACH + 1, dtype=np.float32), np.ones(2 * REACH + 1, np.float32)
    across, down = (cv2.sepFilter2D(points, -1, *kernels)[where] for kernels in ((slope, level), (level, slope)))
    return np.cross(across.astype(np.float64), down) * has_normal(depth)[where, None]
