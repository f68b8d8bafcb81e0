"""The camera behind a ROS topic of pictures: raw or rectified, and where it stands from the frame that it names."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.captures.transform_tree import TransformTree, inverted
from depthloom.geometry.calibration import Calibration, Size, same_shape
from depthloom.geometry.projection import image_coordinates
from depthloom.ros.camera_info import CameraInfo, named_rectified

Neighbour = tuple[str, CameraInfo]  # another camera's frame and info


class Camera(NamedTuple):
    calibration: Calibration | None  # with no transform
    frame: str
    camera_from_frame: np.ndarray
    note: str = ""  # which of CameraInfo's two it is, where they differ


def camera_of(
    info: CameraInfo,
    frame: str,
    topic: str,
    size: Size | None,
    rectified: bool | None,
    tree: TransformTree,
    neighbours: Sequence[Neighbour] = (),
) -> Camera:
    """`topic` and `size` are those of the pictures, and `rectified` is the user's word on them."""
    turn, offset = info.rectification, info.offset
    misfits = info.fits_only_rectified(size)
    # kitti2bag keeps K, D and R from before the pictures were rectified and cropped. Its TF is from after.
    is_converted = misfits and not np.allclose(turn, np.eye(4))
    if rectified is None:
        rectified = named_rectified(topic) or is_converted
        if misfits and not named_rectified(topic):
            taken = "rectified" if rectified else "raw"
            message = f"K does not fit the pictures on {topic}, and P does. They are taken as {taken}"
            warn(f"{message}; --rectified or --raw settles it.", stacklevel=1)

    mount = turn if rectified and not is_converted else np.eye(4)
    if offset.any() and not is_converted:
        first = next((other for name, other in neighbours if name == frame and not other.offset.any()), None)
        if first is None and has_own_frame(frame, offset, tree, neighbours):
            if _stands_at(tree, frame, offset, angle=1e-4):  # only rectified cameras are exactly parallel
                mount = np.eye(4)
        else:
            mount = (first or info).rectification.copy()
            mount[:3, 3] = offset
            mount = mount if rectified else inverted(turn) @ mount
    note = "as rectified (or give --raw)" if rectified else "as raw (or give --rectified)"
    return Camera(info.camera(rectified, size), frame, mount, note if info.has_two_cameras else "")


def has_own_frame(frame: str, offset: np.ndarray, tree: TransformTree, neighbours: Sequence[Neighbour] = ()) -> bool:
    """Whether TF already holds the baseline that P's `offset` states.

    By ROS's rule both cameras of a pair name the first one's frame, but many drivers give the second its own.
    """
    is_second, is_first = (_stands_at(tree, frame, side * offset, angle=0.1) for side in (1, -1))
    if is_second != is_first:
        return is_second
    if side := re.search(r"(?i)left|right", frame):
        return (side[0].lower() == "right") == (offset[0] < 0)
    if _stands_at(tree, frame, offset, angle=4) or any(name and not each.offset.any() for name, each in neighbours):
        return True
    message = f"P's baseline of {np.linalg.norm(offset):.3g} m is added to the frame {frame!r}, as ROS defines it"
    warn(f"{message}. If that frame is this camera's own, give --calib.", stacklevel=1)
    return False


def see_alike(depth: Camera, colour: Camera) -> bool:
    """Whether two cameras in one frame have the same picture, at whatever sizes."""
    own, other = depth.calibration, colour.calibration
    if own is None or other is None:
        return True
    if own.size and other.size:
        if not same_shape(own.size, other.size):
            return False
        other = other.resized(own.size)
    reach = 0.8 * own.intrinsics[:2, 2] / own.intrinsics.diagonal()[:2]
    rays = np.array([[x * reach[0], y * reach[1], 1] for x in (-1, 0, 1) for y in (-1, 0, 1)])
    apart = abs(image_coordinates(rays, own)[0] - image_coordinates(rays, other)[0])
    return not (apart > 0.75).any() and np.allclose(depth.camera_from_frame, colour.camera_from_frame, atol=1e-4)


def _stands_at(tree: TransformTree, frame: str, place: np.ndarray, angle: float) -> bool:
    """Whether another frame is at `place`, and turned from this one by less than `angle` radians."""
    return any(
        np.linalg.norm(other[:3, 3] - place) < 0.2 * np.linalg.norm(place)
        and np.arccos(np.clip((np.trace(other[:3, :3]) - 1) / 2, -1, 1)) < angle
        for other in tree.fixed_around(frame)
    )
