"""Estimates the camera's motion between frames (a "step": 4×4 new_from_old) from poses, scans, images or depth."""

from collections.abc import Sequence
from typing import NamedTuple
from warnings import warn

import cv2
import numpy as np

from depthloom.geometry.maps import is_implausibly_far
from depthloom.geometry.poses import apply, rotation_angle
from depthloom.geometry.projection import image_coordinates, land, rays_through
from depthloom.inference.stream.frame import StreamFrame

# A step is a jump if it turns by this many radians, or shifts by this share of the median depth.
JUMP_TURN, JUMP_SHIFT = np.radians(45), 0.5
# A hand-held camera turns about a radius of 10 mm to 10 m, so a radius under 10 means poses in metres, not millimetres.
PIVOT = 10
FITTED_POINTS, TESTED_POINTS = 500, 1000  # how many measurements a step is fitted to, and tested on
LEAST_MISFIT = 0.002  # added to relative errors before the logarithm, so that tiny errors all count alike
FEW_POINTS = 20  # with only this many measurements in view, the result of `_gains` is halved
# Thresholds on how far a fitted step beats a pose's (`_gains`). True poses give about 0, late car poses up to 0.4.
POSE_IS_OFF, POSE_IS_WRONG = 0.1, 0.6

# A pose's standard deviations: rotation in radians; translation as a share of scene depth plus a share of its length.
TURN_SIGMA, SHIFT_SIGMA, STEP_SIGMA = 0.003, 0.001, 0.03
GUESS_FACTOR = 30  # multiplies those standard deviations for a step that is only a guess
CAUCHY_WIDTHS = (8, 4, 2, 1.5, 1.5)  # the Cauchy loss's scale in each iteration of `refined`
CORNERS, FEWEST_TRACKS = 150, 20
TRACK_NOISE = 0.25  # pixels
DEPTH_NOISE = 0.004  # a measurement's relative error
NORMAL_SPAN = 2  # a surface's normal is taken from the pixels this far to each side


def given_step(old: StreamFrame, new: StreamFrame) -> np.ndarray | None:
    """The step from the two frames' poses, or else from LiDAR scan registration. None if there is neither."""
    if new.viewpoint.world_from_camera is not None and old.viewpoint.world_from_camera is not None:
        step = np.linalg.solve(new.viewpoint.world_from_camera, old.viewpoint.world_from_camera)
    elif new.scan_map is not None and new.scan_map.step is not None and new.viewpoint.calibration is not None:
        camera_from_lidar = new.viewpoint.calibration.camera_from_points
        step = camera_from_lidar @ np.linalg.inv(camera_from_lidar @ new.scan_map.step)
    else:
        return None
    if 1e-3 < np.linalg.norm(step[:3, 3]) < PIVOT * rotation_angle(step) and is_implausibly_far(_sample(old)):
        warn("the depth seems to be in millimetres and the poses in metres; history needs one unit.", stacklevel=1)
    return step


def is_jump(step: np.ndarray, old: StreamFrame) -> bool:
    return bool(rotation_angle(step) > JUMP_TURN or np.linalg.norm(step[:3, 3]) > JUMP_SHIFT * np.median(_sample(old)))


def best_step(old: StreamFrame, new: StreamFrame, given: np.ndarray | None) -> np.ndarray | None:
    """The `given` step refined by corner tracks and depth. If `given` is None, the tracks alone may yield a step."""
    if given is not None and new.scan_map is not None:  # scans give only a rough step
        planes, tracks = match_planes(old, new, given), track_corners(old, new, given)
        terms = (planes,) if tracks is None else (planes, tracks)
        return refined(given, terms, float(np.median(new.grid.on_cells(old.state.depth)[::7, ::7])), is_guess=True)
    if given is not None and not len(old.points):  # pose errors build up only in points carried across frames
        return given
    start = np.eye(4) if given is None else given
    if (tracks := track_corners(old, new, start)) is None:
        return given
    step = refined(start, [tracks], float(np.median(tracks.points[:, 2])), is_guess=given is None)
    # Require the depth to favour the new step too, since the image may be delayed or miscalibrated.
    return step if tracks.prefer(step, start) and _gains(old, new, start, step)[0] > 0 else given


