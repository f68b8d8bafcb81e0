"""The three-dimensional part of a recording: clouds, cameras and their paths."""

from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.geometry import Calibration
from depthloom.geometry.projection import land
from depthloom.view.runtime import rr

EYE = "viewpoint.leader"  # it moves with the first camera, and no camera's name has a dot
_ALL_POINTS, _FEWEST, _MOST = 1_000_000, 40_000, 500_000  # in a short recording, and in one frame
_FAR = 10_000  # float32 positions lose millimetres from here on
_PATH_COLOUR = (255, 200, 60)


class Space:
    def __init__(self, frames: int) -> None:
        self._budget = int(np.clip(_ALL_POINTS / frames, _FEWEST, _MOST))
        self._places: dict[str, np.ndarray] = {}  # where each camera was last drawn, the leader first
        self._posed: set[str] = set()
        self._origin: np.ndarray | None = None

    def of(
        self,
        camera: str,
        calibration: Calibration,
        pose: np.ndarray | None,
        points: np.ndarray,
        colours: np.ndarray,
        reach: float,
    ) -> dict[str, Any]:
        """By path. `points` are in the camera's frame, and `reach` is their typical depth."""
        assert calibration.size is not None
        before = self._places.get(camera) if camera in self._posed else None
        place = self._places[camera] = self._place(camera, calibration, pose)
        kept = self._thinned(points, calibration)
        transform = rr.Transform3D(translation=place[:3, 3], mat3x3=place[:3, :3])
        entities = {
            f"{camera}/pose": transform,
            f"{camera}/pose/lens": rr.Pinhole(
                image_from_camera=calibration.intrinsics,
                resolution=calibration.size[::-1],
                image_plane_distance=reach / 16,
            ),
            f"{camera}/cloud": rr.Points3D(
                (points[kept] @ place[:3, :3].T + place[:3, 3]).astype(np.float32),
                colors=np.ascontiguousarray(colours[kept]),
                radii=rr.Radius.ui_points(1.0 if len(kept) > 2 * _FEWEST else 1.5),
            ),
        }
        if camera == next(iter(self._places)):
            entities[EYE] = transform
        if pose is not None and before is not None:
            line = [before[:3, 3], place[:3, 3]]
            entities[f"{camera}/path"] = rr.LineStrips3D([line], colors=_PATH_COLOUR, radii=rr.Radius.ui_points(1.5))
        return entities

    def without(self, camera: str) -> dict[str, Any]:
        """Take away a camera whose frames are over."""
        return {} if self._places.pop(camera, None) is None else {camera: rr.Clear(recursive=True)}

    def _place(self, camera: str, calibration: Calibration, pose: np.ndarray | None) -> np.ndarray:
        """A frame without a pose stays where the last was. With none at all, cameras stand round their LiDAR."""
        if pose is None:
            rig = calibration.camera_from_lidar
            return self._places.get(camera, np.eye(4) if rig is None else np.linalg.inv(rig))
        if self._origin is None:
            self._origin = pose[:3, 3] * (np.linalg.norm(pose[:3, 3]) > _FAR)
        self._posed.add(camera)
        place = pose.astype(np.float64)
        place[:3, 3] -= self._origin
        return place

    def _thinned(self, points: np.ndarray, calibration: Calibration) -> np.ndarray:
        """The indices of those on evenly spaced rows and columns."""
        if len(points) <= self._budget:
            return np.arange(len(points))
        index, pixels, _ = land(points, replace(calibration, camera_from_lidar=None))
        stride = int(np.ceil(np.sqrt(len(points) / self._budget) - 0.25))
        return index[(pixels % stride == 0).all(axis=1)]
