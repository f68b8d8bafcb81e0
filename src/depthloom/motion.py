"""Estimates a LiDAR's motion between consecutive scans, as a 4×4 transform."""

from typing import NamedTuple

import numpy as np

from depthloom.errors import require

# Voxel side over median range. With smaller voxels, ICP would lock onto the scan lines, which move with the sensor.
VOXEL = 0.14
FEWEST_POINTS, MOST_POINTS, MOST_MATCHED = 50, 20_000, 1000  # points of a scan: required, read, and given to ICP
MAP_POINTS, POINTS_PER_VOXEL = 12_000, 10
ICP_ITERATIONS = 30
# RANSAC finds the ground: how many planes it tries, how many points score each, and the inlier distance in voxels.
RANSAC_PLANES, RANSAC_POINTS, INLIER_VOXELS = 64, 400, 0.15


class ScanMap(NamedTuple):
    """The local map that the next scan is registered to."""

    points: np.ndarray  # from the last few scans, newest first, in the newest scan's coordinates
    step: np.ndarray | None  # the 4×4 old_from_new transform between the last two scans


def register_scan(previous: ScanMap | None, scan: np.ndarray) -> ScanMap | None:
    """Align an N×3 `scan` to the `previous` map by KISS-ICP (Vizzo et al., 2023), and add it. None if too sparse."""
    thinned = require("kiss_icp.voxelization", "motion").voxel_down_sample
    scan = scan[:: -(-len(scan) // MOST_POINTS) or 1, :3].astype(np.float64)
    ranges = np.sqrt(np.einsum("ij,ij->i", scan, scan))
    valid = np.isfinite(ranges) & (ranges > 0)
    if valid.sum() < FEWEST_POINTS:
        return None
    voxel = VOXEL * float(np.median(ranges[valid]))  # KISS-ICP's default size suits only street scenes
    points = thinned(scan[valid & (ranges < 1000 * voxel)], voxel / 2)
    points = _without_ground(points, INLIER_VOXELS * voxel)
    if previous is None:
        return ScanMap(points, None)
    source = thinned(points, 1.5 * voxel)
    source = source[:: -(-len(source) // MOST_MATCHED)]
    # ICP looks for matches only one voxel away. With no earlier step as a guess, align with larger voxels first.
    step = _aligned(source, previous.points, np.eye(4), 3 * voxel) if previous.step is None else previous.step
    step = _aligned(source, previous.points, step, voxel)
    earlier = (previous.points - step[:3, 3]) @ step[:3, :3]
    return ScanMap(np.concatenate((points, earlier))[: min(MAP_POINTS, 5 * len(points))], step)


def _aligned(source: np.ndarray, target: np.ndarray, guess: np.ndarray, voxel: float) -> np.ndarray:
    voxels = require("kiss_icp.mapping", "motion").VoxelHashMap(voxel, np.inf, POINTS_PER_VOXEL)
    voxels.add_points(target)
    # Use one thread for repeatable results: with more, the order of the floating-point sums varies.
    solver = require("kiss_icp.registration", "motion").Registration(ICP_ITERATIONS, 1e-3 * voxel, max_num_threads=1)
    return solver.align_points_to_map(source, voxels, guess, 2 * voxel, (voxel / 3) ** 2)


def _without_ground(points: np.ndarray, thickness: float) -> np.ndarray:
    """Drop the plane with the most points. Scan lines on it move with the sensor, and bias ICP towards no motion."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, RANSAC_PLANES))]
    normals = np.cross(b - a, c - a)
    offsets, limits = (normals * a).sum(1), thickness * np.linalg.norm(normals, axis=1)
    best = (abs(points[:: len(points) // RANSAC_POINTS + 1] @ normals.T - offsets) < limits).sum(0).argmax()
    rest = points[abs(points @ normals[best] - offsets[best]) >= limits[best]]
    return rest if len(rest) >= FEWEST_POINTS else points