def checked_step(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> np.ndarray | None:
    """The poses' `step`, or a step fitted to the depth if that is slightly better. None while the poses are wrong.

    Poses count as wrong once the fitted step, or no motion, explains the depth far better. They stay wrong until the
    running mean of that gain (`pose_doubt`) has fallen, since a wrong pose can fit one frame by chance.
    """
    fitted = refined(step, [match_planes(old, new, step)], float(np.median(_sample(old))), is_guess=True)
    gains = _gains(old, new, step, fitted, np.eye(4))
    new.pose_doubt = max(*gains, (old.pose_doubt + max(gains)) / 2)
    new.has_wrong_pose = new.pose_doubt > (POSE_IS_OFF if old.has_wrong_pose else POSE_IS_WRONG)
    if new.has_wrong_pose:
        return None
    was_tracked = len(old.points) and old.colours is not None and new.colours is not None
    return fitted if gains[0] > POSE_IS_OFF and not was_tracked else step


def _gains(old: StreamFrame, new: StreamFrame, step: np.ndarray, *others: np.ndarray) -> list[float]:
    """For each of `others`, the mean log of (depth error under `step` / depth error under that other step)."""
    assert new.grid.camera is not None
    points, misfits = new.lifted(TESTED_POINTS)[:, :3], np.full((1 + len(others), TESTED_POINTS), np.nan)
    for misfit, each in zip(misfits, (step, *others), strict=True):
        inside, pixels, z = land(apply(np.linalg.inv(each), points), new.grid.camera)
        misfit[inside] = np.log(abs(np.log(z / old.state.depth[pixels[:, 1], pixels[:, 0]])) + LEAST_MISFIT)
    return [np.nansum(gain) / (np.isfinite(gain).sum() + FEW_POINTS) for gain in misfits[0] - misfits[1:]]


def _sample(frame: StreamFrame) -> np.ndarray:
    return frame.state.depth[::7, ::7]


class CornerTracks(NamedTuple):
    points: np.ndarray  # N×3, in the old frame
    errors: np.ndarray  # the relative errors of the points' depths
    seen: np.ndarray  # N×2 (x/z, y/z), in the new frame
    noise: float  # the standard deviation of `seen`

    def residuals(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """M reprojection errors in standard deviations, and their 6×M Jacobian by rotation and translation."""
        shift, at = step[:3, 3], apply(step, self.points)
        inverse = 1 / np.maximum(at[:, 2], 1e-3 * self.points[:, 2])
        (x, y), zeros = at[:, :2].T * inverse, np.zeros(len(at))
        # Depth error becomes reprojection error in proportion to the parallax, so widen sigma by that much.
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
    weights: np.ndarray  # 1 / each match's relative depth error

    def residuals(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """N point-to-plane distances in standard deviations, and their 6×N Jacobian by rotation and translation."""
        normals = step[:3, :3] @ self.normals
        residuals = (normals * (self.points - step[:3, 3:])).sum(0) - self.weights
        return residuals, np.vstack((_cross(normals, self.points), -normals))


def refined(
    given: np.ndarray, terms: Sequence[CornerTracks | PlaneMatches], depth: float, is_guess: bool
) -> np.ndarray:
    """Refine a step by Gauss-Newton under a Cauchy loss, with `given` as its prior. `depth` is the median depth."""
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


def track_corners(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> CornerTracks | None:
    """Track the old image's corners into the new one, starting where `step` predicts. None if too few are found."""
    if old.colours is None or new.colours is None or new.grid.camera is None:
        return None
    camera, depth, error = new.grid.cell_camera, new.grid.on_cells(old.state.depth), new.grid.on_cells(old.state.error)
    before, after = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (old.colours, new.colours))
    rows, columns = _corners(before)
    corners = np.column_stack((columns, rows)).astype(np.float32)
    points = np.column_stack((rays_through(columns, rows, camera), np.ones(len(rows)))) * depth[rows, columns, None]
    expected = image_coordinates(apply(step, points), camera)[0].astype(np.float32)
    in_view = np.flatnonzero(((expected >= 0) & (expected < before.shape[::-1])).all(1))
    if len(in_view) < FEWEST_TRACKS:
        return None
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, corners[in_view], expected[in_view], None, None, (11, 11), 3, stop, cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    seen = rays_through(found[:, 0], found[:, 1], camera)
    is_found = (status[:, 0] > 0) & np.isfinite(seen).all(1)
    if len(kept := in_view[is_found]) < FEWEST_TRACKS:
        return None
    return CornerTracks(points[kept], error[rows, columns][kept], seen[is_found], TRACK_NOISE / camera.intrinsics[0, 0])


def match_planes(old: StreamFrame, new: StreamFrame, step: np.ndarray) -> PlaneMatches:
    """Pair new measurements with the local planes of the old depth onto which `step` projects them."""
    camera, depth, error = new.grid.cell_camera, new.grid.on_cells(old.state.depth), new.grid.on_cells(old.state.error)
    points, (height, width) = new.lifted(FITTED_POINTS)[:, :3], depth.shape
    inside, pixels, _ = land((points - step[:3, 3]) @ step[:3, :3], camera)
    columns = (pixels[:, 0] + NORMAL_SPAN * np.array([[0, -1, 1, 0, 0]]).T).clip(0, width - 1)
    rows = (pixels[:, 1] + NORMAL_SPAN * np.array([[0, 0, 0, -1, 1]]).T).clip(0, height - 1)
    z = depth[rows, columns].astype(np.float64)
    centre, left, right, up, down = (new.grid.rays[:, rows, columns] * z).swapaxes(0, 1)
    # Inverse depth is linear across a plane, so its second differences measure curvature. Curved matches weigh less.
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
    """The cross products of two 3×N arrays' columns; several times quicker than `np.cross`."""
    return np.array((a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]))
