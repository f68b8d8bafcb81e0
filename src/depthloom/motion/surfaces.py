"""What new measurements say of a step: they should lie on the last estimate's surfaces."""

from typing import NamedTuple

import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land

# A surface's slope is taken between the pixels this far to each side.
SPAN = 2
# A measurement's own relative error.
NOISE = 0.004


class Contacts(NamedTuple):
    """Points of the new frame, each with the plane of the old frame that it should lie on."""

    points: np.ndarray  # 3×N
    normals: np.ndarray  # 3×N: a point on the plane, times this, gives its level
    levels: np.ndarray  # 1 over the relative error

    def misfits(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        normals = step[:3, :3] @ self.normals
        misfits = (normals * (self.points - step[:3, 3:])).sum(0) - self.levels
        return misfits, np.vstack((_cross(normals, self.points), -normals))


def touching(
    step: np.ndarray, points: np.ndarray, depth: np.ndarray, error: np.ndarray, rays: np.ndarray, camera: Calibration
) -> Contacts:
    """The N×3 `points` are the new frame's. `depth`, its relative `error` and the 3×h×w `rays` are the old one's."""
    height, width = depth.shape
    inside, pixels, _ = land((points - step[:3, 3]) @ step[:3, :3], camera)
    columns, rows = pixels.T
    columns, rows = columns + SPAN * np.array([[0, -1, 1, 0, 0]]).T, rows + SPAN * np.array([[0, 0, 0, -1, 1]]).T
    columns, rows = columns.clip(0, width - 1), rows.clip(0, height - 1)
    z = depth[rows, columns].astype(np.float64)
    centre, left, right, up, down = (rays[:, rows, columns] * z).swapaxes(0, 1)
    # Inverse depth is linear on a plane. Where it is not, the surface says less.
    bend = abs(z[0] / z[1::2] + z[0] / z[2::2] - 2).sum(0)
    normals, levels = _cross(right - left, down - up), 1 / (NOISE + error[rows[0], columns[0]] + bend)
    with np.errstate(divide="ignore", invalid="ignore"):
        normals *= levels / (normals * centre).sum(0)
    is_known = np.isfinite(normals).all(0)
    return Contacts(points[inside[is_known]].T, normals[:, is_known], levels[is_known])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of 3×N; several times quicker than `np.cross`."""
    return np.array((a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]))
