"""A LiDAR's step between two scans, as a 4×4 transform."""

from typing import NamedTuple

import numpy as np

from depthloom.errors import require

# A voxel's side, as a share of the median range. Smaller ones would match the scan lines, which move with the sensor.
VOXEL = 0.14
FEWEST_POINTS, MOST_POINTS, MOST_MATCHED = 50, 20_000, 1000  # of a scan
MAP_POINTS, POINTS_PER_VOXEL = 12_000, 10
ICP_ITERATIONS = 30
# The ground is found by RANSAC: PLANES candidates, scored by VOTERS points, each within GROUND voxels of it.
PLANES, VOTERS, GROUND = 64, 400, 0.15


class ScanMap(NamedTuple):
    """The local map that the next scan is registered to."""

    points: np.ndarray  # of the last scans, newest first, in the frame of the newest
    step: np.ndarray | None  # old_from_new, between the last two


def register_scan(previous: ScanMap | None, scan: np.ndarray) -> ScanMap | None:
    """The `previous` map with an N×3 `scan` added. None if the scan has too few points.

    It is KISS-ICP (Vizzo et al., 2023), with voxels scaled to the scan, since its default sizes suit only streets.
    """
    thinned = require("kiss_icp.voxelization", "motion").voxel_down_sample
    scan = scan[:: -(-len(scan) // MOST_POINTS) or 1, :3].astype(np.float64)
    ranges = np.sqrt(np.einsum("ij,ij->i", scan, scan))
    valid = np.isfinite(ranges) & (ranges > 0)
    if valid.sum() < FEWEST_POINTS:
        return None
    voxel = VOXEL * float(np.median(ranges[valid]))
    points = thinned(scan[valid & (ranges < 1000 * voxel)], voxel / 2)
    points = _off_the_ground(points, GROUND * voxel)
    if previous is None:
        return ScanMap(points, None)
    source = thinned(points, 1.5 * voxel)
    source = source[:: -(-len(source) // MOST_MATCHED)]
    # Neighbours are sought only one voxel away, so a first step, which has no guess, starts with large ones.
    step = _aligned(source, previous.points, np.eye(4), 3 * voxel) if previous.step is None else previous.step
    step = _aligned(source, previous.points, step, voxel)
    earlier = (previous.points - step[:3, 3]) @ step[:3, :3]
    return ScanMap(np.concatenate((points, earlier))[: min(MAP_POINTS, 5 * len(points))], step)


def _aligned(source: np.ndarray, target: np.ndarray, guess: np.ndarray, voxel: float) -> np.ndarray:
    voxels = require("kiss_icp.mapping", "motion").VoxelHashMap(voxel, np.inf, POINTS_PER_VOXEL)
    voxels.add_points(target)
    # On more threads, its sums would come in no fixed order.
    solver = require("kiss_icp.registration", "motion").Registration(ICP_ITERATIONS, 1e-3 * voxel, max_num_threads=1)
    return solver.align_points_to_map(source, voxels, guess, 2 * voxel, (voxel / 3) ** 2)


def _off_the_ground(points: np.ndarray, thickness: float) -> np.ndarray:
    """Without the plane that holds the most. The scan lines on it move with the sensor, and so suggest no motion."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, PLANES))]
    normals = np.cross(b - a, c - a)
    offsets, limits = (normals * a).sum(1), thickness * np.linalg.norm(normals, axis=1)
    best = (abs(points[:: len(points) // VOTERS + 1] @ normals.T - offsets) < limits).sum(0).argmax()
    rest = points[abs(points @ normals[best] - offsets[best]) >= limits[best]]
    return rest if len(rest) >= FEWEST_POINTS else points
