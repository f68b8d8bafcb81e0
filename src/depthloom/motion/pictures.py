"""Refining a step of the camera by corners that are tracked from one picture to the next."""

from dataclasses import replace

import cv2
import numpy as np

from depthloom.camera.calibration import Calibration
from depthloom.camera.projection import image_coordinates

CORNERS = 150
FEWEST_TRACKS = 20
# How well a corner is found again, in pixels.
PRECISION = 0.25
# A turn is in doubt by this many radians, and a shift by this share of the scene's depth and this share of itself.
TURN_DOUBT, SHIFT_DOUBT, STEP_DOUBT = 0.003, 0.001, 0.03
# A step that is no more than a guess is in doubt by this many times as much.
GUESSED = 30
ROUNDS = (8, 4, 2, 1.5, 1.5)


def refined(
    new_from_old: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    depth: np.ndarray,
    error: np.ndarray,
    camera: Calibration,
    is_guess: bool,
) -> np.ndarray:
    """`new_from_old`, or a step near it that most corners bear out and that fits them clearly better.

    `old` and `new` are 8-bit grey pictures by `camera`. `depth` and its relative `error` are those of `old`.
    """
    corners = _corners(old)
    columns, rows = corners.astype(np.intp).T
    rays = _rays(corners, camera)
    points = np.column_stack((rays, np.ones(len(rays)))) * depth[rows, columns, None]
    expected = image_coordinates(points, replace(camera, camera_from_lidar=new_from_old))[0].astype(np.float32)
    in_view = ((expected >= 0) & (expected < old.shape[::-1])).all(1)
    if in_view.sum() < FEWEST_TRACKS:
        return new_from_old
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        old, new, corners[in_view], expected[in_view], None, None, (11, 11), 3, stop, cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    seen = _rays(found, camera)
    tracked = (status[:, 0] > 0) & np.isfinite(seen).all(1)
    if tracked.sum() < FEWEST_TRACKS:
        return new_from_old
    points, errors = points[in_view][tracked], error[rows, columns][in_view][tracked]
    return _fitted(new_from_old, points, errors, seen[tracked], PRECISION / camera.intrinsics[0, 0], is_guess)


def _corners(picture: np.ndarray) -> np.ndarray:
    """The strongest in each of some `CORNERS` squares."""
    side = max(4, int((picture.size / CORNERS) ** 0.5))
    down, across = (length // side for length in picture.shape)
    strength = cv2.cornerMinEigenVal(picture, 3)[: down * side, : across * side]
    squares = strength.reshape(down, side, across, side).swapaxes(1, 2).reshape(down, across, side * side)
    rows, columns = np.nonzero(squares.max(2, initial=0) > 2e-4)
    y, x = np.divmod(squares.argmax(2)[rows, columns], side)
    return np.column_stack((columns * side + x, rows * side + y)).astype(np.float32)


def _rays(pixels: np.ndarray, camera: Calibration) -> np.ndarray:
    inverse = np.linalg.inv(camera.intrinsics)
    return camera.lens.undistort(pixels @ inverse[:2, :2].T + inverse[:2, 2])


def _fitted(
    given: np.ndarray, points: np.ndarray, errors: np.ndarray, seen: np.ndarray, precision: float, is_guess: bool
) -> np.ndarray:
    """Gauss-Newton under Cauchy's loss, which narrows from round to round."""
    unit = float(np.median(points[:, 2]))
    moved, shift = (points @ given[:3, :3].T + given[:3, 3]) / unit, given[:3, 3] / unit
    doubt = np.repeat((TURN_DOUBT, SHIFT_DOUBT + STEP_DOUBT * np.linalg.norm(shift)), 3) * (GUESSED if is_guess else 1)
    change, misfits = np.zeros(6), []
    for width in (*ROUNDS, 0):
        turn = cv2.Rodrigues(change[:3])[0]
        at = moved @ turn.T + change[3:]
        nearness = 1 / at[:, 2].clip(1e-3)
        (x, y), none, whole = at[:, :2].T * nearness, np.zeros(len(at)), shift + change[3:]
        # A corner whose depth is in doubt says less, the more parallax it has.
        spread = precision + errors * nearness * np.hypot(whole[0] - x * whole[2], whole[1] - y * whole[2])
        residuals = (seen.T - (x, y)) / spread
        misfits.append(np.hypot(*residuals))
        if width:
            across = (-x * y, 1 + x * x, -y, nearness, none, -x * nearness)
            down = (-1 - y * y, x * y, x, none, nearness, -y * nearness)
            slopes = np.hstack((across / spread, down / spread))
            weighted = slopes / np.tile(1 + (misfits[-1] / width) ** 2, 2)
            normal = weighted @ slopes.T + np.diag(doubt**-2)
            change += np.linalg.solve(normal, weighted @ residuals.ravel() - change / doubt**2)
    before, after = np.median(misfits[0]), np.median(misfits[-1])
    if not (after < 3 and after < 0.7 * before and before > 0.4):
        return given
    return np.vstack((np.column_stack((turn, unit * change[3:])), (0, 0, 0, 1))) @ given
