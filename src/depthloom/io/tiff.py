"""Depth in TIFF. OpenCV decodes it: Pillow opens no float64, and tifffile alone neither LZW nor predicted floats."""

from io import BytesIO
from warnings import warn

import numpy as np

from depthloom.errors import MAX_PIXELS, InputError, check_size

_UNSIGNED = 1  # a sample format
_NO_PREDICTOR, _FLOAT_PREDICTOR = 1, 3


def decode_tiff(content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The first page's pixels as stored, and its orientation tag."""
    import cv2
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
        # OpenCV obeys the orientation whatever its flags, knows no half floats, and sizes a buffer by RowsPerStrip.
        orientation = int(page.tags.valueof("Orientation", 1))
        changes = {"Orientation": 1, "RowsPerStrip": min(page.rowsperstrip, page.imagelength)}
        changes |= {"SampleFormat": _UNSIGNED} if is_half else {}
        changes |= {"Predictor": _NO_PREDICTOR} if is_predicted else {}
        for name, value in changes.items():
            if name in page.tags:
                page.tags[name].overwrite([value] * page.tags[name].count)
    stored = cv2.imdecode(np.frombuffer(copy.getbuffer(), np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise ValueError("its pixels do not decode")
    if is_predicted:
        # A row holds its high bytes and then its low ones, each as a step from the byte before.
        planes = stored.astype(file.byteorder + "u2").view(np.uint8).cumsum(axis=1, dtype=np.uint8)
        high, low = np.hsplit(planes.astype(np.uint16), 2)
        stored = high << 8 | low
    return stored > 0 if page.bitspersample == 1 else stored.view(np.float16) if is_half else stored, orientation
