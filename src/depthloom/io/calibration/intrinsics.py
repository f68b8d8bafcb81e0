"""A camera's intrinsics, from a matrix, a list of four, or a key for each number."""

from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.io.calibration.entry import Entry, agreed, numbers


def read_projection(entry: Entry) -> tuple[np.ndarray | None, bool]:
    """The 3×4 matrix K·[I | t], and whether the file is Open3D's, which lists matrices column by column."""
    readings, is_open3d = [], False
    for key, value in entry.take("intrinsics"):
        matrix = _matrix(key, value)
        if key == "intrinsic_matrix" and not matrix[:2, 2].any():
            matrix[:, :3], is_open3d = matrix[:, :3].T.copy(), True
        readings.append((key, matrix))
    if (named := _named(entry, readings[0][1] if readings else None)) is not None:
        readings.append(("fx, fy, cx, cy", named))
    if (projection := agreed(readings)) is None:
        return None, False
    focal = projection.diagonal()[:2].min()
    if 0 < focal < projection[:2, 2].min() / 20:
        raise InputError(f"a focal length of {focal:g} is not in pixels, or has a thousands separator; mend it.")
    return projection, is_open3d


def _matrix(key: str, value: Any) -> np.ndarray:
    found = numbers(key, value, 4, 9, 12, 16)
    if len(found) == 4:
        fx, fy, cx, cy = found
        if not (found > 1).all() or not 0.8 < fx / fy < 1.25:
            raise InputError(f"{found.tolist()} does not look like fx, fy, cx, cy; name each number, or give a 3×3.")
        return np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]])
    if len(found) == 9:
        return np.pad(found.reshape(3, 3), ((0, 0), (0, 1)))
    matrix = found.reshape(-1, 4)
    if np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=0.02):
        raise InputError("it holds a pose where a camera matrix should be; give the intrinsics, in pixels.")
    if matrix[3:, :3].any():
        raise InputError(f"the last row of {key} must be 0 0 0 1; if the translation is there, transpose the matrix.")
    return matrix[:3]


def _named(entry: Entry, matrix: np.ndarray | None) -> np.ndarray | None:
    """Beside a `matrix`, the numbers need not be complete."""
    places = {"fx": (0, 0), "fy": (1, 1), "cx": (0, 2), "cy": (1, 2), "skew": (0, 1)}
    readings = {role: [(key, numbers(key, value, 1)) for key, value in entry.take(role)] for role in places}
    focal_lengths = entry.take("focal_length")
    # Beside other focal lengths, this is the lens's in millimetres.
    for key, value in focal_lengths if matrix is None and not readings["fx"] else ():
        found = numbers(key, value, 1, 2)
        readings["fx"].append((key, found[:1]))
        readings["fy"].append((key, found[-1:]))
    for key, value in entry.take("principal_point"):
        for role, number in zip(("cx", "cy"), numbers(key, value, 2), strict=True):
            readings[role].append((key, np.array([number])))
    if not any(readings.values()):
        return None
    named = np.eye(3, 4) if matrix is None else matrix.copy()
    for role, place in places.items():
        if (number := agreed(readings[role])) is not None:
            named[place] = number[0]
        elif matrix is None and role != "skew":
            raise InputError(f"{role} is missing; give fx, fy, cx and cy.")
    if entry.spells("fl_x") and matrix is None:  # COLMAP, nerfstudio and instant-ngp centre the first pixel at 0.5
        named[:2, 2] -= 0.5
    return named
