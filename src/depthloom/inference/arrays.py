"""From the arrays and tensors that users hold to what the networks take, and back."""

import operator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from depthloom.errors import InputError, check_size
from depthloom.geometry.padding import Content, find_content
from depthloom.inference.marks import without_top_step

Size = tuple[int, int]
# As floats, a larger picture would be the largest thing in memory.
MOST_FLOAT_PIXELS = 16_000_000


@dataclass(frozen=True)
class Depth:
    """`values` is B×1×H×W float32, with 0 where unmeasured. The rest says how the caller held it."""

    values: Tensor
    leading: tuple[int, ...]
    is_tensor: bool

    @property
    def size(self) -> Size:
        return self.values.shape[2], self.values.shape[3]

    def like(self, maps: Tensor | None) -> Any:
        """`maps` (B×1×H×W) in the caller's form."""
        if maps is None:
            return None
        maps = maps.reshape(self.leading + maps.shape[2:]).to(self.values.device).contiguous()
        return maps if self.is_tensor else maps.numpy()

    def content(self, view: Size) -> Content | None:
        return None if view == self.size else find_content(self.values.cpu().numpy(), view)

    def beside(self, maps: Any) -> Tensor | None:
        """A copy of another of a `Result`'s maps, in the form of `values`."""
        if maps is None:
            return None
        copy = maps.detach().clone() if isinstance(maps, Tensor) else torch.tensor(_as_floats(as_array(maps, "a map")))
        if copy.shape != (*self.leading, *self.size):
            raise InputError(f"the Result has a map of shape {tuple(copy.shape)}, unlike its depth; crop them alike.")
        return copy.to(self.values).reshape(self.values.shape)


def as_depth(depth: Any) -> Depth:
    if isinstance(depth, Depth):
        return depth
    is_tensor = isinstance(depth, Tensor)
    stored: Any = depth if is_tensor else as_array(depth, "depth")
    if not is_tensor and stored.ndim >= 3 and stored.shape[-1] <= 4 and stored.shape[-3] > 0:
        stored = _one_channel(stored)
    shape = tuple(stored.shape)
    if len(shape) not in (2, 3, 4) or (len(shape) == 4 and shape[1] != 1) or 0 in shape[:-2]:
        raise InputError(f"depth has shape {shape}; give H×W, or a batch as B×H×W or B×1×H×W.")
    check_size(shape[-2], shape[-1], "depth")
    if stored.dtype in (bool, torch.bool) or (is_tensor and stored.is_complex()):
        raise InputError(f"depth has type {stored.dtype}; give distances as integers or floats.")
    values, filled = (_clean_tensor if is_tensor else _clean_array)(stored.reshape(-1, 1, *shape[-2:]))
    if not all(filled):
        which = "depth" if len(values) == 1 else f"frame {filled.index(False)} of depth"
        raise InputError(
            f"{which} has no valid point: all are 0, negative, NaN or infinite. Give at least one above 0."
        )
    return Depth(without_top_step(values), shape[:-2], is_tensor)


def as_image(image: Any, frames: int) -> Tensor | None:
    """B×3×H×W, from 0 to 1. A large 8-bit array stays so, until `as_shares` converts the part that is needed."""
    if image is None:
        return None
    is_tensor = isinstance(image, Tensor)
    stored: Any = image.detach() if is_tensor else as_array(image, "image")
    shape = tuple(stored.shape)
    if stored.ndim == 2:
        stored = stored[None, None]
    elif stored.ndim == 3 and frames > 1 and shape[0] == frames:
        stored = stored[:, None]
    elif stored.ndim in (3, 4):
        stored = stored if stored.ndim == 4 else stored[None]
        stored = stored if is_tensor else stored.transpose(0, 3, 1, 2)
    if stored.ndim != 4 or stored.shape[1] not in (1, 3, 4) or len(stored) != frames:
        layout = "3×H×W" if is_tensor else "H×W×3"
        raise InputError(f"image has shape {shape}; give {layout} (RGB) or H×W (grey), one for each depth map.")
    check_size(stored.shape[2], stored.shape[3], "image")
    if not is_tensor and stored.dtype == np.uint8 and stored[0, 0].size > MOST_FLOAT_PIXELS:
        return torch.from_numpy(stored[:, :3].copy("K")).expand(-1, 3, -1, -1)
    pixels: Any = stored[:, :3].to(torch.float32, copy=True) if is_tensor else _as_floats(stored[:, :3], "K")
    pixels /= _white(str(stored.dtype).removeprefix("torch."), pixels)
    return (pixels if is_tensor else torch.from_numpy(pixels)).expand(-1, 3, -1, -1)


