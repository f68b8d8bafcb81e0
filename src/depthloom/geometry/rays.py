"""Each pixel's line of sight."""

from functools import lru_cache

import numpy as np

from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.lens import Lens

_PIXELS_AT_ONCE = 2**20


def pixel_rays(camera: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """x/z and y/z, each a read-only H×W of float32; NaN outside the lens's field."""
    assert camera.size is not None
    (fx, skew, cx), (_, fy, cy) = camera.intrinsics[:2].tolist()
    if skew or not camera.lens.is_ideal:
        x, y = _through_lens(camera.size, camera.lens, fx, fy, cx, cy, skew)
    else:
        x, y = (np.arange(camera.size[1]) - cx) / fx, (np.arange(camera.size[0])[:, None] - cy) / fy
    return np.broadcast_to(np.asarray(x, np.float32), camera.size), np.broadcast_to(
        np.asarray(y, np.float32), camera.size
    )


@lru_cache(8)  # undoing a lens takes longer than a small model does, and a rig's cameras take turns
def _through_lens(size: Size, lens: Lens, fx: float, fy: float, cx: float, cy: float, skew: float) -> np.ndarray:
    rays = np.empty((2, size[0] * size[1]), np.float32)
    for start in range(0, rays.shape[1], _PIXELS_AT_ONCE):
        rows, columns = np.divmod(np.arange(start, min(start + _PIXELS_AT_ONCE, rays.shape[1])), size[1])
        y = (rows - cy) / fy
        rays[:, start : start + len(y)] = lens.undistort(np.column_stack([(columns - cx - skew * y) / fx, y])).T
    return rays.reshape(2, *size)
