"""The two clouds of a costmap: points that mark obstacles, and the ends of rays that clear free space."""

import math

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.clouds import lifted
from depthloom.geometry.maps import is_dense, on_grid
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import pixel_rays, unproject
from depthloom.geometry.scan import Scan
from depthloom.geometry.validity import as_maps
from depthloom.result import Result

MARKING_ANGLE = math.radians(0.2)  # about the gap between marked points: 0.1 m at 30 m
RAY_ANGLE = math.radians(0.5)  # between clearing rays, and between the bins of the search for what they pass
WIDEST_SHADOW = math.pi / 4  # a return on the rig itself must not stop every ray


def marking_cloud(result: Result, valid: np.ndarray, camera: Calibration) -> Cloud:
    """The nearest valid pixel of each small block, and a scan's valid returns. Rejected measurements are left out."""
    maps, marked = as_maps(result), valid.copy()
    if result.rejected is not None:
        height, width = maps.unpadded.shape
        marked.put(on_grid(np.flatnonzero(result.rejected[:height, :width]), (height, width), maps.size), False)
    step, depth = max(int(MARKING_ANGLE * camera.intrinsics[0, 0]), 1), np.where(marked, maps.depth, np.inf)
    nearest = cv2.erode(depth, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    chosen = depth == nearest.repeat(step, 0).repeat(step, 1)[: maps.size[0], : maps.size[1]]
    if not is_dense(maps.unpadded):
        chosen.put(maps.measurements()[1], True)
    return lifted(maps, camera, marked & chosen, None, normals=False)


def clearing_cloud(
    result: Result, valid: np.ndarray, camera: Calibration, scan: Scan | None, start: np.ndarray, clearance: float
) -> Cloud:
    """The ends of rays from `start` towards valid pixels. All coordinates are the camera's.

    A ray stops `clearance` short of whatever it would pass that closely: every return ahead, even dust or one outside
    the picture, and every estimate, even a guess.
    """
    maps, step = as_maps(result), max(round(RAY_ANGLE * camera.intrinsics[0, 0]), 1)
    centres = np.s_[step // 2 :: step, step // 2 :: step]
    nearest = cv2.erode(maps.depth, np.ones((step, step), np.uint8))[centres]
    x, y = (each[centres] for each in pixel_rays(camera))
    estimates = np.stack([x * nearest, y * nearest, nearest], -1)
    if scan is None:
        returns = unproject(maps.unpadded, camera.resized(maps.unpadded.shape))
    else:
        returns = scan.points if camera.camera_from_lidar is None else apply(camera.camera_from_lidar, scan.points)
    ends = estimates[valid[centres] & np.isfinite(x)] - start
    if len(ends):
        ends = _shortened(ends, np.vstack([estimates.reshape(-1, 3), returns]) - start, clearance)
    return Cloud((ends + start).astype(np.float32), np.zeros(len(ends), bool))


def _shortened(ends: np.ndarray, things: np.ndarray, clearance: float) -> np.ndarray:
    """Shorten the rays from the origin to `ends`, so that none comes within `clearance` of one of `things` ahead."""
    (bins, lengths), (places, ranges) = _bins(ends), _bins(things[(things[:, 2] > 0) & np.isfinite(things[:, 0])])
    # A thing shades the rays within this angle. The angles are rounded up to a few sizes, each with one erosion.
    shadows = np.minimum(np.arcsin(np.minimum(clearance / ranges, 1)), WIDEST_SHADOW) / RAY_ANGLE
    sizes = np.ceil(1.3 ** np.ceil(np.log(np.maximum(shadows, 1)) / np.log(1.3))).astype(np.intp)
    steepest = abs(np.arcsin(ends[:, 1] / lengths)).max()
    for size in np.flatnonzero(np.bincount(sizes)):
        nearest = np.full((round(math.pi / RAY_ANGLE) + 1,) * 2, np.inf, np.float32)
        np.minimum.at(nearest.ravel(), places[sizes == size], ranges[sizes == size])
        # Azimuths crowd together away from the horizon, so the window is wider than it is tall.
        across = math.ceil(math.asin(min(math.sin(size * RAY_ANGLE) / math.cos(steepest), 1)) / RAY_ANGLE)
        window = np.ones((2 * size + 1, 2 * across + 1), np.uint8)
        lengths = np.minimum(lengths, cv2.erode(nearest, window).take(bins))
    shares = (lengths - clearance) / np.linalg.norm(ends, axis=1)
    return np.asarray((ends * shares[:, None])[shares > 0])


def _bins(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's flat index in a grid of elevation and azimuth over the half-space ahead, and its range."""
    x, y, z = points.T.astype(np.float32, order="C")
    level = np.hypot(x, z)
    angles = np.clip([np.arctan2(y, level), np.arctan2(x, z)], -math.pi / 2, math.pi / 2)
    rows, columns = np.rint((angles + math.pi / 2) / RAY_ANGLE).astype(np.intp)
    return rows * (round(math.pi / RAY_ANGLE) + 1) + columns, np.hypot(level, y)
