"""The camera's step between two frames, from poses or else from scans."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, rigid
from depthloom.inference.stream.frames import is_scan, on_host
from depthloom.inference.stream.memory import Memory
from depthloom.motion.scans import Trail, follow


class Moment(NamedTuple):
    """When and where a frame was taken, as far as is known."""

    stamp: float | None
    world_from_camera: np.ndarray | None
    scan: np.ndarray | None

    @classmethod
    def checked(cls, stamp: Any, world_from_camera: Any, scan: Any, calibration: Calibration | None) -> "Moment":
        if stamp is not None and not (isinstance(stamp, Real) and np.isfinite(float(stamp))):
            raise InputError(f"stamp is {stamp!r}; give the frame's time as a number of seconds, or None.")
        if calibration is None and (world_from_camera is not None or scan is not None):
            raise InputError("a pose or a scan is of no use without a camera; give the Stream a calibration.")
        if world_from_camera is not None:
            world_from_camera = on_host(world_from_camera, "world_from_camera")
            if world_from_camera.shape not in ((4, 4), (3, 4)):
                raise InputError(f"world_from_camera has shape {world_from_camera.shape}; give a 4×4 matrix, or None.")
            try:
                world_from_camera = rigid(world_from_camera)
            except InputError as error:
                raise InputError(f"world_from_camera is no pose: {error}") from None
        if scan is not None and not is_scan(scan := on_host(scan, "scan")):
            raise InputError(f"scan has shape {scan.shape}; give N×3 points in the LiDAR's frame.")
        return cls(None if stamp is None else float(stamp), world_from_camera, scan)

    def follows(self, memory: Memory, max_gap: float) -> bool:
        return self.stamp is None or memory.stamp is None or 0 < self.stamp - memory.stamp <= max_gap


@dataclass
class Odometry:
    is_missing: bool = False

    def step(
        self, memory: Memory | None, moment: Moment, calibration: Calibration | None
    ) -> tuple[np.ndarray | None, Trail | None]:
        """`new_from_old` if it is known, and the scans to remember."""
        if moment.world_from_camera is not None:
            if memory is None or memory.world_from_camera is None:
                return None, None
            return np.linalg.solve(moment.world_from_camera, memory.world_from_camera), None
        if moment.scan is None or calibration is None or self.is_missing:
            return None, None
        try:
            trail = follow(None if memory is None else memory.trail, moment.scan)
        except InputError as error:
            self.is_missing = True
            warnings.warn(f"the scans give no poses, so history helps less; {error}", stacklevel=2)
            return None, None
        if trail is None or trail.step is None:
            return None, trail
        camera_from_lidar = np.eye(4) if calibration.camera_from_lidar is None else calibration.camera_from_lidar
        return camera_from_lidar @ np.linalg.inv(camera_from_lidar @ trail.step), trail
