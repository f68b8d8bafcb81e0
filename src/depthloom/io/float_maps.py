"""Depth in PFM, TIFF and OpenEXR."""

import errno
import re
from io import BytesIO
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.errors import MAX_PIXELS, InputError, check_size, require
from depthloom.io.arrays import choose_map

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PFM = re.compile(rb"P([fF])%b(\d+)%b(\d+)%b([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?:[ \t]*\r?\n|\s)" % (_GAP, _GAP, _GAP))
_UNSIGNED, _NO_PREDICTOR, _FLOAT_PREDICTOR = 1, 1, 3  # values of TIFF's tags

Window = tuple[np.ndarray, np.ndarray]  # an OpenEXR window: the (x, y) of its top left and bottom right pixels


def decode_unchanged(content: bytes) -> np.ndarray:
    """Decode an image with OpenCV. Pillow would cut 16-bit colour to 8 bits, and rescale a PGM by its maximum."""
    import cv2

    if (stored := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("its pixels do not decode")
    return stored


def decode_pfm(content: bytes, source: object) -> np.ndarray:
    """Decode PFM to H×W, or to H×W×3 if more than one channel is non-zero."""
    # Parsed here because Pillow reads only grey PFM, and OpenCV divides by the scale, which misreads Middlebury.
    header = _PFM.match(content[:4096])
    if header is None or float(header[4]) == 0:
        raise ValueError("its header is not a width, a height and a scale")
    width, height, channels = int(header[2]), int(header[3]), 3 if header[1] == b"F" else 1
    check_size(height, width, str(source))
    count = height * width * channels
    if not 0 <= len(content) - header.end() - 4 * count < 4 * width:
        raise ValueError(f"its length is not that of {width}×{height}×{channels} floats")
    order = "<" if float(header[4]) < 0 else ">"
    stored = np.frombuffer(content, order + "f4", count, header.end()).reshape(height, width, channels)[::-1]
    filled = [channel for channel in range(channels) if stored[..., channel].any()] or [0]
    return stored[..., filled[0]] if len(filled) == 1 else stored


def decode_tiff(content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The first page's pixels, not rotated, and its orientation tag."""
    import tifffile

    copy = BytesIO(content)
    with tifffile.TiffFile(copy) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth, str(source))
        if page.tilelength * page.tilewidth > MAX_PIXELS:
            raise ValueError("its tiles are absurdly large")
        if len(file.pages) > 1:
            warn(f"{source} has several pages, and only the first is read; save each depth map alone.", stacklevel=1)
        is_half = page.dtype == np.float16
        is_predicted = is_half and page.predictor == _FLOAT_PREDICTOR
        has_planes = page.samplesperpixel > 1 and page.planarconfig == 2 and page.bitspersample > 8
        if has_planes or (is_predicted and (page.is_tiled or page.samplesperpixel > 1)):
            raise InputError(f"{source} has planes, or half floats in tiles; save it as one channel of float32.")
        # Patch the tags for OpenCV, which always applies Orientation, rejects float16 and trusts a huge RowsPerStrip.
        orientation = int(page.tags.valueof("Orientation", 1))
        changes = {"Orientation": 1, "RowsPerStrip": min(page.rowsperstrip, page.imagelength)}
        changes |= {"SampleFormat": _UNSIGNED} if is_half else {}
        changes |= {"Predictor": _NO_PREDICTOR} if is_predicted else {}
        for name, value in changes.items():
            if name in page.tags:
                page.tags[name].overwrite([value] * page.tags[name].count)
    # OpenCV decodes, since Pillow cannot read float64, and tifffile needs imagecodecs for LZW and float predictors.
    stored = decode_unchanged(copy.getvalue())  # Python 3.12 can crash when it collects a getbuffer() view
    if is_predicted:
        # Undo TIFF's float predictor: a row stores all high bytes, then all low bytes, as byte-to-byte differences.
        planes = stored.astype(file.byteorder + "u2").view(np.uint8).cumsum(axis=1, dtype=np.uint8)
        high, low = np.hsplit(planes.astype(np.uint16), 2)
        stored = high << 8 | low
    return stored > 0 if page.bitspersample == 1 else stored.view(np.float16) if is_half else stored, orientation


def read_exr(path: Path, key: str | None, remedy: str = "") -> np.ndarray:
    """Read one EXR channel, at the size of the display window. Pixels outside the data window are 0."""
    exr = require("OpenEXR", "sensors")
    headers = exr.File(str(path), header_only=True)
    for part in headers.parts:
        for window in ("dataWindow", "displayWindow"):
            check_size(*_shape(part.header[window]), str(path))
    file = exr.File(str(path), separate_channels=True)
    if len(file.parts) != len(headers.parts):
        raise ValueError("its pixels do not decode")
    channels, windows = {}, {}
    for part in file.parts:
        for name, channel in part.channels.items():
            label = f"{part.name()}.{name}" if name in channels else name
            channels[label], windows[label] = channel.pixels, (part.header["dataWindow"], part.header["displayWindow"])
    shapes = {name: pixels.shape for name, pixels in channels.items()}
    key = choose_map(path, shapes, _depth_channel(channels) if key is None else key, remedy)
    return _displayed(channels[key], *windows[key])


def write_exr(path: Path, depth: np.ndarray) -> None:
    """Write `depth` as channel Z, then read it back, since OpenEXR 3.4 may not report a disk that fills at the end."""
    exr = require("OpenEXR", "sensors")
    file = exr.File({"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage}, {"Z": np.ascontiguousarray(depth)})
    path.touch()  # raises a clear OSError if the folder is not writable
    try:
        file.write(str(path))
        is_whole = np.array_equal(read_exr(path, "Z"), depth, equal_nan=True)
    except (RuntimeError, ValueError):
        is_whole = False
    if not is_whole:
        raise OSError(errno.EIO, "The file could not be written whole; check the free space", str(path))


def _depth_channel(channels: dict[str, np.ndarray]) -> str | None:
    if "Z" in channels:
        return "Z"
    filled = {name: pixels for name, pixels in channels.items() if name != "A" and pixels.any()}
    first = next(iter(filled), None)
    are_equal = first and all(np.array_equal(filled[first], pixels, equal_nan=True) for pixels in filled.values())
    return first if are_equal else None


def _shape(window: Window) -> tuple[int, int]:
    (left, top), (right, bottom) = (map(int, corner) for corner in window)
    return bottom - top + 1, right - left + 1


def _displayed(pixels: np.ndarray, data: Window, display: Window) -> np.ndarray:
    if pixels.shape != _shape(data):
        raise ValueError("the channel is subsampled")
    shown = np.zeros(_shape(display), pixels.dtype)
    left, top = data[0].astype(np.int64) - display[0]
    target, kept = shown[max(top, 0) :, max(left, 0) :], pixels[max(-top, 0) :, max(-left, 0) :]
    height, width = np.minimum(target.shape, kept.shape)
    target[:height, :width] = kept[:height, :width]
    return shown
