"""Frames as an ideal camera would have seen them. Open3D knows neither lenses nor skew."""

import functools
import math

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.lens import Lens

WIDEST = math.tan(math.radians(70))  # from the axis; beyond it, a pinhole's picture grows without bound
_MOST_GROWTH = 2  # of a side
_PROBES = 65


def straightened(camera: Calibration, *maps: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The ideal camera's intrinsics, and `maps` as it sees them: 0 outside the view, and never blended."""
    assert camera.size is not None
    if camera.lens.is_ideal and not camera.intrinsics[0, 1]:
        return camera.intrinsics, list(maps)
    intrinsics, sources = _sources(camera.lens, camera.intrinsics.tobytes(), camera.size)
    return intrinsics, [cv2.remap(each, sources, None, cv2.INTER_NEAREST) for each in maps]


@functools.lru_cache(8)
def _sources(lens: Lens, stored: bytes, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Intrinsics that take in the whole view, and where each of their pixels lies in the real picture."""
    real, sides = np.frombuffer(stored).reshape(3, 3), np.array(size[::-1])
    probes = np.dstack(np.meshgrid(*(np.linspace(0, side - 1, _PROBES) for side in sides))).reshape(-1, 2)
    rays = lens.undistort((probes - real[:2, 2]) @ np.linalg.inv(real[:2, :2]).T)
    low, high = np.nanmin(rays, 0).clip(min=-WIDEST), np.nanmax(rays, 0).clip(max=WIDEST)
    focal = np.minimum(real.diagonal()[:2], _MOST_GROWTH * sides / (high - low))
    columns, rows = (np.arange(start, end, 1 / each) for start, end, each in zip(low, high, focal, strict=True))
    seen = lens.distort(np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)) @ real[:2, :2].T + real[:2, 2]
    ideal = np.array([[focal[0], 0, -low[0] * focal[0]], [0, focal[1], -low[1] * focal[1]], [0, 0, 1]])
    return ideal, np.nan_to_num(seen, nan=-1).astype(np.float32).reshape(len(rows), len(columns), 2)
