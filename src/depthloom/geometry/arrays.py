"""Checking the arrays, tensors and images that callers hold, without importing PyTorch."""

from typing import Any

import numpy as np

from depthloom.errors import InputError, check_size


def is_tensor(value: Any) -> bool:
    return hasattr(value, "new_tensor")


def as_array(value: Any, name: str, masked: float = 0) -> np.ndarray:
    """Anything that holds numbers, as a NumPy array. The masked values of a masked array become `masked`."""
    if is_tensor(value):
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy(force=True)
    elif getattr(value, "mode", None) in ("P", "PA", "LA", "CMYK", "YCbCr"):  # a Pillow image that is not RGB or grey
        value = value.convert("RGB")
    elif isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.float64) if masked else value, masked)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array; give a NumPy array or a tensor.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} is a {type(value).__name__} of {array.dtype}; give an array of numbers or a tensor.")
    return array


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
    """The value of white in an array or a tensor: set by the type for 8 and 16 bits, and otherwise 1 or 255."""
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
