"""Which camera a live measurement goes to, and how it gets there. The bag reader's rules decide."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from depthloom.captures.formats.bag.topics import Topic
from depthloom.captures.formats.bag.views import Request, Rig, View, calibrated
from depthloom.captures.transform_tree import TransformTree, is_known
from depthloom.errors import InputError
from depthloom.geometry.calibration import Size
from depthloom.io.depth import DepthMap
from depthloom.node.settings import Settings
from depthloom.node.topics import Input
from depthloom.node.transforms import Transforms
from depthloom.ros.camera_info import CameraInfo
from depthloom.ros.messages import frame_of


class Picture(NamedTuple):
    stamp: int
    frame: str
    pixels: np.ndarray


@dataclass(frozen=True)
class _Moment:
    """What `Rig` asks of a recording, for one measurement."""

    tree: TransformTree
    stamps: Mapping[str, list[int]]
    last_picture: Picture | None
    depth_map: DepthMap | None
    path: str = "the ROS graph"

    def picture(self, *_: object) -> np.ndarray:
        if self.last_picture is None:
            raise InputError("no picture has come.")
        return self.last_picture.pixels

    def depth(self, *_: object) -> DepthMap | None:
        return self.depth_map


class LiveRig:
    """The camera stays that of the last picture, so that the output keeps its frame and size when pictures stop."""

    def __init__(self, settings: Settings, inputs: Mapping[str, Input], transforms: Transforms) -> None:
        self._settings, self._inputs, self._transforms = settings, inputs, transforms
        self.infos: dict[str, Any] = {}  # the newest CameraInfo of each input
        self.last_picture: Picture | None = None
        self.request = Request("", None, None)
        if settings.calib is not None:
            cameras = [settings.camera] if settings.camera else []
            (self.request,) = calibrated([self.request], settings.calib, cameras, settings.rectified)

    @property
    def stated_size(self) -> Size | None:
        if self.request.given:
            return self.request.given.size
        for info in filter(None, map(self.infos.get, ("camera_info", "depth_camera_info"))):
            with suppress(InputError):
                return CameraInfo(info).camera(True).size
        return None

    def view(self, frame: str, stamp: int, depth: DepthMap | None) -> tuple[View, TransformTree]:
        """For a depth image in `frame`, or else a cloud."""
        topic, kind, _ = self._inputs["points" if depth is None else "depth"]
        sensor = Topic(topic, kind, "cloud" if depth is None else "depth", None, frame)
        colour, own = self._info("camera_info"), None if depth is None else self._info("depth_camera_info")
        request = self._request(sensor, colour, own)
        topics = {own.name: own} if own and request.pictures and not (colour and colour.name == own.name) else {}
        frames = [each.frame for each in (sensor, request.pictures, colour, own) if each]
        tree = self._transforms.tree([*frames, self._settings.fixed_frame or frame], stamp)
        moment = _Moment(tree, {topic: [stamp]}, self.last_picture, depth)
        rig = Rig(cast(Any, moment), topics, sensor, self._settings.rectified, None, self._settings.tolerance)
        view = rig.view(request)
        if view.camera.calibration is None:
            raise InputError("the CameraInfo is all zeros, so the camera was not calibrated; give calib a file.")
        if view.camera_from_sensor is not None and not is_known(view.camera_from_sensor[0]):
            raise InputError(
                f"/tf has no transform from {frame!r} to {view.camera.frame!r} at the stamps of {topic}; check that "
                "they share a clock."
            )
        if view.camera_from_sensor is not None and view.camera.frame == frame:  # only the calibration file knows it
            view = view._replace(camera=view.camera._replace(camera_from_frame=view.camera_from_sensor[0]))
        return view, tree

    def _request(self, sensor: Topic, colour: Topic | None, own: Topic | None) -> Request:
        frame = self.last_picture.frame if self.last_picture else colour.frame if colour else ""
        pictures = Topic(*self._inputs["image"][:2], "image", None, frame)
        is_alone = sensor.role == "depth" and self.last_picture is None and colour is None
        if self.request.given:
            return self.request._replace(pictures=None if is_alone else pictures)
        if (own if is_alone else colour) is None:
            raise self._lacking("depth_camera_info" if is_alone else "camera_info")
        if is_alone:
            return Request("", None, own)
        assert colour is not None
        is_apart = sensor.role == "depth" and (colour.frame or frame) and sensor.frame not in ("", frame, colour.frame)
        if is_apart and (own is None or own.name == colour.name or CameraInfo(own.first).is_blank):
            raise self._lacking("depth_camera_info")
        return Request("", pictures, colour)

    def _info(self, name: str) -> Topic | None:
        message = self.infos.get(name)
        return None if message is None else Topic(*self._inputs[name][:2], "info", message, frame_of(message))

    def _lacking(self, name: str) -> InputError:
        return InputError(f"no usable CameraInfo has come on {self._inputs[name].topic}; remap {name}, or give calib.")
