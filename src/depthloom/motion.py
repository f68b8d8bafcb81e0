"""A sensor's step between two frames, as a 4×4 transform: from LiDAR scans, tracked corners or new depth points."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.errors import require
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import image_coordinates, land, rays_through

# A voxel's side, as a share of the median range. Smaller ones would match the scan lines, which move with the sensor.
VOXEL = 0.14
FEWEST_POINTS, MOST_POINTS, MOST_MATCHED = 50, 20_000, 1000  # of a scan
MAP_POINTS, POINTS_PER_VOXEL = 12_000, 10
ICP_ITERATIONS = 30
# The ground is found by RANSAC: PLANES candidates, scored by VOTERS points, each within GROUND voxels of it.
PLANES, VOTERS, GROUND = 64, 400, 0.15

# A pose's standard deviations: of a turn in radians, and of a shift as shares of the scene's depth and of the shift.
TURN_SIGMA, SHIFT_SIGMA, STEP_SIGMA = 0.003, 0.001, 0.03
GUESS_FACTOR = 30  # a step that is only a guess has this many times those
CAUCHY_WIDTHS = (8, 4, 2, 1.5, 1.5)  # of the loss in each iteration
CORNERS, FEWEST_TRACKS = 150, 20
TRACK_NOISE = 0.25  # pixels
DEPTH_NOISE = 0.004  # a measurement's relative error
NORMAL_SPAN = 2  # a surface's normal is taken from the pixels this far to each side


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


class CornerTracks(NamedTuple):
    points: np.ndarray  # N×3, in the old frame
    errors: np.ndarray  # of their depths, relative
    seen: np.ndarray  # N×2 (x/z, y/z), in the new frame
    noise: float  # of `seen`

    def residuals(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """M reprojection errors in standard deviations, and their 6×M Jacobian by a further turn and shift."""
        shift, at = step[:3, 3], apply(step, self.points)
        inverse = 1 / np.maximum(at[:, 2], 1e-3 * self.points[:, 2])
        (x, y), zeros = at[:, :2].T * inverse, np.zeros(len(at))
        # A corner whose depth is uncertain says less, the more parallax it has.
        sigma = self.noise + self.errors * inverse * np.hypot(shift[0] - x * shift[2], shift[1] - y * shift[2])
        across = (-x * y, 1 + x * x, -y, inverse, zeros, -x * inverse)
        down = (-1 - y * y, x * y, x, zeros, inverse, -y * inverse)
        return (((x, y) - self.seen.T) / sigma).ravel(), np.hstack((across / sigma, down / sigma))

    def prefer(self, step: np.ndarray, other: np.ndarray) -> bool:
        """Whether `step` fits most tracks, and clearly better than `other` does."""
        ours, theirs = (float(np.median(np.hypot(*self.residuals(each)[0].reshape(2, -1)))) for each in (step, other))
        return ours < 3 and ours < 0.7 * theirs and theirs > 0.4


class PlaneMatches(NamedTuple):
    """Points of the new frame, each with the plane of the old frame that it should lie on: normal · point = weight."""

    points: np.ndarray  # 3×N
    normals: np.ndarray  # 3×N
    weights: np.ndarray  # 1 over the relative error

    def residuals(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """N distances in standard deviations, and their 6×N Jacobian by a further turn and shift."""
        normals = step[:3, :3] @ self.normals
        residuals = (normals * (self.points - step[:3, 3:])).sum(0) - self.weights
        return residuals, np.vstack((_cross(normals, self.points), -normals))


def refined(
    given: np.ndarray, terms: Sequence[CornerTracks | PlaneMatches], depth: float, is_guess: bool
) -> np.ndarray:
    """Gauss-Newton under a Cauchy loss, with a `given` new_from_old as its prior. `depth` is the scene's median."""
    sigma = np.repeat((TURN_SIGMA, SHIFT_SIGMA * depth + STEP_SIGMA * np.linalg.norm(given[:3, 3])), 3)
    sigma *= GUESS_FACTOR if is_guess else 1
    change, correction, step = np.zeros(6), np.eye(4), given  # the change is in units of sigma
    for width in CAUCHY_WIDTHS:
        parts = [term.residuals(step) for term in terms]
        residuals, jacobian = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
        jacobian = jacobian * sigma[:, None]
        weighted = jacobian / (1 + (residuals / width) ** 2)
        change -= np.linalg.solve(weighted @ jacobian.T + np.eye(6), weighted @ residuals + change)
        turn, shift = (change * sigma).reshape(2, 3)
        correction[:3, :3], correction[:3, 3] = cv2.Rodrigues(turn)[0], shift
        step = correction @ given
    return step


