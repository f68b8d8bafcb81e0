"""Turn a predicted depth map (a `Result`) into a point cloud."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, as_calibration, fit
from depthloom.geometry.maps import as_array, as_rgb8, is_implausibly_far, is_tensor, on_grid, same_shape, size_of
from depthloom.geometry.normals import surface_normals
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.poses import rigid
from depthloom.geometry.projection import pixel_rays
from depthloom.geometry.validity import USUAL_LIMIT, Maps, as_maps, valid_frames

if TYPE_CHECKING:
    from depthloom.result import Result

_UNIT_MISMATCH = 10  # if measured and predicted depth typically differ by this factor, their units differ


def to_points(
    result: "Result",
    calibration: Any,
    *,
    frame: Literal["camera", "lidar", "world"] = "camera",
    world_from_camera: Any = None,
    max_uncertainty: float = USUAL_LIMIT,
    voxel: float | None = None,
) -> Any:
    """The N×3 points of `to_cloud`, which explains the keywords: an array, or a tensor if the result holds tensors."""
    points = to_cloud(
        result,
        calibration,
        frame=frame,
        world_from_camera=world_from_camera,
        max_uncertainty=max_uncertainty,
        voxel=voxel,
    ).points
    if not is_tensor(result.depth):
        return points
    empty = result.depth.new_empty(0)
    return (empty.double() if points.dtype == np.float64 else empty.float()).new_tensor(points)


def to_cloud(
    result: "Result",
    calibration: Any,
    image: Any = None,
    *,
    normals: bool = False,
    frame: Literal["camera", "lidar", "world"] = "camera",
    world_from_camera: Any = None,
    max_uncertainty: float = USUAL_LIMIT,
    voxel: float | None = None,
) -> Cloud:
    """One frame's points as `--cloud` writes them, with the colours of `image` and, if asked, normals, as arrays.

    `calibration` comes from `read_calibration`, or is a 3×3 camera matrix or a camera SDK's intrinsics object.
    Each pixel of `result.valid` gives a point, and `max_uncertainty` moves that mask's limit, as a share of depth.
    `frame` chooses the axes: "lidar" needs a calibration with that transform, and "world" the pose
    `world_from_camera`. `voxel` keeps one point in each cube of that side.
    """
    maps = as_maps(result)
    camera = _camera_of(maps, calibration)
    transform = _frame_from_camera(frame, camera, world_from_camera)
    picture = None if image is None else as_rgb8(image)
    if picture is not None and not same_shape(size_of(picture), maps.size):
        raise InputError(f"image has shape {picture.shape} and the depth {maps.size}; give the view, at any size.")
    check_voxel(voxel, "voxel")
    _check_units(maps, transform)
    cloud = lifted(maps, camera, valid_frames(maps, max_uncertainty), picture, normals)
    cloud = cloud if transform is None else cloud.moved(transform)
    return cloud if voxel is None else cloud.thinned(voxel)


def lifted(
    maps: Maps,
    camera: Calibration,
    valid: np.ndarray,
    picture: np.ndarray | None,
    normals: bool,
    reflectance: np.ndarray | None = None,
) -> Cloud:
    """Unproject the `valid` pixels into the camera's frame, in row order. `picture` may have any resolution."""
    (x, y), depth = pixel_rays(camera), maps.depth
    kept = valid if camera.lens.is_ideal else valid & ~np.isnan(x)  # a ray is NaN outside the lens model's field
    is_measured = np.zeros(maps.size, bool)
    is_measured.put(maps.measurements()[1], True)
    pixels, focal = np.flatnonzero(kept), float(camera.intrinsics[0, 0])
    points = np.empty((len(pixels), 3), np.float32)
    points[:, 2] = z = depth.take(pixels)
    points[:, 0], points[:, 1] = x[kept] * z, y[kept] * z
    return Cloud(
        points,
        is_measured.take(pixels),
        None if picture is None else picture.reshape(-1, 3).take(on_grid(pixels, maps.size, size_of(picture)), 0),
        surface_normals(np.where(kept, [x * depth, y * depth, depth], 0), kept, focal) if normals else None,
        None if reflectance is None else reflectance.take(pixels),
        None if maps.uncertainty is None else maps.uncertainty.take(pixels),
    )


def _camera_of(maps: Maps, calibration: Any) -> Calibration:
    """Resize `calibration` to `maps.size`. It may be for the output size, the input size, or a scaled copy."""
    if (calibration := as_calibration(calibration)).size == maps.size:
        return calibration
    others = [] if maps.measured is None else [size_of(maps.measured)]
    return fit(calibration, [maps.size, *others]).resized(maps.size)


def _frame_from_camera(frame: Any, camera: Calibration, world_from_camera: Any) -> np.ndarray | None:
    """The 4×4 transform from the camera's frame to `frame`, or None if `frame` is "camera"."""
    if not isinstance(frame, str) or frame not in ("camera", "lidar", "world"):
        raise InputError(f"frame is {frame!r}; give 'camera', 'lidar' or 'world'.")
    if (frame == "world") != (world_from_camera is not None):
        raise InputError("frame='world' and world_from_camera, the camera's pose, go together; give both or neither.")
    if frame == "lidar":
        if camera.camera_from_lidar is None:
            raise InputError("the calibration does not say where the LiDAR is; add camera_from_lidar to it.")
        return np.linalg.inv(camera.camera_from_lidar)
    return None if frame == "camera" else rigid(as_array(world_from_camera, "world_from_camera"))


def _check_units(maps: Maps, transform: np.ndarray | None) -> None:
    """Check that the predicted depth, the measured depth and the transform's translation share one length unit."""
    if maps.measured is not None:
        places = np.flatnonzero(maps.measured > 0)
        estimates = maps.depth.take(on_grid(places, maps.measured.shape, maps.size))
        ratios = maps.measured.take(places)[estimates > 0] / estimates[estimates > 0]
        if len(ratios) and not 1 / _UNIT_MISMATCH < (ratio := np.median(ratios)) < _UNIT_MISMATCH:
            raise InputError(f"the Result's measured is {ratio:.3g} times its depth; convert both to one unit.")
    if transform is not None and transform[:3, 3].any() and is_implausibly_far(maps.depth):
        warn("most of the depth is beyond 500, and the transform must be in its unit; is it in mm?", stacklevel=3)


def check_voxel(voxel: Any, name: str) -> None:
    is_length = isinstance(voxel, Real) and not isinstance(voxel, bool) and 1e-9 <= float(voxel) < math.inf
    if voxel is not None and not is_length:
        raise InputError(f"{name} is {voxel!r}; give the side of a cube, such as 0.1 for 10 cm.")
