"""RealSense Viewer and SDK recordings, which store extrinsics and depth units in their own topics, without TF.

A `.bag` uses ROS message types. A `.db3` uses strings of `key=value;` pairs, and from SDK 2.59 on ROS types as well.
"""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from depthloom.geometry.poses import from_parts, from_quaternion, invert
from depthloom.io.reading import decoding
from depthloom.ros.camera_info import CameraInfo
from depthloom.ros.messages import Link, to_pose
from depthloom.ros.reader import Bag
from depthloom.ros.tf import TransformBuffer
from depthloom.ros.topics import Topic, Topics

_STREAM = re.compile(r"/?(?P<sensor>(?P<device>device_\d+)/sensor_\d+)/(?P<stream>[A-Za-z ]+_\d+)/(?P<rest>.+)")


def add_frames(bag: Bag, topics: Topics, tf: TransformBuffer) -> None:
    """For a recording without TF: give each stream a frame and a CameraInfo in `topics`, and its extrinsics in `tf`."""
    for name, kind in bag.types.items():
        if (parts := _STREAM.fullmatch(name)) is None:
            continue
        frame = f"{parts['device']}/{parts['stream']}"  # a .bag's frame_id holds only the file format's version
        with decoding(name, "a stream's calibration"), np.errstate(all="ignore"):
            if topic := topics.get(name):
                info = topic.info and CameraInfo(name, frame, topic.info.message)
                topics[name] = replace(topic, frame=frame, info=info)
            elif parts["rest"] == "camera_info" and (message := bag.first(name)):
                info = CameraInfo(name, frame, _camera_info(_fields(message)))
                topics[name] = Topic(name, kind, "info", frame, info=info)
            elif parts["rest"].startswith("tf/") and (message := bag.first(name)):
                reference = f"{parts['device']}/{parts['rest']}"
                tf.add([Link.from_matrix(0, reference, frame, invert(_extrinsics(message)))], static=True)


def depth_units(bag: Bag, topic: str) -> tuple[float | None, dict[int, float]]:
    """Metres per depth step: the default (the first image's, or the sensor's option), and a .db3's by log time."""
    if (parts := _STREAM.fullmatch(topic)) is None:
        return None, {}
    metadata = [] if bag.ros1 else [topic[: parts.start("rest")] + "image/metadata"]
    options = [name for name in bag.types if re.fullmatch(rf"/?{parts['sensor']}/option/Depth[ _]Units/value", name)]
    with decoding(f"the depth unit of {topic}", "a number"):
        each = {logged: float(_fields(text).get("depth_units", 0)) for _, logged, text in bag.decoded(metadata)}
        stated = [float(message.data) for message in map(bag.first, options) if message]
    units = [getattr(bag.first(topic), "depth_units", 0), *each.values(), *stated]
    return next((float(f"{unit:.7g}") for unit in units if 1e-7 < unit <= 1), None), each  # round off float32 noise


def _fields(message: Any) -> dict[str, str]:
    return dict(re.findall(r"([^;=]+)=([^;]*)", message.data))


def _camera_info(fields: dict[str, str]) -> SimpleNamespace:
    fx, fy, cx, cy = (float(fields[key]) for key in ("fx", "fy", "ppx", "ppy"))
    matrices = {"k": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "r": np.zeros(9), "p": np.zeros(12)}
    lens = {"distortion_model": fields["model"], "d": list(map(float, fields["coeffs"].split(",")))}
    window = {"binning_x": 0, "binning_y": 0, "roi": SimpleNamespace(height=0, width=0)}
    return SimpleNamespace(height=int(fields["height"]), width=int(fields["width"]), **matrices, **lens, **window)


def _extrinsics(message: Any) -> np.ndarray:
    """The 4×4 transform from the reference stream to this one. The SDK's text lists the rotation column by column."""
    if not hasattr(message, "data"):
        return from_quaternion(np.array(to_pose(message)[3:]), np.array(to_pose(message)[:3]))
    rotation, translation = (np.array(_fields(message)[key].split(","), float) for key in ("rotation", "translation"))
    return from_parts(rotation.reshape(3, 3).T, translation)