def track_corners(
    step: np.ndarray, old: np.ndarray, new: np.ndarray, depth: np.ndarray, error: np.ndarray, camera: Calibration
) -> CornerTracks | None:
    """Corners of `old`, sought in `new` where `step` takes them. None if too few are found.

    Both are 8-bit RGB images by `camera`. `depth` and its relative `error` are those of `old`.
    """
    old, new = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (old, new))
    rows, columns = _corners(old)
    corners = np.column_stack((columns, rows)).astype(np.float32)
    points = np.column_stack((rays_through(columns, rows, camera), np.ones(len(rows)))) * depth[rows, columns, None]
    expected = image_coordinates(apply(step, points), camera)[0].astype(np.float32)
    in_view = np.flatnonzero(((expected >= 0) & (expected < old.shape[::-1])).all(1))
    if len(in_view) < FEWEST_TRACKS:
        return None
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        old, new, corners[in_view], expected[in_view], None, None, (11, 11), 3, stop, cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    seen = rays_through(found[:, 0], found[:, 1], camera)
    is_found = (status[:, 0] > 0) & np.isfinite(seen).all(1)
    if len(kept := in_view[is_found]) < FEWEST_TRACKS:
        return None
    return CornerTracks(points[kept], error[rows, columns][kept], seen[is_found], TRACK_NOISE / camera.intrinsics[0, 0])


def match_planes(
    step: np.ndarray, points: np.ndarray, depth: np.ndarray, error: np.ndarray, rays: np.ndarray, camera: Calibration
) -> PlaneMatches:
    """The N×3 `points` are the new frame's. `depth`, its relative `error` and the 3×h×w `rays` are the old one's."""
    height, width = depth.shape
    inside, pixels, _ = land((points - step[:3, 3]) @ step[:3, :3], camera)
    columns = (pixels[:, 0] + NORMAL_SPAN * np.array([[0, -1, 1, 0, 0]]).T).clip(0, width - 1)
    rows = (pixels[:, 1] + NORMAL_SPAN * np.array([[0, 0, 0, -1, 1]]).T).clip(0, height - 1)
    z = depth[rows, columns].astype(np.float64)
    centre, left, right, up, down = (rays[:, rows, columns] * z).swapaxes(0, 1)
    # Inverse depth is linear on a plane. Where it is not, the match counts for less.
    curvature = abs(z[0] / z[1::2] + z[0] / z[2::2] - 2).sum(0)
    normals, weights = _cross(right - left, down - up), 1 / (DEPTH_NOISE + error[rows[0], columns[0]] + curvature)
    with np.errstate(divide="ignore", invalid="ignore"):
        normals *= weights / (normals * centre).sum(0)
    is_known = np.isfinite(normals).all(0)
    return PlaneMatches(points[inside[is_known]].T, normals[:, is_known], weights[is_known])


def _corners(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the strongest corner in each of about `CORNERS` squares."""
    side = max(4, int((image.size / CORNERS) ** 0.5))
    down, across = (length // side for length in image.shape)
    strength = cv2.cornerMinEigenVal(image, 3)[: down * side, : across * side]
    squares = strength.reshape(down, side, across, side).swapaxes(1, 2).reshape(down, across, side * side)
    rows, columns = np.nonzero(squares.max(2, initial=0) > 2e-4)
    y, x = np.divmod(squares.argmax(2)[rows, columns], side)
    return rows * side + y, columns * side + x


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of 3×N; several times quicker than `np.cross`."""
    return np.array((a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]))
