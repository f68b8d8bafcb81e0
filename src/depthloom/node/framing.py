"""A measurement and its picture to a `Frame`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from depthloom.captures.assembly import Assembly
from depthloom.captures.course import Course
from depthloom.captures.formats.bag.motion import is_compensated
from depthloom.captures.formats.bag.views import View
from depthloom.captures.frame import Frame, size_of
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.ros_camera import Camera
from depthloom.captures.sweep import Sweep
from depthloom.captures.transform_tree import TransformTree
from depthloom.captures.units import Units
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.scan import Scan
from depthloom.io.reading import decoding
from depthloom.io.units import PRESETS
from depthloom.node.inbox import Parcel
from depthloom.node.rig import LiveRig, Picture
from depthloom.node.settings import Settings
from depthloom.node.topics import Input
from depthloom.node.transforms import Transforms, follow
from depthloom.ros import messages
from depthloom.ros.wire import Decoder


class Framer:
    def __init__(self, settings: Settings, inputs: Mapping[str, Input], transforms: Transforms) -> None:
        self._settings, self._inputs, self._transforms = settings, inputs, transforms
        self._decoder, self.rig = Decoder(False, {}), LiveRig(settings, inputs, transforms)
        listing = Listing("ROS 2", (), (), shrinks_images=True)
        units = Units(settings.unit or PRESETS["mm"], settings.unit or 1.0)
        deskew = None if settings.deskew else False
        self._assembly = Assembly(listing, settings.job, units, settings.size, None, settings.drop_hidden, None, deskew)
        self.camera: Camera | None = None  # of the last measurement that could be placed
        self.world: str | None = None  # the frame that the last pose was in

    def picture(self, parcel: Parcel) -> Picture:
        with decoding(f"a message on {self._inputs['image'].topic}", "an image"):
            message = self._decode(parcel)
            self.rig.last_picture = Picture(parcel.stamp, messages.frame_of(message), messages.to_image(message))
        return self.rig.last_picture

    def frame(self, parcel: Parcel, picture: Picture | None) -> Frame | None:
        """None for a scan without a return."""
        with decoding(f"a message on {self._inputs[parcel.name].topic}", parcel.name), np.errstate(all="ignore"):
            message = self._decode(parcel)
            measured = _scan_of(message) if parcel.name == "points" else messages.to_depth(message)
        depth = None if isinstance(measured, Scan) else measured
        view, tree = self.rig.view(messages.frame_of(message), parcel.stamp, depth)
        calibration = self._calibration(view)
        self.camera = view.camera._replace(calibration=calibration)
        if isinstance(measured, Scan) and not len(measured):
            return None
        pose, course = self._motion(view, tree, parcel.stamp) or (None, None)
        # Following the course costs milliseconds, and only moving a scan needs it.
        is_moved = isinstance(measured, Scan) and (measured.times is not None or bool(calibration.time_offset))
        topic = self._inputs[parcel.name].topic
        entry = Entry(
            topic,
            lambda: measured,
            None if picture is None else lambda _: picture.pixels,
            lambda: calibration,
            nanoseconds=parcel.stamp,
            world_from_camera=pose,
            frame_id=view.camera.frame,
            camera_from_frame=view.camera.camera_from_frame,
            picture_nanoseconds=picture.stamp if picture else None,
            course=course if is_moved else None,
            sweep=Sweep(is_compensated(topic, messages.frame_of(message))),
        )
        return self._assembly.frame(entry)

    def _decode(self, parcel: Parcel) -> Any:
        return self._decoder.decode(self._inputs[parcel.name].kind, parcel.content)

    def _calibration(self, view: View) -> Calibration:
        calibration, last = view.camera.calibration, self.rig.last_picture
        assert calibration is not None
        if view.camera_from_sensor is None:
            return calibration
        calibration = replace(calibration, camera_from_lidar=view.camera_from_sensor[0])
        return calibration if last is None else calibration.fitted(size_of(last.pixels))

    def _motion(self, view: View, tree: TransformTree, stamp: int) -> tuple[np.ndarray, Course] | None:
        """The camera's. It goes through the sensor if it can, since a calibration file may correct TF."""
        mounts = {view.camera.frame: view.camera.camera_from_frame}
        if view.camera_from_sensor is not None and view.sensor_frame:
            mounts = mounts | {view.sensor_frame: view.camera_from_sensor[0]}
        for frame, camera_from_frame in reversed(mounts.items()):
            self.world = self._settings.fixed_frame or self._transforms.fixed_frame(frame)
            if self.world and (motion := follow(tree, self.world, frame, camera_from_frame, stamp)):
                return motion
        self.world = None
        return None


def _scan_of(message: Any) -> Scan:
    """A filter that removes every point may remove the fields too."""
    return messages.to_scan(message) if message.height * message.width else Scan(np.empty((0, 3), np.float32))
