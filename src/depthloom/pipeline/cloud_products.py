"""The cloud of a frame, as the cloud options describe it."""

import cv2
import numpy as np

from depthloom.captures.frame import Frame, resize_image
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.cloud_arguments import as_maps
from depthloom.geometry.clouds import lifted
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import land
from depthloom.pipeline import products
from depthloom.pipeline.settings import Outputs
from depthloom.result import Result

_SATURATED = 0.98 * 65535  # depth cameras store "too far" at the end of the 16-bit range


def frame_cloud(frame: Frame, result: Result, outputs: Outputs, step: float = 1.0) -> Cloud:
    """What --cloud writes. `step` is the metres in the unit of a --max-uncertainty that is no percentage."""
    cloud = whole_cloud(frame, result, outputs, step)
    return cloud if outputs.cloud_voxel is None else cloud.thinned(outputs.cloud_voxel)


def whole_cloud(frame: Frame, result: Result, outputs: Outputs, step: float) -> Cloud:
    """Before any thinning. Without an image, its colours are the depth's."""
    maps = as_maps(result)
    camera = products.metric_camera(frame, "--cloud").resized(maps.size)
    certain = products.certain(result, outputs.max_uncertainty, step)
    if frame.stored == np.uint16 and frame.unit is not None and frame.measured.max() >= _SATURATED * frame.unit:
        certain = certain & (maps.depth < _SATURATED * frame.unit)
    if frame.image is None:
        picture = products.ground_scale(result).colours(maps.depth)
    else:
        picture = resize_image(frame.image, maps.size)
    reflectance = _reflectance(frame, camera) if outputs.cloud_suffix == ".bin" else None
    cloud = lifted(maps, camera, certain, picture, outputs.cloud_normals, reflectance)
    transform = cloud_from_camera(frame, outputs)
    return cloud if transform is None else cloud.moved(transform)


def cloud_from_camera(frame: Frame, outputs: Outputs) -> np.ndarray | None:
    """The transform into --cloud-frame, unless that is the camera's."""
    if outputs.cloud_frame == "world":
        if frame.world_from_camera is None:
            raise InputError("--cloud-frame world needs the camera's pose, and this frame has none; give --poses.")
        return frame.world_from_camera
    if outputs.cloud_frame == "lidar":
        if (camera_from_lidar := products.metric_camera(frame, "--cloud").camera_from_lidar) is None:
            raise InputError("--cloud-frame lidar needs to know where the LiDAR is; give --calib a camera_from_lidar.")
        return np.linalg.inv(camera_from_lidar)
    return None


def _reflectance(frame: Frame, camera: Calibration) -> np.ndarray:
    """For each pixel, that of the return which lands nearest; 0 if the scan has none."""
    assert camera.size is not None
    if frame.scan is None or frame.scan.intensity is None:
        return np.zeros(camera.size, np.float32)
    index, pixels, z = land(frame.scan.points, camera)
    order = np.argsort(-z)  # of those in one pixel, the nearest is written last
    columns, rows = pixels[order].T
    is_empty = np.ones(camera.size, np.uint8)
    is_empty[rows, columns] = 0
    _, nearest = cv2.distanceTransformWithLabels(is_empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    labels = np.asarray(nearest, np.int32)
    by_label = np.zeros(labels.max() + 1, np.float32)
    by_label[labels[rows, columns]] = np.nan_to_num(frame.scan.intensity[index[order]])
    return by_label[labels]
