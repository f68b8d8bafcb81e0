"""Depth in TIFF. OpenCV decodes it, since Pillow will not open the float64 files that NumPy users write."""

import struct
from warnings import warn

import numpy as np
from PIL.ExifTags import Base as Tag

from depthloom.errors import MAX_PIXELS, InputError, check_size

_INTEGER_CODES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i", 16: "Q"}
_UNSIGNED, _FLOAT = 1, 3  # sample formats
_NO_PREDICTOR, _FLOAT_PREDICTOR = 1, 3


class _FirstPage:
    """The integer tags of a TIFF's first page, which can be changed in place."""

    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)
        self.order = "<" if content[:2] == b"II" else ">"
        is_big = self._unpack("H", 2) == 43
        self._pointer, counter, self._size = ("Q", "Q", 8) if is_big else ("I", "H", 4)
        table = self._unpack(self._pointer, self._size)
        start, step = table + struct.calcsize(counter), 4 + 2 * self._size
        end = start + step * self._unpack(counter, table)
        self.has_more = self._unpack(self._pointer, end) != 0
        self._entries = {self._unpack("H", entry): entry for entry in reversed(range(start, end, step))}

    def get(self, tag: int, default: int = 0) -> int:
        return int(self.values(tag)[0]) if tag in self._entries else default

    def set(self, tag: int, value: int) -> None:
        if tag in self._entries:
            self.values(tag)[:] = value

    def values(self, tag: int) -> np.ndarray:
        entry = self._entries[tag]
        dtype = np.dtype(self.order + _INTEGER_CODES[self._unpack("H", entry + 2)])
        count, start = self._unpack(self._pointer, entry + 4), entry + 4 + self._size
        if count * dtype.itemsize > self._size:
            start = self._unpack(self._pointer, start)
        return np.frombuffer(self.content, dtype, count, start)

    def _unpack(self, code: str, offset: int) -> int:
        return struct.unpack_from(self.order + code, self.content, offset)[0]


def decode_tiff(content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The first page's pixels as stored, and its orientation tag."""
    import cv2

    try:
        page = _FirstPage(content)
    except (struct.error, OverflowError):
        raise ValueError("it has no table of tags") from None
    check_size(page.get(Tag.ImageLength), page.get(Tag.ImageWidth), str(source))
    if page.get(Tag.TileLength) * page.get(Tag.TileWidth) > MAX_PIXELS:
        raise ValueError("its tiles are absurdly large")
    if page.has_more:
        warn(f"{source} has several pages, and only the first is read; save each depth map alone.", stacklevel=1)

    # OpenCV obeys the orientation whatever its flags, and knows no half floats: it is shown a page with neither.
    orientation = page.get(Tag.Orientation, 1)
    page.set(Tag.Orientation, 1)
    page.set(Tag.RowsPerStrip, min(page.get(Tag.RowsPerStrip), page.get(Tag.ImageLength)))  # it sizes a buffer
    is_half = page.get(Tag.SampleFormat) == _FLOAT and page.get(Tag.BitsPerSample) == 16
    is_predicted = is_half and page.get(Tag.Predictor) == _FLOAT_PREDICTOR
    if is_half:
        page.set(Tag.SampleFormat, _UNSIGNED)
    if is_predicted:
        if page.get(Tag.TileWidth) or page.get(Tag.SamplesPerPixel, 1) > 1:
            raise InputError(f"{source} has predicted half floats in tiles or channels; save it as float32.")
        page.set(Tag.Predictor, _NO_PREDICTOR)
    if page.get(Tag.PlanarConfiguration) == 2 and page.get(Tag.SamplesPerPixel) > 1 and page.get(Tag.BitsPerSample) > 8:
        raise InputError(f"{source} has several planes; save the depth as one channel.")  # OpenCV scrambles them
    stored = cv2.imdecode(np.frombuffer(page.content, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise ValueError("its pixels do not decode")
    if page.get(Tag.BitsPerSample, 1) == 1:
        return stored > 0, orientation
    if is_predicted:
        # A row holds its high bytes and then its low ones, each as a step from the byte before.
        planes = stored.astype(page.order + "u2").view(np.uint8).cumsum(axis=1, dtype=np.uint8)
        high, low = np.hsplit(planes.astype(np.uint16), 2)
        stored = high << 8 | low
    return stored.view(np.float16) if is_half else stored, orientation
