"""Converts users' arrays and tensors to the arrays that the models take, and converts results back."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from depthloom.errors import InputError, check_size
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import (
    Content,
    Size,
    as_array,
    channels_first,
    find_content,
    is_tensor,
    resize_image,
    white_of,
)
from depthloom.inference.screening import top_step
from depthloom.ops.arrays import torch
from depthloom.result import Result

REGRID_PIXELS_AT_ONCE = 2**21  # `regrid` needs about 80 bytes of temporaries per pixel, so it works in chunks


class Viewpoint(NamedTuple):
    """A frame's camera, pose and time, each None if unknown. `History` validates them."""

    calibration: Calibration | None = None
    world_from_camera: Any = None
    stamp: float | None = None
    scan: Any = None  # N×3 LiDAR points, used to estimate the camera's motion when there is no pose


@dataclass(frozen=True)
class DepthInput:
    """`values` is B×1×H×W float32 depth, 0 where unmeasured. The other fields record the form the caller passed."""

    values: np.ndarray
    batch_shape: tuple[int, ...]
    device: Any  # where the caller's tensor was; None for an array
    source: Result | None  # set if the caller passed an earlier `Result` as the depth

    @property
    def size(self) -> Size:
        return self.values.shape[2], self.values.shape[3]

    def in_callers_form(self, result: Result) -> Result:
        """`result` reshaped to the input's batch axes, as NumPy arrays unless the input was a tensor."""

        def converted(maps: np.ndarray) -> Any:
            maps = np.ascontiguousarray(maps.reshape(self.batch_shape + maps.shape[2:]))
            return maps if self.device is None else torch.from_numpy(maps).to(self.device)

        result = Result(*(None if maps is None else converted(maps) for maps in vars(result).values()))
        return result if self.source is None else replace(result, measured=self.source.measured)

    def content(self, view: Size) -> Content | None:
        """The depth's unpadded size and the part of a `view`-sized image that it covers. None if it is not padded."""
        return None if view == self.size else find_content(self.values, view)

    def without_padding(self, view: Size) -> np.ndarray:
        rows, columns = content.size if (content := self.content(view)) else self.size
        return self.values[..., :rows, :columns]

    def on_grid(self, size: Size) -> np.ndarray:
        """The measured pixels, moved to their positions in a map of `size`."""
        return self.values if size == self.size else regrid(self.without_padding(size), size)[0]

    def source_map(self, name: str) -> np.ndarray | None:
        """A copy of the field `name` of `source`, shaped like `values`. None if there is no such map."""
        if (maps := getattr(self.source, name, None)) is None:
            return None
        copy = _float_copy(as_array(maps, "a map"))
        if copy.shape != (*self.batch_shape, *self.size):
            raise InputError(f"the Result has a map of shape {copy.shape}, unlike its depth; crop them alike.")
        return copy.reshape(self.values.shape)


def as_depth(depth: Any, may_be_result: bool) -> DepthInput:
    """Validate depth and zero its invalid values."""
    depth, source = (depth.depth, depth) if may_be_result and isinstance(depth, Result) else (depth, None)
    stored, device = as_array(depth, "depth"), depth.device if is_tensor(depth) else None
    if device is None and stored.ndim >= 3 and 1 <= stored.shape[-1] <= 4 and stored.shape[-3] > 0:
        check_size(stored.shape[-3], stored.shape[-2], "depth")
        stored = one_channel(stored, "depth", " If you passed the image first, swap the two.")
    shape = stored.shape
    if len(shape) not in (2, 3, 4) or (len(shape) == 4 and shape[1] != 1) or 0 in shape[:-2]:
        raise InputError(f"depth has shape {shape}; give H×W, or a batch as B×H×W or B×1×H×W.")
    check_size(shape[-2], shape[-1], "depth")
    if stored.dtype == bool:
        raise InputError("depth has type bool; give distances as integers or floats.")
    values = _float_copy(stored.reshape(-1, 1, *shape[-2:]))
    np.fmax(values, 0, out=values)
    values[values == np.inf] = 0
    for index, frame in enumerate(values):
        if not frame.max() > 0:
            raise InputError(
                f"{'depth' if len(values) == 1 else f'frame {index} of depth'} has no valid point: all are 0, "
                "negative, NaN or infinite. Give at least one above 0."
            )
        if top := top_step(frame):
            frame[frame == top] = 0
    return DepthInput(values, shape[:-2], device, source)


def as_image(image: Any, frames: int) -> np.ndarray | None:
    """The image as B×3×H×W: a view of the caller's if that is uint8, or else floats from 0 to 1."""
    if image is None:
        return None
    pixels = as_array(channels_first(image, frames), "image")
    if pixels.dtype != np.uint8:
        white, pixels = white_of(pixels), _float_copy(pixels, "K")
        pixels /= white
    return pixels if pixels.shape[1] == 3 else np.broadcast_to(pixels, (frames, 3, *pixels.shape[2:]))


def one_channel(array: np.ndarray, name: str, hint: str = "") -> np.ndarray:
    """The first channel of a …×H×W×C array. Raises unless all channels are equal."""
    first, *others = np.moveaxis(array, -1, 0)
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise InputError(
            f"{name} has {array.shape[-1]} channels that differ, like a colour-mapped picture; give the values "
            f"as H×W.{hint}"
        )
    return first


def is_scan(values: Any) -> bool:
    """Whether `values` is N×3 points, perhaps with extra columns such as intensity. No depth map is this narrow."""
    return values.ndim == 2 and 3 <= values.shape[1] <= 6


def image_at(image: Any, size: Size) -> Any:
    """`as_image`'s result, which may be None, resized."""
    if image is None or image.shape[2:] == size:
        return image
    return np.stack([resize_image(frame, size) for frame in image.transpose(0, 2, 3, 1)]).transpose(0, 3, 1, 2)


def regrid(depth: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Move measured pixels to a map of `size`. Also return each output pixel's flat source index in `depth`."""
    flat, (height, width) = depth.ravel(), depth.shape[2:]
    count, unused = len(flat), 1024 * len(flat)
    best: np.ndarray = np.full(len(depth) * size[0] * size[1], unused, np.int64)
    for start in range(0, count, REGRID_PIXELS_AT_ONCE):
        source = start + np.flatnonzero(flat[start : start + REGRID_PIXELS_AT_ONCE] > 0)
        frame, row, column = source // (height * width), source // width % height, source % width
        y, x = (row + 0.5) * (size[0] / height), (column + 0.5) * (size[1] / width)
        new_row, new_column = y.astype(np.int64).clip(max=size[0] - 1), x.astype(np.int64).clip(max=size[1] - 1)
        target = (frame * size[0] + new_row) * size[1] + new_column
        off_centre = (1024 * ((y % 1 - 0.5) ** 2 + (x % 1 - 0.5) ** 2)).astype(np.int64)
        # Where several points land in one pixel, the one nearest to the pixel's centre has the lowest key.
        np.minimum.at(best, target, off_centre * count + source)
    best = best.reshape(len(depth), 1, *size)
    found = best < unused
    best %= count
    return flat[best] * found, best


def describe(size: Any) -> str:
    """Format a (…, height, width) shape as "width×height" for messages."""
    return f"{size[-1]}×{size[-2]}"


def _float_copy(array: np.ndarray, order: Literal["C", "K"] = "C") -> np.ndarray:
    """A float32 copy. Order "K" keeps the memory layout, so a channels-last image stays channels-last."""
    with np.errstate(over="ignore"):
        return np.array(array, np.float32, order=order)
