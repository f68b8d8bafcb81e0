"""The points that a rig put on a frame."""

from dataclasses import replace

import numpy as np

from depthloom.captures.frame import Frame, size_of
from depthloom.geometry.projection import unproject
from depthloom.geometry.scan import Scan


def scan_of(frame: Frame) -> Scan | None:
    """A LiDAR's or a depth camera's, in its own frame. None if no rig placed them, as for a reconstruction's."""
    rig = frame.calibration
    if rig is None or frame.scale is not None:
        return None
    if frame.scan is not None:
        return frame.scan
    if rig.depth_camera is None or rig.camera_from_lidar is None or frame.depth is None:
        return None
    seen = Scan(unproject(frame.depth, rig.resized(size_of(frame.depth)))).returns()
    return replace(seen.moved(np.linalg.inv(rig.camera_from_lidar)), origins=None)
