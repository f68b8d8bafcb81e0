"""Returns that a LiDAR sees from its own place, and that the camera beside it cannot."""

import numpy as np
from scipy.spatial import KDTree

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land
from depthloom.geometry.scan import Scan
from depthloom.geometry.visibility import hidden_points, quadrant_maxima

_APART = 1.1  # ranges within this ratio are one surface's
_ORIGIN_WEIGHT = 0.2  # radians a metre: beams of two LiDARs are never neighbours, and those of a moving one still are
_SAMPLES = 2048
_FEWEST = 16
_FARTHEST = 20  # metres from the camera to a LiDAR on its rig


def hidden_pixels(depth: np.ndarray, scan: Scan, camera: Calibration) -> np.ndarray:
    """Of a scan's projected `depth`: by the LiDAR's place where that is known, or else by the map alone."""
    has_lidar = camera.camera_from_lidar is not None and camera.depth_camera is None
    occluded = _occluded_pixels(scan, camera) if has_lidar else None
    return hidden_points(depth) if occluded is None else occluded


def _occluded_pixels(scan: Scan, camera: Calibration) -> np.ndarray | None:
    """None if the scan was not taken from its frame's origin, as when it is stored in a vehicle's frame or a map's.

    The camera's ray to a return passes the depth of each nearer return beside it. It is blocked there if the LiDAR,
    looking at that spot, met a surface, and if the parallax has carried the far return past the near one. No plane
    that both see does that to its own points.
    """
    assert camera.size is not None and camera.camera_from_lidar is not None
    index, pixels, z = land(scan.points, camera)
    if len(index) < _FEWEST:
        return None
    order = np.argsort(-z)
    seen, (columns, rows), z = scan[index[order]].moved(camera.camera_from_lidar), pixels[order].T, z[order]
    assert seen.origins is not None
    points, origins = seen.points, seen.origins
    beams, ranges = _beams(points, origins)
    view = KDTree(beams, balanced_tree=False)
    cameras_view = KDTree(_beams(points, 0 * origins)[0], balanced_tree=False)
    if abs(origins).max() > _FARTHEST or _jumps(view, points) > 2 * _jumps(cameras_view, points) + _FEWEST:
        return None

    ranks = np.zeros(camera.size, np.float32)
    np.maximum.at(ranks, (rows, columns), np.arange(1, len(z) + 1, dtype=np.float32))
    is_hidden = np.zeros(len(z), bool)
    for nearest in quadrant_maxima(ranks):
        near = nearest[rows, columns].astype(np.intp).clip(1, len(z)) - 1
        far = np.flatnonzero((_APART * z[near] < z) & ~is_hidden)
        near = near[far]
        looks, distances = _beams(points[far] * (z[near] / z[far])[:, None], origins[far])
        met = ranges[view.query(looks, 2)[1]]
        is_solid = (abs(np.log(met / distances[:, None])) < np.log(_APART)).all(axis=1)
        has_passed = np.einsum("ij,ij->i", looks - _beams(points[near], origins[far])[0], looks - beams[far]) > 0
        is_hidden[far] = is_solid & has_passed
    occluded = np.zeros(camera.size, bool)
    occluded[rows, columns] = is_hidden  # a pixel's nearest return is written last
    return occluded


def _beams(points: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each one's direction and weighted origin, N×6, and its length."""
    ranges = np.linalg.norm(points - origins, axis=1).clip(min=1e-9)
    return np.hstack([(points - origins) / ranges[:, None], _ORIGIN_WEIGHT * origins]), ranges


def _jumps(view: KDTree, points: np.ndarray) -> int:
    """How many neighbours in a view lie on different surfaces. From elsewhere than the LiDAR, its lines cross."""
    some = slice(None, None, len(points) // _SAMPLES + 1)
    gaps = np.linalg.norm(points[view.query(view.data[some], [2, 3])[1]] - points[some, None], axis=2)
    return int((gaps > (_APART - 1) * points[some, 2:]).sum())
