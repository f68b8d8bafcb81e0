"""A calibration from one camera's keys."""

import re
from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size, rigid
from depthloom.io.calibration.distortion import read_lens
from depthloom.io.calibration.entry import Entry, agreed, numbers
from depthloom.io.calibration.intrinsics import read_projection
from depthloom.io.calibration.keys import is_blank
from depthloom.io.rig import ros_camera


def to_calibration(entry: Entry, rectified: bool) -> Calibration:
    is_rig_file = entry.spells("intrinsics") and (entry.spells("distortion") or entry.spells("distortion_model"))
    if rectified and is_rig_file and not entry.spells("resolution") and "projection_matrix" not in entry:
        warn("a rig file's distortion applies in spite of --rectified; remove it for rectified images.", stacklevel=1)
        rectified = False
    if "depth_camera" not in entry:
        return _camera(entry, ("camera_from_lidar", "lidar_from_camera"), rectified)
    (key, inner), *others = entry.take("depth_camera")
    if others or not isinstance(inner, dict):
        raise InputError(f"{key} must be one mapping, with that camera's intrinsics, width and height.")
    if "camera_from_depth" not in entry and "depth_from_camera" not in entry:
        raise InputError("depth_camera needs camera_from_depth beside it; add that transform.")
    camera = _camera(entry, ("camera_from_depth", "depth_from_camera"), rectified)
    depth_camera = _camera(Entry(inner), ("", ""), False)
    if depth_camera.camera_from_lidar is not None:
        raise InputError("depth_camera has an offset of its own; give it a 3×3, and the offset in camera_from_depth.")
    return replace(camera, depth_camera=depth_camera)


def _camera(entry: Entry, transform_roles: tuple[str, str], rectified: bool) -> Calibration:
    lens = read_lens(entry)
    entry.refuse_unknown()
    rectified_camera = agreed([(key, _padded(key, value)) for key, value in entry.take("projection_matrix")])
    projection, is_open3d = read_projection(entry)
    if projection is None:
        if rectified_camera is None or not (lens.is_ideal or rectified):
            raise InputError("the camera matrix is missing; add intrinsics: {fx: ..., fy: ..., cx: ..., cy: ...}.")
        projection, rectified = rectified_camera * (1, 1, 1, 0), True
    elif rectified_camera is not None and projection[:, 3].any():
        raise InputError("both the camera matrix and the projection matrix are 3×4; keep one.")
    transform = _transform(entry, *transform_roles, is_open3d)
    raw = Calibration.from_projection(projection, transform)
    raw = replace(raw, size=_size(entry, raw.intrinsics[:2, 2]), lens=lens)
    if raw.size and min(raw.size) > 16 and abs(raw.intrinsics[:2, 2]).max() <= 1:
        raise InputError("cx and cy are 1 or less; give the intrinsics in pixels, counted from the top left one.")
    rotation = agreed([(key, numbers(key, value, 9)) for key, value in entry.take("rectification_matrix")])
    if rotation is not None:
        rotation = rotation.reshape(3, 3)
        if rectified_camera is None and not entry.spells("rectification_matrix") and (rotation != np.eye(3)).any():
            raise InputError("R may be a rectification or a pose; add projection_matrix, or use camera_from_lidar.")
    camera = _windowed(ros_camera(raw, rotation, rectified_camera, rectified), entry, rectified)
    camera = replace(camera, time_offset=_time_offset(entry))
    entry.refuse_untaken()
    return camera


def _time_offset(entry: Entry) -> float:
    """Only a rig file's is read. Other tools' keys of that name concern other clocks, with either sign."""
    stated = [(key, value) for key, value in entry.take("time_offset") if not is_blank(value)]
    if not stated or not (entry.spells("camera_from_lidar") or entry.spells("lidar_from_camera")):
        return 0.0
    return float(numbers(*stated[0], 1)[0])


def _padded(key: str, value: object) -> np.ndarray:
    matrix = numbers(key, value, 9, 12).reshape(3, -1)
    return np.pad(matrix, ((0, 0), (0, 4 - matrix.shape[1])))


def _transform(entry: Entry, forward: str, backward: str, is_open3d: bool) -> np.ndarray | None:
    readings = []
    for role in (forward, backward, "extrinsic"):
        for key, value in entry.take(role):
            if role == "extrinsic" and not is_open3d:
                raise InputError(
                    f"{key} does not say which way it goes; name it camera_from_lidar if it takes a point to the "
                    "camera's frame, or else lidar_from_camera."
                )
            matrix = numbers(key, value, 12, 16).reshape(-1, 4)
            matrix = rigid(matrix.T if role == "extrinsic" else matrix)  # Open3D lists it column by column
            if key != "CameraExtrinsicMat" or (matrix != np.eye(4)).any():  # Autoware's mark for "not calibrated"
                readings.append((key, np.linalg.inv(matrix) if role == backward else matrix))
    return agreed(readings)


def _size(entry: Entry, centre: np.ndarray) -> Size | None:
    readings = []
    width, height = entry.number("width"), entry.number("height")
    if (width is None) != (height is None):
        raise InputError(f"the image's {'width' if width is None else 'height'} is missing; add it.")
    if width is not None:
        readings.append(("width, height", np.array([width, height])))
    for role, order in (("resolution", 1), ("image_shape", -1)):
        for key, value in entry.take(role):
            sides = re.sub(r"(?<=[\d ])[x×]", " ", value) if isinstance(value, str) else value
            pair = numbers(key, sides, *((2,) if order == 1 else (2, 3)))[:2][::order]
            if not readings and 2 * abs(pair[::-1] / 2 - centre).max() < abs(pair / 2 - centre).max():
                raise InputError(
                    f"{key} is read as {pair[0]:g} wide and {pair[1]:g} high, but the principal point suggests the "
                    "reverse; give width and height instead."
                )
            readings.append((key, pair))
    size = agreed(readings)
    if size is None or not size.any():  # ROS leaves an unknown size at 0
        return None
    width, height = _whole(size, "width and height")
    return height, width


def _windowed(camera: Calibration, entry: Entry, rectified: bool) -> Calibration:
    """CameraInfo describes the whole sensor; its images are the region of interest, binned."""
    for key, roi in entry.take("roi"):
        if is_blank(roi) or (isinstance(roi, list) and entry.spells("newcameramtx") and not rectified):
            continue  # the second is OpenCV's region in the undistorted image
        parts = ("x_offset", "y_offset", "width", "height")
        if not isinstance(roi, dict) or roi.keys() - {*parts, "do_rectify"}:
            raise InputError(f"{key} is read only as ROS writes it; give it {', '.join(parts)}, or remove it.")
        x, y, width, height = _whole(np.concatenate([numbers(part, roi.get(part, 0), 1) for part in parts]), key)
        if x or y or width or height:
            camera = camera.cropped(y, x, (height, width))
    across, down = _whole(np.array([entry.number(role) or 1 for role in ("binning_x", "binning_y")]), "binning")
    return camera.binned(down, across)


def _whole(values: np.ndarray, what: str) -> list[int]:
    if not ((values % 1 == 0) & (values >= 0)).all():
        raise InputError(f"{what} must be whole numbers of pixels, not {', '.join(f'{value:g}' for value in values)}.")
    return [int(value) for value in values]
