"""The cameras that ROS's CameraInfo describes, in a bag or in a file."""

from dataclasses import replace

import numpy as np

from depthloom.geometry.calibration import Calibration, rigid
from depthloom.geometry.lens import Lens


def ros_camera(
    raw: Calibration, rectification: np.ndarray | None, projection: np.ndarray | None, rectified: bool
) -> Calibration:
    """Choose between camera_info's two cameras: K and D describe the raw image, R and P the rectified one."""
    if projection is None or not projection.any():
        return replace(raw, lens=Lens()) if rectified else raw
    rotation = np.eye(3) if rectification is None or not rectification.any() else rectification
    unturned = np.allclose(rotation, np.eye(3))
    if not rectified and not (raw.lens.is_ideal and unturned and np.allclose(raw.intrinsics, projection[:, :3])):
        return raw
    transform = raw.camera_from_lidar
    if not unturned:
        transform = rigid(rotation) @ (np.eye(4) if transform is None else transform)
    return Calibration.from_projection(projection, transform, raw.size)
