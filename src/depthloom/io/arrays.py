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
    suffix = path.suffix.lower()
    if suffix == ".npy":
        _check_shape(npy_shape(path), path)
        return np.load(path, allow_pickle=False)
    if suffix == ".npz":
        return _read_npz(path, key)
    if suffix == ".mat":
        return _read_mat(path, key)
    return _read_hdf5(path, key)


def write_array(path: Path, array: np.ndarray) -> None:
    """Write one array, under the name `depth` where the format has names."""
    suffix = path.suffix.lower()
    with path.open("w+b") as stream:  # given a name, NumPy and SciPy would append a lower-case suffix
        if suffix == ".npy":
            np.save(stream, array)
        elif suffix == ".npz":
            np.savez_compressed(stream, depth=array)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(stream, {"depth": array})
        else:
            with require("h5py", "sensors").File(stream, "w") as file:
                file["depth"] = array


def npy_shape(path: Path) -> Shape:
    with path.open("rb") as stream:
        return _header_shape(stream)


def choose_key(path: Path, shapes: dict[str, Shape], key: str | None) -> str:
    """The array that `key` names or, without one, the only array that could be a map."""
    listing = ", ".join(f"{name} ({'×'.join(map(str, shape))})" for name, shape in shapes.items()) or "nothing"
    if key is None:
        maps = [name for name, shape in shapes.items() if sum(length > 1 for length in shape) >= 2] or list(shapes)
        if len(maps) != 1:
            raise (SeveralArraysError if maps else InputError)(f"{path} holds {listing}; choose the depth with --key.")
        key = maps[0]
    if key not in shapes:
        raise InputError(f"{path} has nothing named {key!r}; give --key one of {listing}.")
    _check_shape(shapes[key], path)
    return key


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


def _read_npz(path: Path, key: str | None) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        shapes = {name.removesuffix(".npy"): _header_shape(archive.open(name)) for name in archive.namelist()}
    with np.load(path, allow_pickle=False) as named:
        return named[choose_key(path, shapes, key)]


def _read_mat(path: Path, key: str | None) -> np.ndarray:
    from scipy.io import loadmat, matlab, whosmat

    with path.open("rb") as stream:
        if matlab.matfile_version(stream)[0] == 2:
            return _read_hdf5(path, key).T  # version 7.3 is HDF5 in column-major order
        key = choose_key(path, {name: shape for name, shape, _ in whosmat(stream)}, key)
        # MATLAB packs whole-numbered doubles into integers on disk; mat_dtype restores the type that was saved.
        return np.asarray(loadmat(stream, variable_names=[key], mat_dtype=True)[key])


def _read_hdf5(path: Path, key: str | None) -> np.ndarray:
    h5py = require("h5py", "sensors")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape for name in names if isinstance(file[name], h5py.Dataset)}
        return np.asarray(file[choose_key(path, shapes, key and key.lstrip("/"))])
