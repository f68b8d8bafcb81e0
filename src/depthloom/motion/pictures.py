"""What the pictures say of a step: corners that are tracked from one to the next."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import image_coordinates

CORNERS = 150
FEWEST_TRACKS = 20
# How well a corner is found again, in pixels.
PRECISION = 0.25


class Tracks(NamedTuple):
    points: np.ndarray  # N×3, in the old frame
    errors: np.ndarray  # of their depths, relative
    seen: np.ndarray  # N×2 rays, in the new frame
    precision: float  # of a ray

    def misfits(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = step[:3, 3]
        at = self.points @ step[:3, :3].T + shift
        nearness = 1 / np.maximum(at[:, 2], 1e-3 * self.points[:, 2])
        (x, y), none = at[:, :2].T * nearness, np.zeros(len(at))
        # A corner whose depth is in doubt says less, the more parallax it has.
        spread = self.precision + self.errors * nearness * np.hypot(shift[0] - x * shift[2], shift[1] - y * shift[2])
        across = (-x * y, 1 + x * x, -y, nearness, none, -x * nearness)
        down = (-1 - y * y, x * y, x, none, nearness, -y * nearness)
        return (((x, y) - self.seen.T) / spread).ravel(), np.hstack((across / spread, down / spread))

    def prefer(self, step: np.ndarray, other: np.ndarray) -> bool:
        """Whether most bear `step` out, and it fits them clearly better."""
        ours, theirs = (float(np.median(np.hypot(*self.misfits(each)[0].reshape(2, -1)))) for each in (step, other))
        return ours < 3 and ours < 0.7 * theirs and theirs > 0.4


def tracked(
    new_from_old: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    depth: np.ndarray,
    error: np.ndarray,
    camera: Calibration,
) -> Tracks | None:
    """Corners, sought where `new_from_old` takes them. None if too few are found.

    `old` and `new` are 8-bit grey pictures by `camera`. `depth` and its relative `error` are those of `old`.
    """
    corners = _corners(old)
    columns, rows = corners.astype(np.intp).T
    rays = _rays(corners, camera)
    points = np.column_stack((rays, np.ones(len(rays)))) * depth[rows, columns, None]
    expected = image_coordinates(points, replace(camera, camera_from_lidar=new_from_old))[0].astype(np.float32)
    in_view = ((expected >= 0) & (expected < old.shape[::-1])).all(1)
    if in_view.sum() < FEWEST_TRACKS:
        return None
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        old, new, corners[in_view], expected[in_view], None, None, (11, 11), 3, stop, cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    seen = _rays(found, camera)
    kept = (status[:, 0] > 0) & np.isfinite(seen).all(1)
    if kept.sum() < FEWEST_TRACKS:
        return None
    points, errors = points[in_view][kept], error[rows, columns][in_view][kept]
    return Tracks(points, errors, seen[kept], PRECISION / camera.intrinsics[0, 0])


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
