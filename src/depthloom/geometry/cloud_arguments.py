"""Checking what `to_points` and `to_cloud` are given, and bringing it to NumPy."""

import math
from numbers import Real
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, fit
from depthloom.geometry.maps import Size, as_array, as_rgb8, is_implausibly_far, on_grid, same_shape, size_of
from depthloom.geometry.poses import rigid

USUAL_LIMIT = 0.05  # of a pixel's expected error, as a share of its depth

_SMALLEST_VOXEL = 1e-9
_OTHER_UNIT = 10  # no model moves most of its measurements by this factor


class Maps(NamedTuple):
    """One frame of a `Result`, as float32 arrays."""

    depth: np.ndarray
    uncertainty: np.ndarray | None
    sky: np.ndarray | None
    measured: np.ndarray | None

    @property
    def size(self) -> Size:
        return size_of(self.depth)


def as_maps(result: Any) -> Maps:
    if not all(hasattr(result, name) for name in Maps._fields) or result.depth is None:
        raise InputError(
            f"result is a {type(result).__name__}; give what complete, denoise or upsample returned, or Result(depth)."
        )
    maps = Maps._make(_map(getattr(result, name), name) for name in Maps._fields)
    for values in (maps.uncertainty, maps.sky):
        if values is not None and values.shape != maps.size:
            raise InputError(f"the Result has a map of shape {values.shape}, unlike its depth; crop them alike.")
    return maps


def camera_of(maps: Maps, calibration: Any) -> Calibration:
    """The calibration on the result's grid, whether it describes that, the input's, or a scaled copy."""
    if not isinstance(calibration, Calibration):
        raise InputError(f"calibration must come from read_calibration, not be a {type(calibration).__name__}.")
    if calibration.size == maps.size:
        return calibration
    others = [] if maps.measured is None else [size_of(maps.measured)]
    return fit(calibration, [maps.size, *others]).resized(maps.size)


def as_picture(image: Any, size: Size) -> np.ndarray:
    """uint8 RGB, H×W×3, at its own size."""
    pixels = as_rgb8(image)
    if not same_shape(size_of(pixels), size):
        raise InputError(
            f"image is {pixels.shape[1]}×{len(pixels)}; give the view of the {size[1]}×{size[0]} depth, at any size."
        )
    return pixels


def frame_from_camera(frame: Any, camera: Calibration, world_from_camera: Any) -> np.ndarray | None:
    """None for the camera's own frame."""
    if not isinstance(frame, str) or frame not in ("camera", "lidar", "world"):
        raise InputError(f"frame is {frame!r}; give 'camera', 'lidar' or 'world'.")
    if (frame == "world") != (world_from_camera is not None):
        raise InputError("frame='world' and world_from_camera, the camera's pose, go together; give both or neither.")
    if frame == "lidar":
        if camera.camera_from_lidar is None:
            raise InputError("the calibration does not say where the LiDAR is; add camera_from_lidar to it.")
        return np.linalg.inv(camera.camera_from_lidar)
    return None if frame == "camera" else rigid(as_array(world_from_camera, "world_from_camera"))


def check_units(maps: Maps, transform: np.ndarray | None) -> None:
    """A cloud joins the depth, the measurements and the transform, so they need one unit."""
    if maps.measured is not None:
        places = np.flatnonzero(maps.measured > 0)
        estimates = maps.depth.take(on_grid(places, maps.measured.shape, maps.size))
        ratios = maps.measured.take(places)[estimates > 0] / estimates[estimates > 0]
        if len(ratios) and not 1 / _OTHER_UNIT < (ratio := np.median(ratios)) < _OTHER_UNIT:
            raise InputError(f"the Result's measured is {ratio:.3g} times its depth; convert both to one unit.")
    if transform is not None and transform[:3, 3].any() and is_implausibly_far(maps.depth):
        warn("most of the depth is beyond 500, and the transform must be in its unit; is it in mm?", stacklevel=3)


def check_limit(limit: Any, maps: Maps) -> None:
    if not isinstance(limit, Real) or not float(limit) >= 0:
        raise InputError(
            f"max_uncertainty is {limit!r}; give a share of depth, such as 0.05, or math.inf for no limit."
        )
    if maps.uncertainty is None and limit not in (USUAL_LIMIT, math.inf):
        raise InputError("the Result has no uncertainty for max_uncertainty to limit; use a -lite model, or drop it.")


def check_voxel(voxel: Any, name: str) -> None:
    if voxel is None:
        return
    if isinstance(voxel, bool) or not isinstance(voxel, Real) or not _SMALLEST_VOXEL <= float(voxel) < math.inf:
        raise InputError(f"{name} is {voxel!r}; give the side of a cube, such as 0.1 for 10 cm.")


def _map(value: Any, name: str) -> np.ndarray | None:
    if value is None:
        return None
    values = as_array(value, f"the Result's {name}")
    if values.ndim < 2 or not values.size or math.prod(values.shape[:-2]) != 1:
        raise InputError(
            f"the Result's {name} has shape {values.shape}, and a cloud is of one H×W frame; of a batch, give "
            "each frame a Result of its own, with every map indexed alike."
        )
    return np.ascontiguousarray(values.reshape(values.shape[-2:]), np.float32)
