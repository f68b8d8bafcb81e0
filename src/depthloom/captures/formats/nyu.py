"""NYU Depth v2: one HDF5 file a frame, or a JPEG beside an 8-bit PNG that gives depth only up to scale."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from depthloom.captures.formats import Capture, Entry, Query
from depthloom.captures.names import list_files
from depthloom.captures.pairing import unpaired_error
from depthloom.errors import InputError, require
from depthloom.io.depth import DepthMap, as_depth_map, read_depth
from depthloom.io.image import read_image
from depthloom.io.reading import decoding

PRIORITY = 140
HDF5, EIGHT_BIT = LAYOUTS = ("NYU", "8-bit NYU")
FULL_SIZE = (480, 640)
_BRIGHTEST_DEPTH = 5
_REMEDY = "put other data in image/, depth/ and truth/ folders."


def recognises(path: Path, query: Query) -> bool:
    """Files directly in `path` count as NYU only when scoring. Otherwise the `folder` format reads them."""
    if first := next(_hdf5_files(path), None):
        if first.parent == path and not query.needs_truth:
            return False
        with decoding(first, "an NYU frame"), require("h5py", "sensors").File(first, "r") as file:
            return "rgb" in file and "depth" in file
    jpegs = {each.stem for each in list_files(path, (".jpg",))} if query.needs_truth else ()
    if not (first := next((each for each in list_files(path, (".png",)) if each.stem in jpegs), None)):
        return False
    with decoding(first, "PNG depth"), Image.open(first) as picture:
        return picture.size == FULL_SIZE[::-1] and not picture.mode.startswith("I")


def list_capture(path: Path, query: Query) -> Capture:
    if files := sorted(_hdf5_files(path)):
        names = [f"{each.resolve().parent.name}/{each.stem}" for each in files]
        entries = [
            Entry(name, image=partial(_image, each), truth=partial(_depth, each), files=(each,))
            for name, each in zip(names, files, strict=True)
        ]
        return Capture(HDF5, entries, sorted({each.parent for each in files}), query=query, is_sequence=False)
    if query.unit is not None:
        raise InputError(f"--unit does not apply to {path}: 8-bit NYU frames have no scale. Leave it out.")
    images, depths = ({each.stem: each for each in list_files(path, (suffix,))} for suffix in (".jpg", ".png"))
    if unmatched := sorted((images | depths)[name] for name in images.keys() ^ depths.keys()):
        raise unpaired_error(unmatched, "(each frame is NAME.jpg and NAME.png)")
    entries = [
        Entry(name, None, partial(read_image, jpg), truth=partial(_eight_bit_depth, png), path=png, files=(png, jpg))
        for name, png, jpg in ((name, png, images[name]) for name, png in depths.items())
    ]
    scale = f"a scale on which 255 is {_BRIGHTEST_DEPTH}"
    return Capture(EIGHT_BIT, entries, [path], query=query, scale=scale, is_sequence=False)


def _hdf5_files(root: Path) -> Iterator[Path]:
    files = (path for levels in range(3) for path in root.glob("*/" * levels + "*.[hH]5"))
    return (path for path in files if not path.name.startswith("."))


def _image(path: Path, _: object) -> np.ndarray:
    return np.ascontiguousarray(_array(path, "rgb").astype(np.uint8).transpose(1, 2, 0))


def _depth(path: Path) -> DepthMap:
    return as_depth_map(_array(path, "depth").astype(np.float32), path)


def _array(path: Path, name: str) -> np.ndarray:
    with decoding(path, "an NYU frame"), require("h5py", "sensors").File(path, "r") as file:
        shapes = {name: getattr(file.get(name), "shape", None) for name in ("rgb", "depth")}
        if shapes != {"rgb": (3, *FULL_SIZE), "depth": FULL_SIZE} or file["depth"].dtype.kind != "f":
            raise InputError(f"{path} is not an NYU frame, with `rgb` 3×480×640 and `depth` 480×640 floats; {_REMEDY}")
        return np.asarray(file[name])


def _eight_bit_depth(path: Path) -> DepthMap:
    stored = read_depth(path)
    if stored.encoding != np.uint8 or stored.values.shape != FULL_SIZE:
        raise InputError(f"{path} is not an 8-bit 640×480 NYU frame, as others beside it are; {_REMEDY}")
    return DepthMap((stored.values + 0.5) * (_BRIGHTEST_DEPTH / 255) * (stored.values > 0), np.dtype(np.float32))
