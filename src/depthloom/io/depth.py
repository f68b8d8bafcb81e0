"""Maps of one channel: depth, monocular priors and masks. PNG and PGM are decoded here."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from warnings import warn

import numpy as np
from PIL import Image

from depthloom.errors import InputError, check_size, require
from depthloom.io import arrays
from depthloom.io.atomic import atomic_path, write_file
from depthloom.io.float_maps import decode_pfm, decode_tiff, decode_unchanged, read_exr, write_exr
from depthloom.io.image import Exif, encode_picture, open_picture, read_image, turned
from depthloom.io.reading import decoding, existing_file

INTEGER_SUFFIXES = (".png", ".pgm")
FLOAT_SUFFIXES = (".pfm", ".exr")
DEPTH_SUFFIXES = (*INTEGER_SUFFIXES, ".tif", ".tiff", *FLOAT_SUFFIXES, *arrays.ARRAY_SUFFIXES)
_JPEG = (".jpg", ".jpeg")
PRIOR_SUFFIXES = (*DEPTH_SUFFIXES, *_JPEG)
MASK_SUFFIXES = (*DEPTH_SUFFIXES, ".bmp", ".pbm")

_REMEDY = "Export the raw depth as 16-bit PNG, TIFF or NPY."
_CHOOSE = "choose the depth with --key"
_IF_COLOUR = f"A colour-mapped picture of depth has lost its values. {_REMEDY} A photograph goes after --image."


@dataclass(frozen=True)
class DepthMap:
    values: np.ndarray  # float32 H×W, as stored; 0 where not measured
    encoding: np.dtype  # the dtype in the file: integers are multiples of some unit, and floats are taken as metres

    @property
    def is_integer(self) -> bool:
        return self.encoding.kind in "iu"


@dataclass(frozen=True)
class Encoding:
    """How depth in metres is written to a file: divided by `step`, then cast to `dtype`."""

    dtype: np.dtype
    step: float = 1.0
    saturates: bool = False  # if True, values too large for `dtype` are capped with a warning instead of refused

    def encode(self, depth: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "f":
            return (depth / self.step).astype(self.dtype)
        steps = np.divide(depth, self.step, dtype=np.float64)
        np.rint(steps, out=steps)
        top = np.iinfo(self.dtype).max
        if steps.max() > top:
            if not self.saturates:
                raise InputError(
                    f"the depth reaches {depth.max():.4g} m, and at {self.step:g} m a step a 16-bit file ends at "
                    f"{top * self.step:.5g} m. Give a coarser --out-unit (kitti reaches 256 m), or write .npy or .tif."
                )
            warn(f"values over {top} do not fit {self.dtype} and were capped; .npy holds them.", stacklevel=1)
        elif not self.saturates and depth.any() and not steps.any():
            raise InputError(f"every depth rounds to 0 at {self.step:g} m a step; give a finer --out-unit.")
        steps.clip(1, top, out=steps)  # round tiny depths up to 1, since 0 means "not measured"
        steps[~(depth > 0)] = 0
        return steps.astype(self.dtype)


def read_depth(path: str | Path, key: str | None = None, exif: Exif = "auto") -> DepthMap:
    """Read a depth map. `key` picks an array or EXR channel. `exif="ignore"` ignores a TIFF's orientation tag."""
    path = existing_file(path)
    return as_depth_map(read_stored(path, key, exif), path)


def read_prior(path: Path) -> np.ndarray:
    """Read a monocular network's prediction unchanged. Unlike in depth maps, 0, negatives and 8-bit JPEG are valid."""
    path = existing_file(path)
    if path.suffix.lower() in _JPEG:
        return single_plane(read_image(path, exif="ignore"), path)
    return single_plane(read_stored(path, None, remedy="save the prior alone"), path)


