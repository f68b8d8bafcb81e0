"""Convert, check and resize depth maps and images. It never imports PyTorch, and OpenCV or Pillow only to resize."""

import operator
from typing import Any, NamedTuple

import numpy as np

from depthloom.errors import InputError, check_size

Size = tuple[int, int]  # height, width
DENSE_SHARE = 0.25  # fraction of pixels measured: a 128-line LiDAR stays below this, and a depth camera above
_PADDED_TO = 4  # RealSense's decimation filter pads each side to a multiple of this


def is_tensor(value: Any) -> bool:
    return hasattr(value, "new_tensor")


def as_array(value: Any, name: str, masked: float = 0) -> np.ndarray:
    """Convert an array, tensor, image or list to a NumPy array. Masked entries get the value `masked`."""
    if is_tensor(value):
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy(force=True)
    elif getattr(value, "mode", None) in ("P", "PA", "LA", "CMYK", "YCbCr"):  # a Pillow image that is not RGB or grey
        value = value.convert("RGB")
    elif isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.float64) if masked else value, masked)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths; give a rectangular array or a tensor.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} is a {type(value).__name__} of {array.dtype}; give an array of numbers or a tensor.")
    return array


def as_size(size: Any) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise InputError(f"size is {size!r}; give two whole numbers, (height, width).") from None
    check_size(height, width, "size")
    return height, width


def channels_first(image: Any, frames: int) -> Any:
    """A checked B×C×H×W view of the caller's array or tensor, where C is 1 or 3."""
    stored = image.detach() if is_tensor(image) else as_array(image, "image")
    shape = tuple(stored.shape)
    if stored.ndim == 2:
        stored = stored[None, None]
    elif stored.ndim == 3 and frames > 1 and shape[0] == frames:
        stored = stored[:, None]
    elif stored.ndim in (3, 4):
        stored = stored if stored.ndim == 4 else stored[None]
        stored = stored if is_tensor(image) else stored.transpose(0, 3, 1, 2)
    if stored.ndim != 4 or stored.shape[1] not in (1, 3, 4) or len(stored) != frames:
        layout = "3×H×W" if is_tensor(image) else "H×W×3"
        raise InputError(f"image has shape {shape}; give {layout} (RGB) or H×W (grey), one for each depth map.")
    check_size(stored.shape[2], stored.shape[3], "image")
    return stored[:, :3]


def white_of(pixels: Any) -> int:
    """The value of white: 255 for uint8, 65535 for uint16, and for other types 1 or 255, judged by the maximum."""
    if (dtype := str(pixels.dtype).removeprefix("torch.")) in ("uint8", "uint16", ">u2"):
        return 255 if dtype == "uint8" else 65535
    low, high = float(pixels.min()), float(pixels.max())
    white = 1 if high <= 1.5 else 255  # resampling overshoots a little
    if not (low >= -0.25 * white and high <= 1.25 * 255):
        raise InputError(f"image has values from {low:.3g} to {high:.3g}; give 0 to 1 or 0 to 255, not normalised.")
    return white


def as_rgb8(image: Any) -> np.ndarray:
    """One image as H×W×3 uint8. It may share memory with the caller's."""
    pixels = np.moveaxis(as_array(channels_first(image, 1)[0], "image"), 0, -1)
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * np.float32(255 / white_of(pixels))).clip(0, 255).astype(np.uint8)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[0], pixels.shape[1]


def scaled(size: Size, zoom: float) -> Size:
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def same_shape(first: Size, second: Size) -> bool:
    """Whether one size is the other scaled, to within a pixel of rounding."""
    small, large = sorted((first, second))
    return abs(small[0] * large[1] - small[1] * large[0]) < max(large)


def shows_same_view(first: Size, second: Size) -> bool:
    """Whether the aspect ratios agree within 2 %, as those of a depth camera and its colour camera do."""
    return _aspect_error(first, second) <= 0.02


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize by area averaging when shrinking, and bilinearly when enlarging."""
    if size_of(image) == size:
        return image
    import cv2

    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if size[1] < image.shape[1] else cv2.INTER_LINEAR)


def resize_nearest(values: np.ndarray, size: Size) -> np.ndarray:
    """Nearest-neighbour resize, for dense depth and masks, whose values must not be blended."""
    import cv2

    numbers = values.view(np.uint8) if values.dtype == bool else values
    return cv2.resize(numbers, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).astype(values.dtype, copy=False)


def pillow_resize(values: np.ndarray, size: Size, cubic: bool = False) -> np.ndarray:
    """Resize with Pillow, which anti-aliases, unlike OpenCV. The benchmarks' published scores rely on its filters."""
    from PIL.Image import Resampling, fromarray

    return np.array(fromarray(values).resize(size[::-1], Resampling.BICUBIC if cubic else Resampling.BILINEAR))


def resize_sparse(depth: np.ndarray, size: Size) -> np.ndarray:
    """Move each measurement to its new pixel, as resampling would lose most. On a collision, keep the least depth."""
    places, nearest = np.flatnonzero(depth > 0), np.full(size, np.inf, np.float32)
    np.minimum.at(nearest.ravel(), on_grid(places, depth.shape, size), depth.take(places))
    return np.nan_to_num(nearest, posinf=0)


def on_grid(places: np.ndarray, size: tuple[int, ...], other: tuple[int, ...]) -> np.ndarray:
    """Convert flat pixel indices (`places`) in a map of `size` to indices in that map resized to `other`."""
    if size == other:
        return places
    rows, columns = np.divmod(places, size[1])
    return (2 * rows + 1) * other[0] // (2 * size[0]) * other[1] + (2 * columns + 1) * other[1] // (2 * size[1])


def is_dense(depth: np.ndarray) -> bool:
    """Whether enough pixels are measured for `depth` to be a depth camera's map rather than projected points."""
    return int(np.count_nonzero(depth > 0)) > DENSE_SHARE * depth.size


def is_implausibly_far(depth: np.ndarray) -> bool:
    """Whether most nonzero depths exceed 500, which suggests millimetres rather than metres."""
    return bool(np.count_nonzero(depth > 500) > np.count_nonzero(depth != 0) / 2)


class Content(NamedTuple):
    """The extent of a decimated depth map, excluding the rows and columns of zeros that pad it."""

    size: Size
    covered: Size  # the size of the image region that the unpadded map covers, in image pixels


def find_content(depth: np.ndarray, view: Size) -> Content | None:
    """Detect decimation padding in …×H×W `depth`, given its image's size `view`. Return None if there is none."""
    size = height, width = depth.shape[-2:]
    # Undetected padding would be stretched over the image, shifting the far edge by up to three depth pixels.
    if height % _PADDED_TO or width % _PADDED_TO or view[1] <= width:
        return None
    candidates = [
        (rows, columns)
        for rows in range(height, height - _PADDED_TO, -1)
        for columns in range(width, width - _PADDED_TO, -1)
        if not depth[..., rows:, :].any() and not depth[..., columns:].any()
    ]
    for factor in range(2, 9):
        if (small := (view[0] // factor, view[1] // factor)) != size and small in candidates:
            return Content(small, (small[0] * factor, small[1] * factor))
    # No whole decimation factor fits, so choose the unpadded size whose aspect ratio is closest to the image's.
    best = min(candidates, key=lambda each: _aspect_error(each, view))
    is_padded = _aspect_error((height, width), view) > max(3 * _aspect_error(best, view), 1 / width)
    return Content(best, view) if is_padded else None


def _aspect_error(first: Size, second: Size) -> float:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1)