def as_shares(image: Tensor | None) -> Tensor | None:
    return image.float().div_(255) if image is not None and image.dtype == torch.uint8 else image


def as_size(size: Any) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise InputError(f"size is {size!r}; give two whole numbers, (height, width).") from None
    check_size(height, width, "size")
    return height, width


def resize_image(image: Tensor | None, size: Size) -> Tensor | None:
    if image is None or image.shape[2:] == size:
        return image
    return functional.interpolate(image, size, mode="bilinear", antialias=True)


def extended_to(maps: Tensor, size: Size) -> Tensor:
    """With its last row and column repeated."""
    right, below = size[1] - maps.shape[3], size[0] - maps.shape[2]
    return functional.pad(maps, (0, right, 0, below), mode="replicate") if right or below else maps


def describe(size: Any) -> str:
    """Sizes in messages are width × height, as picture viewers show them."""
    return f"{size[-1]}×{size[-2]}"


def as_array(value: Any, name: str) -> np.ndarray:
    if isinstance(value, Image.Image) and value.mode in ("P", "PA", "LA", "CMYK", "YCbCr"):
        value = value.convert("RGB")
    try:
        array = value.filled(0) if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array; give a NumPy array or a tensor.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} is a {type(value).__name__} of {array.dtype}; give an array of numbers or a tensor.")
    return array


def _clean_tensor(depth: Tensor) -> tuple[Tensor, list[bool]]:
    """A float32 copy with 0 where unmeasured, and whether each frame has a measurement."""
    values = depth.detach().float().nan_to_num(0, 0, 0).clamp_(min=0)
    return values, (values.flatten(1).amax(1) > 0).tolist()


def _clean_array(depth: np.ndarray) -> tuple[Tensor, list[bool]]:
    """The same in NumPy. PyTorch would leave its threads spinning, on cores that the kernels need."""
    values = _as_floats(depth)
    np.fmax(values, 0, out=values)
    values[values == np.inf] = 0
    return torch.from_numpy(values), (values.max((1, 2, 3)) > 0).tolist()


def _as_floats(array: np.ndarray, order: Literal["C", "K"] = "C") -> np.ndarray:
    """A copy. In order K, channels stay last in memory if they came so."""
    with np.errstate(over="ignore"):
        return np.array(array, np.float32, order=order)


def _one_channel(depth: np.ndarray) -> np.ndarray:
    check_size(depth.shape[-3], depth.shape[-2], "depth")
    first = depth[..., 0]
    if not all(np.array_equal(first, depth[..., channel], equal_nan=True) for channel in range(1, depth.shape[-1])):
        raise InputError(
            f"depth has {depth.shape[-1]} channels that differ, like a colour-mapped picture; give the measured "
            "values as H×W. If you passed the image first, swap the two."
        )
    return first


def _white(dtype: str, pixels: Tensor | np.ndarray) -> float:
    """The value of white: set by the type for 8 and 16 bits, and otherwise 1 or 255."""
    if dtype == "uint8":
        return 255
    if dtype in ("uint16", ">u2"):
        return 65535
    low, high = float(pixels.min()), float(pixels.max())
    # Resampling overshoots a little.
    white = 1 if high <= 1.5 else 255
    if not (low >= -0.25 * white and high <= 1.25 * 255):
        raise InputError(f"image has values from {low:.3g} to {high:.3g}; give 0 to 1 or 0 to 255, not normalised.")
    return white
