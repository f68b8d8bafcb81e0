"""The two clouds of a costmap: points that mark obstacles, and the ends of rays that clear free space."""

import math

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.clouds import lifted
from depthloom.geometry.maps import is_dense, on_grid, size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import pixel_rays
from depthloom.geometry.scan import Scan
from depthloom.geometry.validity import as_maps
from depthloom.result import Result

MARKING_ANGLE = math.radians(0.2)  # about the gap between marked points: 0.1 m at 30 m
RAY_ANGLE = math.radians(0.5)  # between clearing rays, and between the bins of the search for what they pass
# What is not valid stops the rays within this angle at most, or one false pixel at the lens would stop them all.
DOUBTFUL_SHADOW = math.radians(6)
_BINS = round(math.pi / RAY_ANGLE) + 1


def marking_cloud(result: Result, valid: np.ndarray, camera: Calibration) -> Cloud:
    """The nearest valid pixel of each small block, and a scan's valid returns. Rejected measurements are left out."""
    maps, marked = as_maps(result), valid.copy()
    if result.rejected is not None:
        height, width = maps.unpadded.shape
        marked.put(on_grid(np.flatnonzero(result.rejected[:height, :width]), (height, width), maps.size), False)
    depth = np.where(marked, maps.depth, np.inf)
    nearest, step = _block_minima(depth, camera, MARKING_ANGLE)
    chosen = depth == nearest.repeat(step, 0).repeat(step, 1)[: maps.size[0], : maps.size[1]]
    if not is_dense(maps.unpadded):
        chosen.put(maps.measurements()[1], True)
    return lifted(maps, camera, marked & chosen, None, normals=False)


def clearing_cloud(
    result: Result, valid: np.ndarray, camera: Calibration, scan: Scan | None, start: np.ndarray, clearance: float
) -> Cloud:
    """The ends of rays from `start` towards valid pixels. All coordinates are the camera's.

    A ray stops `clearance` short of whatever it would pass that closely: every return ahead, even dust or one outside
    the picture, and every estimate, even a guess. Close to the camera, only valid pixels get the whole clearance.
    """
    maps = as_maps(result)
    if scan is None:
        measured = maps.unpadded
        returns = _nearest_points(measured, measured > 0, camera.resized(size_of(measured)))
    else:
        returns = apply(camera.camera_from_points, scan.points)
    ends, guesses = (_nearest_points(maps.depth, chosen, camera) - start for chosen in (valid, ~valid))
    lengths = ranges = np.linalg.norm(ends, axis=1)
    for things, widest in ((ends, math.pi / 2), (np.vstack([guesses, returns - start]), DOUBTFUL_SHADOW)):
        lengths = np.minimum(lengths, _nearest_beside(ends, things[things[:, 2] > 0], clearance, widest))
    shares = (lengths - clearance) / ranges
    points = (ends * shares[:, None] + start)[shares > 0]
    return Cloud(points.astype(np.float32), np.zeros(len(points), bool))


def _block_minima(depth: np.ndarray, camera: Calibration, angle: float) -> tuple[np.ndarray, int]:
    """The least depth in each block that spans about `angle`, and the blocks' side in pixels."""
    step = max(round(angle * camera.intrinsics[0, 0]), 1)
    return cv2.erode(depth, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step], step


def _nearest_points(depth: np.ndarray, chosen: np.ndarray, camera: Calibration) -> np.ndarray:
    """For each block that has a `chosen` pixel, the point at its centre and at the least depth of those."""
    largest = np.finfo(np.float32).max
    nearest, step = _block_minima(np.where(chosen, depth, largest), camera, RAY_ANGLE)
    centres = np.ix_(*(np.minimum(np.arange(0, side, step) + step // 2, side - 1) for side in depth.shape))
    x, y = (each[centres] for each in pixel_rays(camera))
    found = (nearest < largest) & np.isfinite(x)
    return np.asarray(np.stack([x, y, np.ones_like(x)], -1)[found] * nearest[found, None])


def _nearest_beside(ends: np.ndarray, things: np.ndarray, clearance: float, widest: float) -> np.ndarray:
    """For each ray from the origin to `ends`, the least range of the `things` that lie within `clearance` of it."""
    (bins, lengths), (places, ranges) = _bins(ends), _bins(things)
    # A thing shades the rays within this many bins, and one more, as it may lie anywhere in its block of pixels.
    shadows = 1 + np.minimum(np.arcsin(np.minimum(clearance / ranges, 1)), widest) / RAY_ANGLE
    sizes = np.ceil(1.2 ** np.ceil(np.log(shadows) / np.log(1.2))).astype(np.intp)  # few sizes, for few erosions
    steepest = abs(np.arcsin(ends[:, 1] / lengths)).max(initial=0)
    for size in np.flatnonzero(np.bincount(sizes)):
        nearest = np.full((_BINS, _BINS), np.inf, np.float32)
        np.minimum.at(nearest.ravel(), places[sizes == size], ranges[sizes == size])
        # Azimuths crowd together away from the horizon, so the window is wider than it is tall.
        sine = math.sin(min(size * RAY_ANGLE, math.pi / 2)) / math.cos(steepest)
        window = np.ones((2 * size + 1, 2 * math.ceil(math.asin(min(sine, 1)) / RAY_ANGLE) + 1), np.uint8)
        lengths = np.minimum(lengths, cv2.erode(nearest, window).take(bins))
    return lengths


def _bins(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's flat index in a grid of elevation and azimuth over the half-space ahead, and its range."""
    x, y, z = points.T.astype(np.float32, order="C")
    level = np.hypot(x, z)
    angles = np.clip([np.arctan2(y, level), np.arctan2(x, z)], -math.pi / 2, math.pi / 2)
    rows, columns = np.rint((angles + math.pi / 2) / RAY_ANGLE).astype(np.intp)
    return rows * _BINS + columns, np.hypot(level, y)
