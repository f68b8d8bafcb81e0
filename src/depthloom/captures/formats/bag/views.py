"""Each camera of a run, and how the measurements reach it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.captures.formats.bag.recording import Recording
from depthloom.captures.formats.bag.topics import Topic, Topics, infos_of
from depthloom.captures.frame import size_of
from depthloom.captures.ros_camera import Camera, Neighbour, camera_of, has_own_frame, see_alike
from depthloom.captures.transform_tree import inverted
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.io.calibration import read_calibration
from depthloom.io.reading import decoding
from depthloom.ros.camera_info import CameraInfo


class Request(NamedTuple):
    """What the user chose for one camera."""

    name: str
    pictures: Topic | None
    info: Topic | None
    given: Calibration | None = None
    is_stereo_file: bool = False  # whether the transform of `given` is only R and P's baseline


class View(NamedTuple):
    camera: Camera
    camera_from_sensor: np.ndarray | None  # at each measurement's stamp; None if the depth lies on the picture as it is
    sensor_frame: str
    origin: str


@dataclass(frozen=True)
class Rig:
    recording: Recording
    topics: Topics
    sensor: Topic
    rectified: bool | None
    fov: float | None
    tolerance: float

    def view(self, request: Request) -> View:
        pictures = request.pictures or (None if self.sensor.role == "cloud" else self.sensor)
        named = [topic.frame for topic in (request.info, pictures) if topic and topic.frame]
        camera = Camera(request.given, named[0] if named else self.sensor.frame, np.eye(4))
        origin = ""
        if self.fov is not None and (size := self._size(pictures)):
            camera = camera._replace(calibration=Calibration.from_fov(self.fov, size))
        elif request.info and (self.sensor.role == "cloud" or not CameraInfo(request.info.first).is_blank):
            camera = self._camera(request.info, pictures, camera.frame)
            origin = ", ".join(filter(None, (request.info.name, camera.note)))
        if self.sensor.role == "cloud":
            return self._of_cloud(camera, origin, request.is_stereo_file)
        if request.given and request.given.depth_camera:
            return View(camera, self._stated(camera), self.sensor.frame, origin)
        if request.pictures is None:
            return View(camera, None, self.sensor.frame, origin)
        return self._of_depth(request, camera, self.sensor.frame not in ("", *named) and bool(named), origin)

    def _of_cloud(self, camera: Camera, origin: str, is_stereo_file: bool) -> View:
        tree, source, stated = self.recording.tree, self.sensor.frame, self._stated(camera)
        if camera.calibration is None or (self.fov is not None and not tree.joins(camera.frame, source)):
            return View(camera, None, source, origin)
        if stated is not None and not is_stereo_file:
            return View(camera, stated, source, origin)
        if stated is not None:
            mount = stated[0].copy()
            if mount[:3, 3].any() and has_own_frame(camera.frame, mount[:3, 3], tree):
                mount[:3, 3] = 0
            camera = camera._replace(camera_from_frame=mount)
        return View(camera, self._from_tf(camera, source), source, origin)

    def _of_depth(self, request: Request, camera: Camera, is_apart: bool, origin: str) -> View:
        assert request.pictures is not None
        infos = self._depth_infos(request.info)
        aligned = View(camera, None, self.sensor.frame, origin)
        if len(infos) != 1 or camera.calibration is None:
            if is_apart and request.given is None and self.fov is None:
                raise InputError(
                    f"{self.sensor.name} is seen from {self.sensor.frame!r} and {request.pictures.name} from "
                    f"{camera.frame!r}, and the bag lacks one CameraInfo for each to register them. Give --calib, or "
                    "--image-topic none."
                )
            return aligned
        if request.info is None and not (is_apart and self.recording.tree.joins(camera.frame, self.sensor.frame)):
            return aligned  # the user's calibration replaces the CameraInfo that could tell otherwise
        own = self._camera(infos[0], self.sensor, self.sensor.frame if is_apart else infos[0].frame or camera.frame)
        if not is_apart and see_alike(own, camera):
            return aligned
        if own.frame == camera.frame and np.allclose(own.camera_from_frame, camera.camera_from_frame):
            message = f"{infos[0].name} and {origin.partition(',')[0]} differ, though they name one frame"
            warn(f"{message}; the depth is registered as if both cameras stood at one point.", stacklevel=1)
        transforms = self._from_tf(camera, own.frame) @ inverted(own.camera_from_frame)
        camera = camera._replace(calibration=replace(camera.calibration, depth_camera=own.calibration))
        # Poses go by the camera's frame, since the depth camera may stand apart from its own.
        return View(camera, transforms, "", origin)

    def _depth_infos(self, pictures_info: Topic | None) -> list[Topic]:
        infos = [each for each in infos_of(self.topics, self.sensor) if not CameraInfo(each.first).is_blank]
        if re.search(r"(?i)(?<!un)(aligned|registered)", self.sensor.name):  # beside the depth camera's own, perhaps
            infos = [each for each in infos if each.frame == self.sensor.frame]
        if pictures_info in infos or len(infos) > 1:
            return [each for each in infos if each is not pictures_info and "depth" in each.name.lower()]
        return infos

    def _stated(self, camera: Camera) -> np.ndarray | None:
        if camera.calibration is None or camera.calibration.camera_from_lidar is None:
            return None
        return np.repeat(camera.calibration.camera_from_lidar[None], len(self._stamps), axis=0)

    def _from_tf(self, camera: Camera, source: str) -> np.ndarray:
        require_joined(self.recording, camera.frame, source, "Give --calib a file with the transform.")
        return camera.camera_from_frame @ self.recording.tree.between(
            camera.frame, source, self._stamps, self.tolerance
        )

    def _camera(self, info: Topic, pictures: Topic | None, frame: str) -> Camera:
        name, size = pictures.name if pictures else "", self._size(pictures)
        try:
            with decoding("it", "a CameraInfo"), np.errstate(all="ignore"):
                own = CameraInfo(info.first)
                return camera_of(own, frame, name, size, self.rectified, self.recording.tree, self._partners(own))
        except InputError as error:
            raise InputError(f"{info.name}: {error} A file after --calib replaces this topic.") from error

    def _partners(self, info: CameraInfo) -> Sequence[Neighbour]:
        """The other cameras that were rectified along with this one: they have its focal length."""
        partners = []
        for topic in self.topics.values():
            if topic.role == "info" and topic.first is not info.message:
                with suppress(InputError):
                    focals = [each.camera(True).intrinsics[0, 0] for each in (info, CameraInfo(topic.first))]
                    partners += [(topic.frame, CameraInfo(topic.first))] * bool(np.isclose(*focals))
        return partners

    def _size(self, pictures: Topic | None) -> Size | None:
        if pictures is None:
            return None
        if hasattr(pictures.first, "step"):
            return pictures.first.height, pictures.first.width
        with suppress(InputError):  # which the frame will report
            if pictures is self.sensor:
                return size_of(self.recording.depth(pictures.name, 0, 1).values)
            return size_of(self.recording.picture(pictures.name, 0))
        return None

    @property
    def _stamps(self) -> list[int]:
        return self.recording.stamps[self.sensor.name]


def require_joined(recording: Recording, target: str, source: str, remedy: str) -> None:
    if not recording.tree.joins(target, source):
        known = ", ".join(recording.tree.frames) or "no frames"
        raise InputError(
            f"/tf and /tf_static in {recording.path} do not join {source!r} to {target!r} (they have {known}). {remedy}"
        )


def calibrated(requests: list[Request], path: Path, cameras: Sequence[str], rectified: bool | None) -> list[Request]:
    if len(requests) > max(len(cameras), 1):
        raise InputError("with several cameras, give --camera for each --image-topic, in the same order.")
    chosen = []
    for request, name in zip_longest(requests, cameras):
        given, is_stereo_file = read_calibration(path, name, rectified=rectified), False
        with suppress(InputError):  # some files have only the rectified camera
            is_stereo_file = read_calibration(path, name, rectified=False).camera_from_lidar is None
        chosen.append(request._replace(given=given, is_stereo_file=is_stereo_file))
    return chosen
