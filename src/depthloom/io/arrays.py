"""Containers of named arrays: NPY, NPZ, MAT and HDF5. Shapes are checked before values load; nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from depthloom.errors import InputError, check_size, require

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")

Shape = tuple[int, ...]


class SeveralArraysError(InputError):
    """A container does not show which of its arrays is meant."""


def read_array(path: Path, key: str | None) -> np.ndarray:
    """Read the map that `key` names, or the only one."""
    return load_array(path, choose_key(path, list_arrays(path), None if path.suffix.lower() == ".npy" else key))


def list_arrays(path: Path) -> dict[str, Shape]:
    """Names and shapes. An NPY's one array is named ''."""
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        if suffix == ".npy":
            return {"": _header_shape(stream)}
        if suffix == ".npz":
            with zipfile.ZipFile(stream) as archive:
                return {name.removesuffix(".npy"): _header_shape(archive.open(name)) for name in archive.namelist()}
        if _is_old_mat(path):
            from scipy.io import whosmat

            return {name: shape for name, shape, _ in whosmat(stream)}
    h5py = require("h5py", "sensors")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape or () for name in names if isinstance(file[name], h5py.Dataset)}
    return {name: shape[::-1] if suffix == ".mat" else shape for name, shape in shapes.items()}


def load_array(path: Path, name: str) -> np.ndarray:
    """Load one of `list_arrays`, whose shape the caller has checked."""
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        if suffix in (".npy", ".npz"):
            loaded = np.load(stream, allow_pickle=False)
            return loaded if suffix == ".npy" else loaded[name]
        if _is_old_mat(path):
            from scipy.io import loadmat

            # MATLAB packs whole-numbered doubles into integers on disk; mat_dtype restores the type that was saved.
            return np.asarray(loadmat(stream, variable_names=[name], mat_dtype=True)[name])
    with require("h5py", "sensors").File(path, "r") as file:
        return np.asarray(file[name]).T if suffix == ".mat" else np.asarray(file[name])


def choose_key(path: Path, shapes: dict[str, Shape], key: str | None) -> str:
    """The array that `key` names or, without one, the only array that could be a map."""
    names = main_arrays(shapes) if key is None else [named_key(path, shapes, key)]
    if len(names) != 1:
        raise several_arrays(path, shapes, "depth")
    _check_shape(shapes[names[0]], path)
    return names[0]


def main_arrays(shapes: dict[str, Shape]) -> list[str]:
    """The arrays that are more than a number, a list or a camera's matrix, if there are any."""
    tables = [name for name, shape in shapes.items() if sum(length > 1 for length in shape) >= 2]
    return [name for name in tables if max(shapes[name]) > 4] or tables or list(shapes)


def named_key(path: Path, shapes: dict[str, Shape], key: str) -> str:
    name = key if key in shapes else key.lstrip("/")
    if name not in shapes:
        raise InputError(f"{path} has nothing named {key!r}; give --key one of {_listing(shapes)}.")
    return name


def several_arrays(path: Path, shapes: dict[str, Shape], wanted: str) -> InputError:
    error = SeveralArraysError if shapes else InputError
    return error(f"{path} holds {_listing(shapes)}; choose the {wanted} with --key.")


def _listing(shapes: dict[str, Shape]) -> str:
    return ", ".join(f"{name} ({'×'.join(map(str, shape))})" for name, shape in shapes.items()) or "nothing"


def _check_shape(shape: Shape, path: Path) -> None:
    lengths = [length for length in shape if length != 1]
    if len(lengths) == 3 and lengths[2] in (3, 4):
        lengths.pop()
    if len(lengths) > 2:
        raise InputError(f"{path} holds an array of shape {shape}; save each depth map alone, as H×W.")
    check_size(math.prod(lengths[:1]), math.prod(lengths[1:]), str(path))


def _header_shape(stream: IO[bytes]) -> Shape:
    major, _ = np.lib.format.read_magic(stream)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    return read_header(stream)[0]


def _is_old_mat(path: Path) -> bool:
    """From version 7.3, a MAT file is HDF5 in column-major order."""
    if path.suffix.lower() != ".mat":
        return False
    from scipy.io import matlab

    with path.open("rb") as stream:
        return matlab.matfile_version(stream)[0] < 2
