"""Operations on B×C×H×W maps that NumPy and PyTorch spell differently, so that one `forward` takes either kind.

`torch` and `functional` here import PyTorch when they are first used, which only a tensor brings about.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from depthloom.geometry.maps import Size

Array: TypeAlias = Any  # a NumPy array or a tensor


def _deferred(name: str) -> Any:
    module = ModuleType(name)
    vars(module)["__getattr__"] = lambda attribute: getattr(import_module(name), attribute)
    return module


torch, functional, cv2 = map(_deferred, ("torch", "torch.nn.functional", "cv2"))


def namespace(maps: Array) -> Any:
    """`numpy` or `torch`. Callers keep to the functions and the keywords (`axis`, `keepdims`) that both have."""
    return np if isinstance(maps, np.ndarray) else torch


def is_traced() -> bool:
    """Whether PyTorch is exporting or compiling. Tracers cannot see inside kernels, so they need plain PyTorch."""
    return "torch" in sys.modules and (torch.compiler.is_compiling() or torch.jit.is_tracing())


def may_branch(maps: Array) -> bool:
    """Whether code may branch on the values of `maps`. A trace or a CUDA graph would record only one branch."""
    return isinstance(maps, np.ndarray) or (maps.is_cpu and not is_traced())


def detached(maps: Array) -> Array:
    return maps if isinstance(maps, np.ndarray) else maps.detach()


def cast(maps: Array, like: Array) -> Array:
    return maps.astype(like.dtype) if isinstance(maps, np.ndarray) else maps.to(like.dtype)


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_zeros(shape)


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits) if isinstance(logits, np.ndarray) else logits.sigmoid()


def joined(*maps: Array) -> Array:
    return namespace(maps[0]).concatenate(maps, axis=1)


def padded(maps: Array, sides: tuple[int, int, int, int], repeat: bool = False) -> Array:
    """Add columns on the left and the right, and rows above and below: zeros, or else the border repeated."""
    if isinstance(maps, np.ndarray):
        return np.pad(maps, ((0, 0), (0, 0), sides[2:], sides[:2]), "edge" if repeat else "constant")
    return functional.pad(maps, sides, mode="replicate" if repeat else "constant")


def resized(maps: Array, size: Size, mode: Literal["bilinear", "bicubic", "nearest"] = "bilinear") -> Array:
    """`maps` at `size`, with no anti-aliasing. It may be `maps` itself."""
    if not is_traced() and maps.shape[2:] == tuple(size):
        return maps
    if not isinstance(maps, np.ndarray):
        return functional.interpolate(maps, size, mode=mode)
    if mode == "nearest" and (size[0] % maps.shape[2] or size[1] % maps.shape[3]):  # OpenCV would break ties otherwise
        for axis, side in enumerate(size, 2):
            at = np.arange(side, dtype=np.float32) * np.float32(maps.shape[axis] / side)
            maps = maps.take(at.astype(np.intp), axis, mode="clip")
        return maps
    how = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC, "nearest": cv2.INTER_NEAREST}[mode]
    return by_plane(lambda plane, out: cv2.resize(plane, size[::-1], out, interpolation=how), maps, size)


def sampled(maps: np.ndarray, size: Size) -> np.ndarray:
    """`maps` at `size`, with each pixel taken from the one under its centre."""
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(maps.shape[2:], size, strict=True))
    return maps.take(rows, 2).take(columns, 3)


def enlarged(maps: Array, factor: int, size: Size, mode: Literal["bilinear", "nearest"] = "bilinear") -> Array:
    """`maps` enlarged by exactly `factor`, and cropped to `size`."""
    return resized(maps, (factor * maps.shape[2], factor * maps.shape[3]), mode)[..., : size[0], : size[1]]


def pooled(maps: Array, side: int = 2) -> Array:
    """The mean of each block of `side` × `side` pixels. Blocks at the far borders may be smaller."""
    if not isinstance(maps, np.ndarray):
        if side == 2 and is_traced():  # the same, but OpenVINO refuses a window that is larger than the map
            return functional.avg_pool2d(padded(maps, (0, 1, 0, 1), repeat=True), 2)
        return functional.avg_pool2d(maps, side, ceil_mode=True, count_include_pad=False)
    below, right = (-length % side for length in maps.shape[2:])
    whole = padded(maps, (0, right, 0, below)) if below or right else maps
    size = whole.shape[2] // side, whole.shape[3] // side
    means = by_plane(lambda plane, out: cv2.resize(plane, size[::-1], out, interpolation=cv2.INTER_AREA), whole, size)
    means[..., -1, :] *= side / (side - below)
    means[..., -1] *= side / (side - right)
    return means


def shuffled(maps: Array) -> Array:
    """Double the size: each four channels become the pixels of a 2×2 cell."""
    if not isinstance(maps, np.ndarray):
        return functional.pixel_shuffle(maps, 2)
    out = np.empty((len(maps), maps.shape[1] // 4, 2 * maps.shape[2], 2 * maps.shape[3]), maps.dtype)
    for pixel in range(4):
        out[..., pixel // 2 :: 2, pixel % 2 :: 2] = maps[:, pixel::4]
    return out


def by_plane(work: Callable[[np.ndarray, np.ndarray], object], maps: np.ndarray, size: Size) -> np.ndarray:
    """Call `work(plane, out)` for each H×W plane of `maps`, as OpenCV takes no batches."""
    out = np.empty((*maps.shape[:2], *size), maps.dtype)
    for index in np.ndindex(maps.shape[:2]):
        work(maps[index], out[index])
    return out
