"""Colour and grey images, with their EXIF rotation applied where the depth map needs it."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from PIL import ExifTags, Image

from depthloom.errors import MAX_PIXELS, InputError, check_size
from depthloom.io.reading import decoding, existing_file

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm")

Exif = Literal["auto", "apply", "ignore"]

_WRITTEN_AS = {".jpg": "JPEG", ".tif": "TIFF", ".pgm": "PPM", ".pfm": "PPM"}  # Pillow's names, if not the suffix


def read_image(path: str | Path, fits: tuple[int, int] | None = None, exif: Exif = "auto") -> np.ndarray:
    """Read an image as uint8 H×W×3 RGB.

    `fits` is the (height, width) of the matching depth map or calibration. With `exif="auto"`, a 90° EXIF rotation is
    applied only if it makes the image portrait or landscape like `fits`. If that cannot decide, it is an error.
    """
    path = existing_file(path)
    if path.suffix.lower() in (".heic", ".heif"):
        raise InputError(f"{path} is HEIF, which is not read; export it as JPEG or PNG.")
    with path.open("rb") as stream:
        return decode_image(stream, path, fits, exif)


def read_orientation(path: Path) -> tuple[int, tuple[int, int]]:
    """An image's EXIF orientation, and its (height, width) as stored."""
    with existing_file(path).open("rb") as stream, decoding(path, "an image"):
        picture = open_picture(stream, path)
        orientation = _orientation(picture)
    is_swapped = picture.format == "TIFF" and orientation >= 5  # Pillow reports a TIFF's size after rotation
    return orientation, picture.size if is_swapped else (picture.height, picture.width)


def decode_image(
    stream: BinaryIO, source: object, fits: tuple[int, int] | None = None, exif: Exif = "auto"
) -> np.ndarray:
    with decoding(source, "an image"):
        picture = open_picture(stream, source)
        orientation = _orientation(picture)
        is_deep = picture.mode.startswith(("I", "F"))
        pixels = stretch_grey(np.asarray(picture)) if is_deep else np.array(picture.convert("RGB"))
    if picture.format == "TIFF":  # Pillow has already rotated it, so undo that
        pixels = turned(pixels, reverse_of(orientation))
    if orientation == 1 or exif != "auto":
        wants_turn = exif == "apply"
    elif orientation >= 5 and fits is not None and fits[0] != fits[1] and pixels.shape[0] != pixels.shape[1]:
        wants_turn = (pixels.shape[0] > pixels.shape[1]) != (fits[0] > fits[1])  # one is portrait, the other landscape
    else:
        raise InputError(
            f"{source} has an EXIF rotation (orientation {orientation}), and the sizes do not show whether the depth "
            "matches the picture as displayed or as stored. Pass --exif apply or --exif ignore."
        )
    return np.ascontiguousarray(turned(pixels, orientation) if wants_turn else pixels)


def encode_picture(pixels: np.ndarray, suffix: str) -> bytes:
    """Encode a map or an RGB image in memory. The caller writes the bytes, since Pillow misses a full disk."""
    stream, name = BytesIO(), _WRITTEN_AS.get(suffix.lower(), suffix[1:].upper())
    if name == "PNG":  # OpenCV takes half of Pillow's time
        import cv2

        ordered = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        return cv2.imencode(".png", ordered)[1].tobytes()
    Image.fromarray(pixels).save(stream, name, **({"quality": 92} if name in ("JPEG", "WEBP") else {}))
    return stream.getvalue()


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate or mirror stored pixels for display, as the EXIF or TIFF `orientation` (1 to 8) says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def reverse_of(orientation: int) -> int:
    """The orientation that undoes `orientation`. All but the quarter turns undo themselves."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def open_picture(stream: BinaryIO, source: object) -> Image.Image:
    """Read only the header, and refuse an absurd size before any pixel is decoded."""
    try:
        picture = Image.open(stream, formats=("PNG", "JPEG", "PPM", "BMP", "TIFF", "WEBP"))
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{source} is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink or crop it."
        ) from error
    except Image.UnidentifiedImageError as error:
        raise ValueError("no PNG, JPEG, TIFF, BMP, WebP or PGM header") from error
    check_size(picture.height, picture.width, str(source))
    return picture


def stretch_grey(grey: np.ndarray) -> np.ndarray:
    """Convert 16-bit or float grey to uint8 RGB. The maximum becomes white, as infrared often fills only 10-12 bits."""
    levels = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    levels *= 255 / (levels.max() or 1)
    return np.repeat(levels.round().astype(np.uint8)[..., None], 3, axis=2)


def _orientation(picture: Image.Image) -> int:
    tag = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(2, 9) else 1