def read_mask(path: str | Path, exif: Exif = "auto") -> np.ndarray:
    """Read a confidence map or a mask as float32 H×W, as stored. True and a set bit are 1; NaN is 0."""
    path = existing_file(path)
    if path.suffix.lower() not in MASK_SUFFIXES:
        raise InputError(f"{path} is not a lossless format for masks; use one of {' '.join(MASK_SUFFIXES)}.")
    stored = _mask_values(path, exif)
    if stored.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {stored.dtype} values; save a mask as booleans or numbers.")
    plane = single_plane(stored, path, "Save a mask or confidence map as one grey channel.")
    if stored.shape == (*plane.shape, 4) and (stored[..., 3] != stored[0, 0, 3]).any() and (plane == plane[0, 0]).all():
        raise InputError(f"{path} varies only in its transparency; save that as one grey channel.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = plane.astype(np.float32, order="C")
    values[np.isnan(values)] = 0
    return values


def _mask_values(path: Path, exif: Exif) -> np.ndarray:
    if path.suffix.lower() in (".png", ".bmp", ".pbm"):
        with decoding(path, "a mask"):
            picture = open_picture(BytesIO(path.read_bytes()), path)
            if picture.mode == "P":
                return _palette_values(picture)
            if picture.mode == "1" or picture.format in ("BMP", "PPM"):
                return np.asarray(picture)
    return read_stored(path, None, exif, "save the mask alone")


def _palette_values(picture: Image.Image) -> np.ndarray:
    """A palette image's indices, or its grey levels if the palette is grey but out of order (after a PNG optimiser)."""
    indices = np.asarray(picture)
    palette = np.resize(picture.getpalette() or [0], (256, 3))
    used = palette[np.flatnonzero(np.bincount(indices.ravel()))]
    is_shuffled = (np.diff(used[:, 0]) < 0).any() or (len(used) == 1 and used.any() and not indices.any())
    return palette[indices, 0] if (used == used[:, :1]).all() and is_shuffled else indices


def read_stored(path: Path, key: str | None, exif: Exif = "auto", remedy: str = _CHOOSE) -> np.ndarray:
    """Read a depth file's array, of any shape and dtype. `remedy` is the error's advice if the file has several."""
    suffix = path.suffix.lower()
    if suffix not in (*DEPTH_SUFFIXES, *_JPEG):  # a JPEG passes, to get `decode_raster`'s clearer error
        raise InputError(f"{path} is not a depth format that is read; use one of {' '.join(DEPTH_SUFFIXES)}.")
    with decoding(path, f"{suffix[1:].upper()} depth"):
        if suffix in arrays.ARRAY_SUFFIXES:
            return arrays.load_array(path, arrays.choose_map(path, arrays.list_arrays(path), key, remedy))
        return read_exr(path, key, remedy) if suffix == ".exr" else decode_raster(path.read_bytes(), path, exif)


def as_depth_map(stored: np.ndarray, source: object) -> DepthMap:
    """Check that a decoded array is one depth map, and set every kind of missing value to 0."""
    if stored.dtype.kind not in "iuf":
        raise InputError(f"{source} holds {stored.dtype} values, not depths. {_REMEDY}")
    plane = single_plane(stored, source)
    check_size(plane.shape[0], plane.shape[1], str(source))
    with np.errstate(over="ignore", invalid="ignore"):
        values = plane.astype(np.float32, order="C")
    values[~(np.isfinite(values) & (values > 0))] = 0
    return DepthMap(values, stored.dtype.newbyteorder("="))


def decode_raster(content: bytes, source: object, exif: Exif = "auto") -> np.ndarray:
    """Decode PNG, PGM, TIFF or PFM at its full bit depth."""
    if content[:2] in (b"Pf", b"PF"):
        return decode_pfm(content, source)
    if content[:2] in (b"II", b"MM"):
        pixels, orientation = decode_tiff(content, source)
        if exif == "auto" and orientation in range(2, 9):
            warn(f"{source} is turned as its orientation tag says; --exif ignore keeps it as stored.", stacklevel=1)
        return pixels if exif == "ignore" else turned(pixels, orientation)
    picture = open_picture(BytesIO(content), source)
    if picture.format in ("JPEG", "MPO"):
        raise InputError(f"{source} is a JPEG, whose 8 lossy bits cannot hold depth. {_REMEDY}")
    picture.verify()
    return decode_unchanged(content)


def write_depth(path: str | Path, stored: np.ndarray) -> None:
    """Write an H×W array whose type the format can hold; `Encoding.encode` makes one."""
    suffix = Path(path).suffix.lower()
    if suffix == ".exr":
        with atomic_path(path) as partial:
            write_exr(partial, stored)
    elif suffix in arrays.ARRAY_SUFFIXES:
        write_file(path, _array_bytes(stored, suffix))
    else:
        write_file(path, encode_picture(stored, suffix))


def _array_bytes(array: np.ndarray, suffix: str) -> bytes:
    """Encode `array` in memory, named "depth" if the format has names. Writing directly, NumPy can miss a full disk."""
    stream = BytesIO()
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
    return stream.getvalue()


def single_plane(stored: np.ndarray, source: object, remedy: str = _IF_COLOUR) -> np.ndarray:
    """Reduce `stored` to H×W by dropping length-1 axes and equal channels. `remedy` is shown if channels differ."""
    while stored.ndim > 2 and 1 in (stored.shape[0], stored.shape[-1]):
        stored = stored[..., 0] if stored.shape[-1] == 1 else stored[0]
    if stored.ndim == 3 and stored.shape[2] in (3, 4):
        if all(np.array_equal(stored[..., 0], stored[..., channel], equal_nan=True) for channel in (1, 2)):
            return stored[..., 0]
        raise InputError(f"{source} is in colour. {remedy}")
    if stored.ndim != 2:
        raise InputError(f"{source} holds an array of shape {stored.shape}; save each depth map alone, as H×W.")
    return stored
