"""Depth in OpenEXR."""

import errno
from pathlib import Path

import numpy as np

from depthloom.errors import check_size, require
from depthloom.io.arrays import choose_key

Window = tuple[np.ndarray, np.ndarray]  # the x and y of the first pixel and of the last


def read_exr(path: Path, key: str | None) -> np.ndarray:
    """One channel, over the display window. Where the file stores no pixel, it is 0."""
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
    key = choose_key(path, shapes, _depth_channel(channels) if key is None else key)
    return _displayed(channels[key], *windows[key])


def write_exr(path: Path, depth: np.ndarray) -> None:
    """OpenEXR 3.4 writes only to a named file, and is silent if its last bytes do not fit; so it is read back."""
    exr = require("OpenEXR", "sensors")
    file = exr.File({"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage}, {"Z": np.ascontiguousarray(depth)})
    path.touch()  # for the system's own error, where the folder cannot be written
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
    if first and all(np.array_equal(filled[first], pixels, equal_nan=True) for pixels in filled.values()):
        return first
    return None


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
