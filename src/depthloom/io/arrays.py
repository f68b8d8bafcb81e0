"""Containers of named arrays: NPY, NPZ, MAT and HDF5. Shapes are checked before values load; nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from types import ModuleType
from typing import IO

import numpy as np

from depthloom.errors import InputError, check_size, require

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")

Shape = tuple[int, ...]


def list_arrays(path: Path) -> dict[str, Shape]:
    """Each array's shape by its name. The single array of an NPY file is named ''."""
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        if suffix == ".npy":
            return {"": _header_shape(stream)}
        if suffix == ".npz":
            with zipfile.ZipFile(stream) as archive:
                return {name.removesuffix(".npy"): _header_shape(archive.open(name)) for name in archive.namelist()}
        if suffix == ".mat" and (matlab := _old_matlab(stream)):
            return {name: shape for name, shape, _ in matlab.whosmat(stream)}
    h5py = require("h5py", "sensors")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape or () for name in names if isinstance(file[name], h5py.Dataset)}
    return {name: shape[::-1] if suffix == ".mat" else shape for name, shape in shapes.items()}


def load_array(path: Path, name: str) -> np.ndarray:
    """Load the array `name`. The caller must first check its size, using the shape from `list_arrays`."""
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        if suffix in (".npy", ".npz"):
            loaded = np.load(stream, allow_pickle=False)
            return loaded if suffix == ".npy" else loaded[name]
        if suffix == ".mat" and (matlab := _old_matlab(stream)):
            # MATLAB packs whole-numbered doubles into integers on disk; mat_dtype restores the type that was saved.
            return np.asarray(matlab.loadmat(stream, variable_names=[name], mat_dtype=True)[name])
    with require("h5py", "sensors").File(path, "r") as file:
        return np.asarray(file[name]).T if suffix == ".mat" else np.asarray(file[name])


def candidates(shapes: dict[str, Shape], key: str | None) -> list[str]:
    """The array names that match `key`. With no key, prefer 2-D arrays with a side over 4, then any 2-D, then all."""
    if key is not None and "" not in shapes:
        return [name for name in shapes if name in (key, key.lstrip("/"))]
    tables = [name for name, shape in shapes.items() if len(squeezed(shape)) >= 2]
    return [name for name in tables if max(shapes[name]) > 4] or tables or list(shapes)


def the_one(path: Path, shapes: dict[str, Shape], names: list[str], key: str | None, remedy: str) -> str:
    if len(names) == 1:
        return names[0]
    listing = ", ".join(f"{name} ({'×'.join(map(str, shape))})" for name, shape in shapes.items()) or "nothing"
    if key is not None:
        raise InputError(f"{path} has nothing named {key!r}; give --key one of {listing}.")
    raise InputError(f"{path} holds {listing}; {remedy}.")


def choose_map(path: Path, shapes: dict[str, Shape], key: str | None, remedy: str) -> str:
    """The name of the array to read as a map: `key`, or else the only candidate. Its shape and size are checked."""
    name = the_one(path, shapes, candidates(shapes, key), key, remedy)
    lengths = squeezed(shapes[name])
    if lengths[2:] not in ((), (3,), (4,)):
        raise InputError(f"{path} holds an array of shape {shapes[name]}; save each depth map alone, as H×W.")
    check_size(math.prod(lengths[:1]), math.prod(lengths[1:2]), str(path))
    return name


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _header_shape(stream: IO[bytes]) -> Shape:
    major, _ = np.lib.format.read_magic(stream)
    return (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(stream)[0]


def _old_matlab(stream: IO[bytes]) -> ModuleType | None:
    """SciPy's MAT reader, or None for a version 7.3 file, which is HDF5 with its axes in reverse order."""
    from scipy.io import matlab

    return matlab if matlab.matfile_version(stream)[0] < 2 else None
