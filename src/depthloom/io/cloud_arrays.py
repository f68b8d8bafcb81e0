"""Point clouds in NPY, NPZ, MAT and HDF5, which may as well hold depth maps."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.errors import MAX_PIXELS, InputError
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import Shape, list_arrays, load_array, main_arrays, named_key, several_arrays
from depthloom.io.point_fields import check_count, scan_of_fields, scan_of_records, scan_of_table

_NAMES = ("points", "xyz", "pts", "cloud", "pointcloud", "point_cloud", "scan", "lidar", "vertices")
_MANY = 4096  # no depth map this long is under 8 pixels wide


def holds_array_cloud(path: Path, calibrated: bool, key: str | None) -> bool:
    shapes = list_arrays(path)
    names = _candidates(path, shapes, key)
    if len(names) != 1:
        is_expected = calibrated or _axes(names) is not None
        return bool(names) and all(_is_table(_lengths(shapes[name]), is_expected) for name in names)
    name, shape = names[0], shapes[names[0]]
    if _is_grid(_lengths(shape)):
        return math.prod(_lengths(shape)[:2]) <= MAX_PIXELS and _is_organised(load_array(path, name))
    if len(shape) == 3 and shape[0] == 1:  # a batch of one
        shape = shape[1:]
    return name != "depth" and _is_table(shape, calibrated or _is_cloud_name(name))


def read_array_cloud(path: Path, key: str | None) -> Scan:
    shapes = list_arrays(path)
    names = _candidates(path, shapes, key)
    for name in names:
        check_count(max(*shapes[name], math.prod(shapes[name]) // 7, 0), path)
    if axes := _axes(names):
        stored = np.column_stack([load_array(path, name).ravel() for name in axes])
    elif len(names) == 1:
        stored = load_array(path, names[0])
    else:
        raise several_arrays(path, shapes, "points")
    if stored.dtype.names:
        return scan_of_records(stored, path)
    scan = scan_of_table(_as_table(stored, path))
    beside = [name for name in shapes if name not in names and math.prod(shapes[name]) == len(scan)]
    named = scan_of_fields(scan.points, beside, partial(load_array, path))
    return named if named.intensity is not None else replace(named, intensity=scan.intensity)


def _as_table(stored: np.ndarray, path: Path) -> np.ndarray:
    table = stored if stored.ndim == 2 else stored.squeeze()
    if stored.dtype.kind in "iuf" and table.ndim == 2:
        if 3 <= table.shape[1] <= 7:
            return table
        if _is_table(table.shape, True):
            return table.T
    if _is_grid(table.shape) and _is_organised(table):
        return table.reshape(-1, table.shape[2])
    raise InputError(f"{path} holds {stored.dtype} of shape {stored.shape}; save a cloud as N×3 numbers.")


def _candidates(path: Path, shapes: dict[str, Shape], key: str | None) -> list[str]:
    """The arrays that may be meant. Among tables of points, colours and normals, the name decides."""
    if key is not None and path.suffix.lower() != ".npy":
        return [named_key(path, shapes, key)]
    names = main_arrays(shapes)
    if all(_is_table(_lengths(shapes[name]), True) for name in names):
        named = [name for name in shapes if _is_cloud_name(name)]
        axes = _axes([name for name in shapes if name.lower() in ("x", "y", "z") and len(_lengths(shapes[name])) == 1])
        return named or axes or names
    return names


def _axes(names: list[str]) -> list[str] | None:
    return sorted(names, key=str.lower) if sorted(map(str.lower, names)) == ["x", "y", "z"] else None


def _is_cloud_name(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _NAMES


def _lengths(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _is_table(shape: Shape, is_expected: bool) -> bool:
    """Records, N×3 to N×7, or a long 3×N to 7×N."""
    if len(shape) != 2:
        return len(shape) < 2 and is_expected
    if 3 <= shape[1] <= 7:
        return is_expected or shape[0] > _MANY
    return 3 <= shape[0] <= 7 and shape[1] > (256 if is_expected else _MANY)


def _is_grid(shape: Shape) -> bool:
    return len(shape) == 3 and shape[2] in (3, 4)


def _is_organised(stored: np.ndarray) -> bool:
    """H×W×3 points, unlike a photograph, go below 0; unlike normals, vary in length; unlike depth, differ by axis."""
    if stored.dtype.kind != "f":
        return False
    points = stored.squeeze()[..., :3].reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].astype(np.float64)
    if not (points[:, :2] < 0).any() or np.array_equal(points[:, 0], points[:, 1]):
        return False
    return not np.allclose(np.linalg.norm(points.clip(-9, 9), axis=1), 1, atol=0.02)
