"""Finds the node's input topics, and turns their messages into a `Frame` with the `Rig` that bags use too."""

import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.captures.frame import Frame, with_measurement
from depthloom.captures.inputs import Inputs
from depthloom.captures.prepare import prepare
from depthloom.errors import InputError
from depthloom.geometry.maps import Size, size_of
from depthloom.geometry.scan import Scan
from depthloom.geometry.sweep import Sweep
from depthloom.io.reading import decoding
from depthloom.node.inbox import RawMessage
from depthloom.node.settings import Settings
from depthloom.ros import messages
from depthloom.ros.camera_info import CameraInfo
from depthloom.ros.messages import COMPRESSED, IMAGE, INFO, POINTS, TRANSFORMS
from depthloom.ros.rig import CameraOptions, Rig
from depthloom.ros.tf import TransformBuffer, is_world
from depthloom.ros.topics import Topic

SENSORS = ("points", "depth", "image")
_INFOS = {"camera_info": "image", "depth_camera_info": "depth"}  # CameraInfo input: the image input it describes
_TRANSPORT = r"/(compressed|compressedDepth)$"
_TF_LAG = 0.25  # seconds for which TF is extrapolated, since the node never waits for a transform


class Input(NamedTuple):
    topic: str
    kind: str
    is_remapped: bool = False


def find_inputs(remap: Callable[[str], str | None], namespace: str = "") -> dict[str, Input]:
    """The input topics, keyed by their default names. `remap` gives the topic that a name is remapped to, or None."""
    topics = {name: remap(name) or f"{namespace.rstrip('/')}/{name}" for name in (*SENSORS, *_INFOS)}
    kinds = {"points": POINTS, "camera_info": INFO, "depth_camera_info": INFO}
    # As in image_transport, a topic's suffix gives its compression, and its CameraInfo is in the same namespace.
    for info, image in _INFOS.items():
        if re.search(r"/(theora|ffmpeg|zstd|foxglove)$", topics[image]):
            raise InputError(f"{topics[image]} is not read live; remap {image} to the raw or the compressed topic.")
        kinds[image] = COMPRESSED if re.search(_TRANSPORT, topics[image]) else IMAGE
        if remap(image) and not remap(info):
            topics[info] = re.sub(_TRANSPORT, "", topics[image]).rpartition("/")[0] + "/camera_info"
    if remap("points") and remap("depth"):
        raise InputError("both points and depth are remapped, and a node takes one sensor; start a node for each.")
    unused = ("depth", "depth_camera_info") if remap("points") else ("points",) if remap("depth") else ()
    inputs = {
        name: Input(topic, kinds[name], bool(remap(name))) for name, topic in topics.items() if name not in unused
    }
    return inputs | {name: Input(remap(f"/{name}") or f"/{name}", TRANSFORMS) for name in ("tf", "tf_static")}


