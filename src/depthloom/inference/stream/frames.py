"""One frame as the caller holds it, and as the planes that the history works on."""

from typing import Any

import cv2
import numpy as np
import torch

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.projection import project
from depthloom.inference.arrays import Depth, as_array, as_depth, as_image
from depthloom.inference.regrid import regrid


def one_frame(depth: Any) -> Depth:
    given = as_depth(depth)
    if len(given.values) > 1:
        raise InputError(f"depth is a batch of {len(given.values)}; give a Stream one frame at a time.")
    return given


def is_scan(values: Any) -> bool:
    """N×3, or with an intensity and the like behind. No depth map is so narrow."""
    return values.ndim == 2 and 3 <= values.shape[1] <= 6


def projected(scan: Any, calibration: Calibration, size: Size | None) -> Any:
    sparse = project(on_host(scan, "depth"), calibration, size)
    return torch.from_numpy(sparse).to(scan.device) if isinstance(scan, torch.Tensor) else sparse


def is_plain_picture(image: Any) -> bool:
    return type(image) is np.ndarray and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size > 0


def size_of(image: Any) -> Size | None:
    if is_plain_picture(image):
        return image.shape[:2]
    pixels = as_image(image, 1)
    return None if pixels is None else (pixels.shape[2], pixels.shape[3])


def on_grid(given: Depth, size: Size) -> np.ndarray:
    """Its points, where `complete` puts them on a grid of `size`."""
    rows, columns = content.size if (content := given.content(size)) else given.size
    return as_plane(given.values if size == given.size else regrid(given.values[..., :rows, :columns], size)[0])


def covered(given: Depth, size: Size) -> np.ndarray:
    """1 where a pixel of `size` lies in a measured one."""
    return cv2.resize((as_plane(given.values) > 0).view(np.uint8), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def on_host(values: Any, name: str) -> np.ndarray:
    return values.detach().cpu().double().numpy() if isinstance(values, torch.Tensor) else as_array(values, name)


def as_plane(maps: Any) -> np.ndarray:
    """The one frame of an array or a tensor, H×W on the CPU."""
    maps = maps.cpu().numpy() if isinstance(maps, torch.Tensor) else maps
    return maps.reshape(maps.shape[-2:])


def like(given: Depth, plane: np.ndarray) -> Any:
    return given.like(torch.from_numpy(plane)[None, None])
