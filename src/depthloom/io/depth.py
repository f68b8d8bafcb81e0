"""Depth maps: PNG, PGM, TIFF, PFM and EXR here, and the array containers of `arrays`."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from warnings import warn

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from depthloom.errors import InputError, check_size, require
from depthloom.io import arrays
from depthloom.io.atomic import atomic_path
from depthloom.io.image import open_picture, read_image
from depthloom.io.reading import decoding, existing_file

INTEGER_SUFFIXES = (".png", ".pgm")
FLOAT_SUFFIXES = (".pfm", ".exr")
DEPTH_SUFFIXES = (*INTEGER_SUFFIXES, ".tif", ".tiff", *FLOAT_SUFFIXES, *arrays.ARRAY_SUFFIXES)
_JPEG = (".jpg", ".jpeg")
PRIOR_SUFFIXES = (*DEPTH_SUFFIXES, *_JPEG)

_REMEDY = "Export the raw depth as 16-bit PNG, TIFF or NPY."


@dataclass(frozen=True)
class DepthMap:
    values: np.ndarray  # float32 H×W, as stored; 0 where not measured
    encoding: np.dtype  # the stored type: integers count steps of some unit, floats are taken as metres

    @property
    def is_integer(self) -> bool:
        return self.encoding.kind in "iu"


def read_depth(path: str | Path, key: str | None = None) -> DepthMap:
    """Read a depth map. `key` names the array or EXR channel in a file that holds several."""
    path = existing_file(path)
    return as_depth_map(_read_stored(path, key), path)


def read_prior(path: Path) -> np.ndarray:
    """Read a monocular network's map as it is stored: 0 and negative values mean something there, and 8 bits do."""
    path = existing_file(path)
    try:
        stored = read_image(path, exif="ignore") if path.suffix.lower() in _JPEG else _read_stored(path, None)
    except arrays.SeveralArraysError as error:
        raise InputError(f"{path} holds several maps; save the prior alone.") from error
    return _single_plane(stored, path)


def _read_stored(path: Path, key: str | None) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in _JPEG:
        raise _jpeg_error(path)
    if suffix not in DEPTH_SUFFIXES:
        raise InputError(f"{path} is not a depth format that is read; use one of {' '.join(DEPTH_SUFFIXES)}.")
    with decoding(path, f"{suffix[1:].upper()} depth"):
        if suffix in arrays.ARRAY_SUFFIXES:
            return arrays.read_array(path, key)
        return _read_exr(path, key) if suffix == ".exr" else decode_raster(path.read_bytes(), path)


def as_depth_map(stored: np.ndarray, source: object) -> DepthMap:
    """Check that a decoded array is one depth map, and give every kind of missing value the one spelling, 0."""
    if stored.dtype.kind not in "iuf":
        raise InputError(f"{source} holds {stored.dtype} values, not depths. {_REMEDY}")
    plane = _single_plane(stored, source)
    check_size(plane.shape[0], plane.shape[1], str(source))
    with np.errstate(over="ignore", invalid="ignore"):
        values = plane.astype(np.float32, order="C")
    values[~(np.isfinite(values) & (values > 0))] = 0
    return DepthMap(values, stored.dtype.newbyteorder("="))


def decode_raster(content: bytes, source: object) -> np.ndarray:
    """Decode PNG, PGM, TIFF or PFM at its full bit depth."""
    if content[:2] in (b"II", b"MM"):
        _check_tiff_header(content, source)
    else:
        picture = open_picture(BytesIO(content), source)
        if picture.format in ("JPEG", "MPO"):
            raise _jpeg_error(source)
        if picture.mode == "F":
            return np.asarray(picture)  # OpenCV would divide a PFM by its scale field, which Middlebury's do not mean
        picture.verify()
    # Pillow would cut 16-bit colour to 8 bits and rescale a PGM by its maximum.
    import cv2

    stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise ValueError("its pixels do not decode")
    return stored


def write_depth(path: str | Path, stored: np.ndarray) -> None:
    """Write an H×W array whose type the format can hold; `units.encode` makes one."""
    suffix = Path(path).suffix.lower()
    with atomic_path(path) as partial:
        if suffix in arrays.ARRAY_SUFFIXES:
            arrays.write_array(partial, stored)
        elif suffix == ".exr":
            exr = require("OpenEXR", "sensors")
            header = {"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage}
            exr.File(header, {"Z": np.ascontiguousarray(stored)}).write(str(partial))
        else:
            Image.fromarray(stored).save(partial, compress_level=3)


def _jpeg_error(source: object) -> InputError:
    return InputError(f"{source} is a JPEG, whose 8 lossy bits cannot hold depth. {_REMEDY}")


def _single_plane(stored: np.ndarray, source: object) -> np.ndarray:
    while stored.ndim > 2 and 1 in (stored.shape[0], stored.shape[-1]):
        stored = stored[..., 0] if stored.shape[-1] == 1 else stored[0]
    if stored.ndim == 3 and stored.shape[2] in (3, 4):
        if all(np.array_equal(stored[..., 0], stored[..., channel], equal_nan=True) for channel in (1, 2)):
            return stored[..., 0]
        raise InputError(
            f"{source} is in colour: a photograph, or a colour-mapped picture of depth, whose values are lost. "
            f"{_REMEDY} A photograph goes after --image."
        )
    if stored.ndim != 2:
        raise InputError(f"{source} holds an array of shape {stored.shape}; save each depth map alone, as H×W.")
    return stored


def _check_tiff_header(content: bytes, source: object) -> None:
    # Only the tags: Pillow will not open the float64 TIFFs that NumPy users write.
    is_big_tiff = content[2] == 43
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if is_big_tiff else 8])
    stream = BytesIO(content)
    stream.seek(tags.next or 0)
    tags.load(stream)
    if ExifTags.Base.ImageLength not in tags:
        raise ValueError("it has no table of tags")
    check_size(tags[ExifTags.Base.ImageLength], tags[ExifTags.Base.ImageWidth], str(source))
    if tags.next:
        warn(f"{source} has several pages, and only the first is read; save each depth map alone.", stacklevel=1)


def _read_exr(path: Path, key: str | None) -> np.ndarray:
    exr = require("OpenEXR", "sensors")
    low, high = exr.File(str(path), header_only=True).header()["dataWindow"]
    check_size(int(high[1]) - int(low[1]) + 1, int(high[0]) - int(low[0]) + 1, str(path))
    channels = {
        name: channel.pixels for name, channel in exr.File(str(path), separate_channels=True).channels().items()
    }
    if key is None and "Z" in channels:
        key = "Z"
    filled = {name: pixels for name, pixels in channels.items() if name != "A" and pixels.any()}
    if key is None and filled:
        first = next(iter(filled))
        if all(np.array_equal(filled[first], pixels, equal_nan=True) for pixels in filled.values()):
            key = first
    return channels[arrays.choose_key(path, {name: pixels.shape for name, pixels in channels.items()}, key)]