class Framer:
    """Builds frames from messages. If pictures stop, it keeps their camera, so the output's frame id and size stay."""

    def __init__(self, settings: Settings, inputs: Mapping[str, Input]) -> None:
        self._settings, self._inputs, self.decoder = settings, inputs, messages.Decoder()
        self._options = CameraOptions(settings.calib, settings.camera, settings.rectified)
        self._lock = threading.Lock()  # `note` runs on the receiving thread, and the other methods on the model's
        self._tf = TransformBuffer(settings.tolerance, _TF_LAG)
        self._infos: dict[str, deque[CameraInfo]] = defaultdict(lambda: deque(maxlen=32))
        self.pictures = Topic(inputs["image"].topic)  # updated with each new picture's frame id and size
        self.placed = Frame()  # the latest frame whose camera was known, without its measurement
        self.world = ""  # the fixed TF frame of the latest pose, such as "odom"

    @property
    def expected_size(self) -> Size | None:
        """The output's likely size, from the settings or a CameraInfo, before any measurement has arrived."""
        if self._settings.size:
            return self._settings.size
        if self._options.calibration:
            return self._options.calibration.size
        for info in filter(None, map(self._info, _INFOS)):
            with suppress(InputError):
                return info.camera(rectified=True).size
        return None

    def note(self, name: str, content: bytes) -> None:
        """Store a TF or CameraInfo message that arrived on the input `name`."""
        topic, kind, _ = self._inputs[name]
        message = self.decoder.decode(kind, content)
        with self._lock:
            if name.startswith("tf"):
                self._tf.add(messages.to_links(message), static=name == "tf_static")
            else:
                self._infos[name].append(CameraInfo(topic, messages.frame_of(message), message))

    def picture(self, raw: RawMessage) -> Frame:
        """Decode an image message into a `Frame` that holds only the picture and its stamp."""
        topic, kind, _ = self._inputs["image"]
        with decoding(f"a message on {topic}", "an image"):
            message = self.decoder.decode(kind, raw.content)
            image = messages.to_image(message)
        self.pictures = Topic(topic, kind, "image", messages.frame_of(message), size_of(image))
        return Frame(image=image, picture_nanoseconds=raw.stamp)

    def frame(self, raw: RawMessage, frame: Frame) -> Frame | None:
        """Add the measurement `raw` to `frame`, and prepare it for the model. Returns None for an empty scan."""
        (topic, kind, _), settings = self._inputs[raw.name], self._settings
        with decoding(f"a message on {topic}", raw.name), np.errstate(all="ignore"):
            message = self.decoder.decode(kind, raw.content)
            measured = messages.to_scan(message) if raw.name == "points" else messages.to_depth(message, topic)
        sensor = Topic(topic, kind, "cloud", messages.frame_of(message))
        if not isinstance(measured, Scan):
            info = self._info("depth_camera_info", raw.stamp)
            sensor = replace(sensor, role="depth", size=size_of(measured.values), info=info)
        rig = self._rig(sensor, raw.stamp, frame.picture_nanoseconds)
        if not rig.is_placed[0]:
            raise rig.unplaced_error()
        camera = rig.calibration(0)
        if rig.mounts is not None and self.pictures.size:
            camera = camera.fitted(self.pictures.size)
        frame = replace(frame, name=topic, calibration=camera, sweep=Sweep(sensor.is_deskewed), **rig.placement(0))
        self.placed, self.world = frame, "" if frame.world_from_camera is None else rig.world
        if isinstance(measured, Scan):
            if not len(measured):
                return None
            # Trajectories take milliseconds to build, so build them only if the scan may need motion compensation.
            if self.world and (measured.times is not None or camera.time_offset or sensor.is_deskewed):
                cameras, lidars = rig.trajectories([raw.stamp])
                frame = replace(frame, trajectory=cameras, sweep=replace(frame.sweep, trajectory=lidars))
        frame = with_measurement(frame, measured, settings.unit or 0.001, settings.unit or 1.0)
        deskew = None if settings.deskew else False
        options = Inputs(Path(), size=settings.size, drop_hidden=settings.drop_hidden, deskew=deskew)
        return prepare(frame, settings.job, options)

    def _rig(self, sensor: Topic, stamp: int, picture_stamp: int | None) -> Rig:
        info = self._info("camera_info", stamp if picture_stamp is None else picture_stamp)
        pictures = replace(self.pictures, info=info, frame=self.pictures.frame or (info.frame if info else ""))
        if not (sensor.is_cloud or pictures.size or info):  # a depth camera alone
            pictures = sensor
        elif sensor.info and info and sensor.info.topic == info.topic:  # the shared CameraInfo is the colour camera's
            sensor = replace(sensor, info=None)
        if self._options.calibration:
            pictures = replace(pictures, info=None)
        elif pictures.info is None or (not (sensor.is_cloud or sensor.info) and pictures.is_apart_from(sensor)):
            name = "depth_camera_info" if pictures.info or pictures is sensor else "camera_info"
            raise InputError(f"no CameraInfo has come on {self._inputs[name].topic}; remap {name}, or give calib.")
        frames = [pictures.camera_frame, sensor.frame, sensor.camera_frame]
        world = (self._settings.fixed_frame or "").lstrip("/")
        with self._lock:
            tf = self._tf.snapshot([*frames, world], stamp)
        # Default to the nearest world frame. By REP 105 that is `odom`, in which poses never jump as they may in `map`.
        world = world or next((name for each in frames for name in tf.tracked_in(each) if is_world(name)), "")
        return Rig(tf, world, [stamp], sensor, pictures, self._options, [sensor.info] if sensor.info else [])

    def _info(self, name: str, stamp: int | None = None) -> CameraInfo | None:
        """The CameraInfo on the input `name` that has this stamp, or else the newest."""
        with self._lock:
            infos = list(self._infos[name])[::-1]
        return next((each for each in infos if messages.stamp_of(each.message) == stamp), infos[0] if infos else None)
