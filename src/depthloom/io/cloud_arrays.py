"""Point clouds in NPY, NPZ, MAT and HDF5, which may as well hold depth maps."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.errors import MAX_PIXELS, InputError
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import Shape, candidates, list_arrays, load_array, squeezed, the_one
from depthloom.io.point_fields import check_count, scan_of_fields, scan_of_records, scan_of_table

_NAMES = ("points", "xyz", "pts", "cloud", "pointcloud", "point_cloud", "scan", "lidar", "vertices")
_MANY_ROWS = 4096  # no depth map this long is under 8 pixels wide


def holds_array_cloud(path: Path, calibrated: bool, key: str | None) -> bool:
    shapes = list_arrays(path)
    names, are_axes = _cloud_candidates(shapes, key)
    if len(names) == 1 and (lengths := squeezed(shapes[names[0]]))[2:] in ((3,), (4,)):
        return math.prod(lengths[:2]) <= MAX_PIXELS and _is_organised(load_array(path, names[0]))
    tables = (name != "depth" and _is_table(shapes[name], calibrated or _is_cloud_name(name)) for name in names)
    return are_axes or (bool(names) and all(tables))


def read_array_cloud(path: Path, key: str | None) -> Scan:
    shapes = list_arrays(path)
    names, are_axes = _cloud_candidates(shapes, key)
    for name in names:
        check_count(max(*shapes[name], math.prod(shapes[name]) // 7, 0), path)
    if are_axes:
        stored = np.column_stack([load_array(path, name).ravel() for name in names])
    else:
        stored = load_array(path, the_one(path, shapes, names, key, "points"))
    if stored.dtype.names:
        return scan_of_records(stored, path)
    table = stored if stored.ndim == 2 else stored.squeeze()
    if table.shape[2:] in ((3,), (4,)) and _is_organised(table):
        table = table.reshape(-1, table.shape[2])
    if table.dtype.kind not in "iuf" or table.ndim != 2 or not _is_table(table.shape, True):
        raise InputError(f"{path} holds {stored.dtype} of shape {stored.shape}; save a cloud as N×3 numbers.")
    scan = scan_of_table(table if table.shape[1] <= 7 else table.T)
    beside = [name for name in shapes if name not in names and math.prod(shapes[name]) == len(scan)]
    named = scan_of_fields(scan.points, beside, partial(load_array, path))
    return named if named.intensity is not None else replace(named, intensity=scan.intensity)


def _cloud_candidates(shapes: dict[str, Shape], key: str | None) -> tuple[list[str], bool]:
    """The arrays that may be meant, and whether they are x, y and z. Among points and colours, the name decides."""
    names = candidates(shapes, key)
    if key is not None or not all(_is_table(squeezed(shapes[name]), True) for name in names):
        return names, False
    named = [name for name in shapes if _is_cloud_name(name)]
    axes = [name for axis in "xyz" for name in shapes if name.lower() == axis and len(squeezed(shapes[name])) == 1]
    return (axes, True) if len(axes) == 3 and not named else (named or names, False)


def _is_cloud_name(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _NAMES


def _is_table(shape: Shape, is_expected: bool) -> bool:
    """Records, N×3 to N×7, or a long 3×N to 7×N; perhaps in a batch of one."""
    shape = shape[1:] if len(shape) == 3 and shape[0] == 1 else shape
    if len(shape) != 2:
        return len(shape) < 2 and is_expected
    if 3 <= shape[1] <= 7:
        return is_expected or shape[0] > _MANY_ROWS
    return 3 <= shape[0] <= 7 and shape[1] > (256 if is_expected else _MANY_ROWS)


def _is_organised(stored: np.ndarray) -> bool:
    """H×W×3 points, unlike a photograph, go below 0; unlike normals, vary in length; unlike depth, differ by axis."""
    if stored.dtype.kind != "f":
        return False
    points = stored.squeeze()[..., :3].reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].astype(np.float64)
    if not (points[:, :2] < 0).any() or np.array_equal(points[:, 0], points[:, 1]):
        return False
    return not np.allclose(np.linalg.norm(points.clip(-9, 9), axis=1), 1, atol=0.02)
