"""Track a LiDAR: KISS-ICP finds each step roughly, and Open3D's point-to-plane ICP fits the scan to a growing map."""

from collections import deque
from typing import Any

import numpy as np

from depthloom.fusion.rgbd_odometry import Tracked
from depthloom.fusion.volume import load_open3d
from depthloom.geometry.poses import rotation_angle
from depthloom.motion import ScanMap, register_scan

VOXEL, REACH = 0.02, 8  # the map's spacing, and the furthest point that is used, in the first scan's median range
MAP_SCANS = 6  # the map is made of this many recent scans
NEAR = 0.05  # those scans are this far apart: the turn in radians, plus the shift in median ranges
MATCHED_POINTS = 4000
LOST = 0.65  # the least share of a scan's points that must lie within two voxels of the map


class LidarTracker:
    def __init__(self) -> None:
        self._rough: ScanMap | None = None
        self._scans: deque[np.ndarray] = deque(maxlen=MAP_SCANS)
        self._map: Any = None
        self._range, self._pose, self._mapped_pose = 0.0, np.eye(4), np.eye(4)

    def track(self, scan: np.ndarray, frames: int = 1) -> Tracked | None:
        """The pose of an N×3 scan in the first one's frame, or None. The last tracked scan was `frames` frames ago."""
        previous = self._rough
        if previous and previous.step is not None:
            previous = previous._replace(step=np.linalg.matrix_power(previous.step, frames))
        if (rough := register_scan(previous, scan)) is None:
            return None
        ranges = np.linalg.norm(scan, axis=1)
        self._range = self._range or float(np.median(ranges[ranges > 0]))
        cloud, voxel = self._thinned(scan[(ranges > 0) & (ranges < REACH * self._range)]), VOXEL * self._range
        if rough.step is not None:
            icp = load_open3d().pipelines.registration
            source = cloud.uniform_down_sample(len(cloud.points) // MATCHED_POINTS + 1)
            to_planes = icp.TransformationEstimationPointToPlane(icp.CauchyLoss(voxel / 4))
            found = icp.registration_icp(source, self._map, 2 * voxel, self._pose @ rough.step, to_planes)
            if found.fitness < LOST:
                return None
            self._pose = np.array(found.transformation)
        self._rough = rough._replace(step=self._rough.step) if frames > 1 and self._rough else rough
        moved = np.linalg.solve(self._mapped_pose, self._pose)
        if not self._scans or rotation_angle(moved) + np.linalg.norm(moved[:3, 3]) / self._range > NEAR:
            self._scans.append(np.array(cloud.transform(self._pose).points))
            self._map, self._mapped_pose = self._thinned(np.concatenate(self._scans)), self._pose
            self._map.estimate_normals(load_open3d().geometry.KDTreeSearchParamKNN(15))
        return Tracked(self._pose)

    def _thinned(self, points: np.ndarray) -> Any:
        o3d = load_open3d()
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(np.float64)))
        return cloud.voxel_down_sample(VOXEL * self._range)
