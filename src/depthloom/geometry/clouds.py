"""From a result to a point cloud."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from depthloom.geometry import cloud_arguments as arguments
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.cloud_arguments import USUAL_LIMIT, Maps
from depthloom.geometry.maps import is_tensor, on_grid
from depthloom.geometry.normals import surface_normals
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import pixel_rays
from depthloom.geometry.validity import certain_pixels, surface_depth

if TYPE_CHECKING:
    from depthloom.result import Result

Axes = Literal["camera", "lidar", "world"]


def to_points(
    result: "Result",
    calibration: Calibration,
    *,
    frame: Axes = "camera",
    world_from_camera: Any = None,
    max_uncertainty: float = USUAL_LIMIT,
    voxel: float | None = None,
) -> Any:
    """One frame's N×3 points, as `--cloud` writes them: an array, or a tensor if the result holds tensors.

    The sky, flying pixels, and estimates whose expected error is over `max_uncertainty` of their depth are left out.
    A return that the camera sees never is. `frame` says whose axes the points have: "lidar" needs a calibration with
    that transform, and "world" the pose `world_from_camera`. `voxel` keeps one point in each cube of that side.
    """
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
    calibration: Calibration,
    image: Any = None,
    *,
    normals: bool = False,
    frame: Axes = "camera",
    world_from_camera: Any = None,
    max_uncertainty: float = USUAL_LIMIT,
    voxel: float | None = None,
) -> Cloud:
    """The `points` of `to_points`, with `is_measured`, the `colours` of `image` and, if asked, `normals`, as arrays."""
    maps = arguments.as_maps(result)
    camera = arguments.camera_of(maps, calibration)
    transform = arguments.frame_from_camera(frame, camera, world_from_camera)
    picture = None if image is None else arguments.as_picture(image, maps.size)
    arguments.check_voxel(voxel, "voxel")
    arguments.check_units(maps, transform)
    cloud = lifted(maps, camera, certain_pixels(maps, max_uncertainty), picture, normals)
    cloud = cloud if transform is None else cloud.moved(transform)
    return cloud if voxel is None else cloud.thinned(voxel)


def cloud_depth(result: "Result", calibration: Calibration, max_uncertainty: float = USUAL_LIMIT) -> np.ndarray:
    """The depth of each pixel that `to_points` gives a point, and 0 elsewhere."""
    maps = arguments.as_maps(result)
    return _point_depths(maps, arguments.camera_of(maps, calibration), certain_pixels(maps, max_uncertainty))[0]


def lifted(
    maps: Maps,
    camera: Calibration,
    certain: np.ndarray,
    picture: np.ndarray | None,
    normals: bool,
    reflectance: np.ndarray | None = None,
) -> Cloud:
    """The cloud in the camera's frame, in row order. `picture` may have another size than the maps."""
    depth, is_measured = _point_depths(maps, camera, certain)
    kept, (x, y) = depth > 0, pixel_rays(camera)
    pixels = np.flatnonzero(kept)
    points = np.empty((len(pixels), 3), np.float32)
    points[:, 2] = z = depth.take(pixels)
    points[:, 0], points[:, 1] = x[kept] * z, y[kept] * z
    cloud = Cloud(
        points, is_measured.take(pixels), reflectance=None if reflectance is None else reflectance.take(pixels)
    )
    if picture is not None:
        cloud = replace(cloud, colours=picture.reshape(-1, 3).take(on_grid(pixels, maps.size, picture.shape[:2]), 0))
    if normals:
        grid = np.stack([x * depth, y * depth, depth])
        cloud = replace(cloud, normals=surface_normals(grid, kept, float(camera.intrinsics[0, 0])))
    return cloud


def _point_depths(maps: Maps, camera: Calibration, certain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `surface_depth`, without the pixels that no ray reaches through the lens."""
    depth, is_measured = surface_depth(maps, certain, camera)
    if not camera.lens.is_ideal:
        depth[np.isnan(pixel_rays(camera)[0])] = 0
    return depth, is_measured
