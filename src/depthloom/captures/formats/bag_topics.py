"""Which topics of a bag to use, and the calibration that they imply."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from depthloom.camera import Calibration
from depthloom.captures.inputs import Job
from depthloom.errors import InputError
from depthloom.io.bag.messages import frame_of, to_calibration
from depthloom.io.bag.reader import Bag, Role

Topics = dict[str, tuple[Role, Any]]


class Choices(NamedTuple):
    calib: Calibration | None
    fov: float | None
    rectified: bool | None
    depth_topic: str | None
    image_topic: str | None
    info_topic: str | None


@dataclass(frozen=True)
class Wiring:
    depth_topic: str
    image_topic: str | None
    is_cloud: bool
    calibration: Calibration | None
    frame_id: str  # of the camera that the result is seen from


def wire(bag: Bag, topics: Topics, inputs: Choices, job: Job) -> Wiring:
    roles: tuple[Role, ...] = ("depth",) if job == "upsample" else ("cloud", "depth")
    depth_topic = _choose(topics, roles, inputs.depth_topic, "--depth-topic")
    if depth_topic is None:
        raise InputError(f"{bag.path} has no {' or '.join(roles)} topic; record one. It has:{_listing(topics)}")
    others = {name: entry for name, entry in topics.items() if name != depth_topic}
    image_topic = None
    if inputs.image_topic != "none":
        image_topic = _choose(others, ("image",), inputs.image_topic, "--image-topic (or none)")
    is_cloud = topics[depth_topic][0] == "cloud"
    view = image_topic or (None if is_cloud else depth_topic)
    info_topic = None
    if inputs.calib is None and inputs.fov is None:
        info_topic = _info_for(topics, view, inputs.info_topic)
        if info_topic is None and is_cloud:
            raise InputError(f"no CameraInfo in {bag.path} goes with the image; give --info-topic, or --calib.")

    def camera_of(info: str, pictures: str | None, transform: np.ndarray | None) -> Calibration:
        rectified = "rect" in (pictures or "") if inputs.rectified is None else inputs.rectified
        try:
            return to_calibration(topics[info][1], transform, rectified)
        except InputError as error:
            raise InputError(f"{info}: {error} A file after --calib replaces this topic.") from error

    sensor_frame = frame_of(topics[depth_topic][1])
    frames = [frame_of(topics[name][1]) for name in (info_topic, view) if name]
    camera_frame = next(filter(None, frames), sensor_frame)
    is_apart = sensor_frame not in ("", camera_frame, *frames)

    calibration = inputs.calib
    if calibration is not None:
        if is_cloud and calibration.camera_from_lidar is None:
            calibration = replace(calibration, camera_from_lidar=bag.static_transform(camera_frame, sensor_frame))
    elif is_cloud and info_topic:
        calibration = camera_of(info_topic, view, bag.static_transform(camera_frame, sensor_frame))
    elif is_apart and not is_cloud and inputs.fov is None:
        own_info = _info_for(topics, depth_topic, None)
        if info_topic is None or own_info in (None, info_topic):
            raise InputError(
                f"{depth_topic} is seen from {sensor_frame!r} and {view} from {camera_frame!r}, and the bag lacks a "
                "CameraInfo for each to register them. Give --calib, or --image-topic none."
            )
        assert own_info is not None
        calibration = camera_of(info_topic, view, bag.static_transform(camera_frame, sensor_frame))
        calibration = replace(calibration, depth_camera=camera_of(own_info, depth_topic, None))
    elif info_topic:
        calibration = camera_of(info_topic, view, None)
    return Wiring(depth_topic, image_topic, is_cloud, calibration, camera_frame)


def _choose(topics: Topics, roles: tuple[Role, ...], given: str | None, flag: str) -> str | None:
    fitting = {name: entry for name, entry in topics.items() if entry[0] in roles}
    if given is None:
        if len(fitting) > 1:
            raise InputError(f"the bag has several topics that fit; give {flag} one of:{_listing(fitting)}")
        return next(iter(fitting), None)
    # Depth and infrared share encodings, so the user's word overrules the guess between depth and image.
    allowed = {*roles, "depth", "image"} if "info" not in roles else roles
    for name, (role, _) in topics.items():
        if name.lstrip("/") == given.lstrip("/") and role in allowed:
            return name
    raise InputError(f"the bag has no {' or '.join(roles)} topic {given}; give {flag} one of:{_listing(fitting)}")


def _info_for(topics: Topics, pictures: str | None, given: str | None) -> str | None:
    """The CameraInfo in the same namespace as a topic of images, or else in the same frame."""
    infos = {name: entry for name, entry in topics.items() if entry[0] == "info"}
    if pictures is not None and given is None:
        frame = frame_of(topics[pictures][1])
        siblings = [name for name in infos if pictures.startswith(name.rpartition("/")[0] + "/")]
        siblings = [name for name in siblings if frame_of(infos[name][1]) in (frame, "") or not frame] or siblings
        deepest = max((name.count("/") for name in siblings), default=0)
        names = [name for name in siblings if name.count("/") == deepest]
        names = names or [name for name in infos if frame_of(infos[name][1]) == frame]
        infos = {name: infos[name] for name in names}
    return _choose(infos, ("info",), given, "--info-topic")


def _listing(topics: Topics) -> str:
    return "".join(f"\n  {name} ({role})" for name, (role, _) in topics.items()) or "\n  (none)"
