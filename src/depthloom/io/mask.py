"""Confidence maps and masks."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from depthloom.errors import InputError
from depthloom.io.arrays import SeveralArraysError
from depthloom.io.depth import DEPTH_SUFFIXES, read_stored, single_plane
from depthloom.io.image import Exif, open_picture
from depthloom.io.reading import decoding, existing_file

MASK_SUFFIXES = (*DEPTH_SUFFIXES, ".bmp", ".pbm")


def read_mask(path: str | Path, exif: Exif = "auto") -> np.ndarray:
    """Read a confidence map or a mask as float32 H×W, as stored. True and a set bit are 1; NaN is 0."""
    path = existing_file(path)
    if path.suffix.lower() not in MASK_SUFFIXES:
        raise InputError(f"{path} is not a lossless format for masks; use one of {' '.join(MASK_SUFFIXES)}.")
    try:
        stored = _read_levels(path, exif)
    except SeveralArraysError as error:
        raise InputError(f"{path} holds several maps; save the mask alone.") from error
    if stored.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {stored.dtype} values; save a mask as booleans or numbers.")
    plane = single_plane(stored, path, "Save a mask or confidence map as one grey channel.")
    if stored.shape == (*plane.shape, 4) and (stored[..., 3] != stored[0, 0, 3]).any() and (plane == plane[0, 0]).all():
        raise InputError(f"{path} varies only in its transparency; save that as one grey channel.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = plane.astype(np.float32, order="C")
    values[np.isnan(values)] = 0
    return values


def _read_levels(path: Path, exif: Exif) -> np.ndarray:
    if path.suffix.lower() in (".png", ".bmp", ".pbm"):
        with decoding(path, "a mask"):
            picture = open_picture(BytesIO(path.read_bytes()), path)
            if picture.mode == "P":
                return _palette_levels(picture)
            if picture.mode == "1" or picture.format in ("BMP", "PPM"):
                return np.asarray(picture)
    return read_stored(path, None, exif)


def _palette_levels(picture: Image.Image) -> np.ndarray:
    """The indices, unless they are an optimiser's shuffle of grey levels, in which white may well be 0."""
    indices = np.asarray(picture)
    palette = np.resize(picture.getpalette() or [0], (256, 3))
    used = palette[np.flatnonzero(np.bincount(indices.ravel()))]
    is_shuffled = (np.diff(used[:, 0]) < 0).any() or (len(used) == 1 and used.any() and not indices.any())
    return palette[indices, 0] if (used == used[:, :1]).all() and is_shuffled else indices
