"""Recordings of the RealSense Viewer and SDK, which keep in topics of their own what ROS keeps in frame ids and TF."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.captures.formats.bag.topics import Topic, Topics
from depthloom.captures.transform_tree import TransformTree
from depthloom.io.reading import decoding
from depthloom.ros import messages, wire
from depthloom.ros.reader import Bag

_STREAM = re.compile(r"/?(?P<sensor>(?P<device>device_\d+)/sensor_\d+)/(?P<stream>[A-Za-z ]+_\d+)/(?P<rest>.+)")


def with_stream_frames(topics: Topics) -> Topics:
    """Every header has one frame id, which is the SDK's format version. Each stream gets a frame of its own."""
    streams = {name: parts for name in topics if (parts := _STREAM.fullmatch(name))}
    return topics | {name: replace(topics[name], frame=_frame(parts)) for name, parts in streams.items()}


def add_extrinsics(bag: Bag, decoder: wire.Decoder, tree: TransformTree) -> None:
    """A stream's tf/N takes points from the reference stream of the device's group N to that stream."""
    from scipy.spatial.transform import Rotation

    for name, kind in bag.types.items():
        parts = _STREAM.fullmatch(name)
        if parts and kind == "geometry_msgs/msg/Transform" and parts["rest"].startswith("tf/"):
            if (message := _first(bag, decoder, name)) is None:
                continue
            with decoding(name, "a transform"), np.errstate(all="ignore"):
                pose = np.array(messages.to_pose(message))
                turn = Rotation.from_quat(pose[3:]).inv()
                inverse = [*-turn.apply(pose[:3]), *turn.as_quat()]
            tree.fix(f"{parts['device']}/{parts['rest']}", _frame(parts), inverse)


def depth_unit(bag: Bag, decoder: wire.Decoder, depth: Topic) -> float | None:
    """In metres: the image's own, or else the sensor's option."""
    units = [getattr(depth.first, "depth_units", 0)]
    if parts := _STREAM.fullmatch(depth.name):
        for name, kind in bag.types.items():
            if re.fullmatch(rf"/?{parts['sensor']}/option/Depth[ _]Units/value", name) and kind.endswith("/Float32"):
                units.append(getattr(_first(bag, decoder, name), "data", 0))
    return next((float(f"{unit:.7g}") for unit in units if 1e-7 < unit <= 1), None)  # to float32's digits


def _frame(parts: re.Match[str]) -> str:
    return f"{parts['device']}/{parts['stream']}"


def _first(bag: Bag, decoder: wire.Decoder, topic: str) -> Any:
    for _, _, content in bag.messages([topic]):
        with decoding(f"a message on {topic}", bag.types[topic]):
            return decoder.decode(bag.types[topic], content)
    return None
