"""The node's logic, without rclpy. One thread calls `receive` and `status`, and another calls `step`."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.maps import is_implausibly_far, size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.geometry.projection import unproject
from depthloom.inference.predictor import Predictor
from depthloom.inference.stream.history import History
from depthloom.io.reading import decoding
from depthloom.node.costmap import clearing_cloud, marking_cloud
from depthloom.node.framing import SENSORS, Framer, Input, find_inputs
from depthloom.node.health import ERROR, Health
from depthloom.node.inbox import SILENCE, Inbox, RawMessage
from depthloom.node.settings import Settings
from depthloom.pipeline import products
from depthloom.pipeline.clouds import frame_cloud
from depthloom.pipeline.settings import Outputs
from depthloom.result import Result
from depthloom.ros.composing import COSTMAP_TOPICS, Composer, Origin
from depthloom.ros.messages import Link

_Messages = Iterator[tuple[str, bytes]]  # (key of `composing.TOPICS`, serialised message)


class Service:
    def __init__(
        self,
        settings: Settings,
        inputs: Mapping[str, Input],
        has_subscribers: Callable[[str], bool] = lambda name: True,
        ros_clock: Callable[[], int] = time.time_ns,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`ros_clock` gives nanoseconds on the same clock as the messages' stamps. `clock` gives monotonic seconds."""
        self._settings, self._inputs, self._has_subscribers = settings, inputs, has_subscribers
        self._ros_clock, self._clock = ros_clock, clock
        self.framer, self._composer, self._alignment = Framer(settings, inputs), Composer(), AlignmentCheck()
        options = {name: getattr(settings, name) for name in ("threads", "keep_measured", "size", "strength")}
        self._predict = Predictor(settings.job, settings.model, settings.device, settings.precision, **options)
        self._history = History() if settings.history else None
        self._inbox, self._condition = Inbox(settings.tolerance, settings.max_wait), threading.Condition()
        topics = " or ".join(inputs[name].topic for name in ("points", "depth") if name in inputs)
        self._health = Health(clock, f"nothing comes on {topics}; check the driver and the remapping.")
        self._last_measurement: RawMessage | None = None
        self._last_size: Size | None = None

    def receive(self, name: str, content: bytes) -> None:
        """Accept a message on the input `name`. Pictures and measurements are queued, and decoded only when used."""
        try:
            with decoding(f"a message on {self._inputs[name].topic}", self._inputs[name].kind):
                if name in SENSORS:
                    self._deliver(RawMessage(name, self.framer.decoder.stamp(content), self._clock(), content))
                else:
                    self.framer.note(name, content)
        except InputError as error:
            self._health.report(name, str(error))

    def step(self, timeout: float) -> _Messages:
        """The messages to publish for one measurement, if one is ready within `timeout` seconds."""
        end = self._clock() + timeout
        with self._condition:
            while (pair := self._inbox.take(now := self._clock())) is None:
                if now >= end:
                    return
                self._condition.wait(min(end - now, self._inbox.seconds_to_wait(now)))
        yield from self._process(pair[0], self._picture(pair[1]))

    def status(self) -> tuple[int, str, dict[str, str]]:
        self._health.counts["dropped"] = self._inbox.dropped
        return self._health.status()

    def _deliver(self, message: RawMessage) -> None:
        with self._condition:
            last = self._last_measurement
            if message.name == "image":
                self._inbox.add_picture(message)
            elif last and last.name != message.name and message.arrived - last.arrived < SILENCE:
                text = f"{self._inputs[message.name].topic} is not used while {self._inputs[last.name].topic} comes."
                self._health.report("sensors", text)
            else:
                self._inbox.add_measurement(message)
                self._health.received(message.arrived)
                self._last_measurement = message
            self._condition.notify()

    def _picture(self, raw: RawMessage | None) -> Frame:
        """A `Frame` with only the decoded picture. With no usable picture, it is empty and the reason is reported."""
        (topic, _, is_remapped), report = self._inputs["image"], partial(self._health.report, "picture")
        if raw is not None:
            try:
                return self.framer.picture(raw)
            except InputError as error:
                report(str(error))
        elif self._inbox.has_pictures(self._clock()):
            report(f"the pictures on {topic} are late or out of step; raise max_wait or tolerance, or check clocks.")
        elif is_remapped or self.framer.pictures.size:
            report(f"no picture comes on {topic}, so the depth is made without.")
        self._health.counts["without picture"] += 1
        return Frame()

    def _process(self, measurement: RawMessage, picture: Frame) -> _Messages:
        frame, result, settings = None, None, self._settings
        try:
            frame = self.framer.frame(measurement, picture)
            if frame is not None and frame.measured.any():
                size = self._picture_size() if settings.job == "upsample" else None
                predicted = self._predict(frame, size, self._history)
                if settings.max_uncertainty:
                    products.require_uncertainty(predicted)
                result = predicted
            else:
                self._health.report("frame", "a measurement is empty, so its depth is NaN.")
                self._health.counts["empty"] += 1
        except InputError as error:
            self._health.report("frame", str(error), ERROR)
            self._health.counts["failed"] += 1
        if (camera := (frame := frame or self.framer.placed).calibration) is None:
            return
        shown = picture.picture_nanoseconds
        stamp = shown if settings.picture_stamp and shown is not None else measurement.stamp
        origin = Origin(stamp, frame.frame_id, frame.camera_from_frame)
        yield from self._messages(frame, camera, origin, result) if result else self._blanks(frame, camera, origin)
        self._health.published(measurement.arrived, (self._ros_clock() - stamp) / 1e9)
        if result:
            self._diagnose(frame)

    def _picture_size(self) -> Size | None:
        camera = self.framer.placed.calibration
        return self._settings.size or self.framer.pictures.size or (camera.size if camera else None)

    def _messages(self, frame: Frame, camera: Calibration, origin: Origin, result: Result) -> _Messages:
        settings, self._last_size, compose = self._settings, size_of(result.depth), self._composer
        valid, camera = products.valid_mask(result, settings.max_uncertainty), camera.resized(self._last_size)
        depth = products.robot_depth(result, None if settings.unmasked else valid)
        uncertainty = result.uncertainty if self._has_subscribers("depth/uncertainty") else None
        yield from compose.maps(depth, uncertainty, camera, origin)
        # Clouds come last, since they are slow to make. Marking leads, so that nothing is cleared before it is marked.
        if self._has_subscribers("costmap/marking"):
            yield "costmap/marking", compose.cloud(marking_cloud(result, valid, camera), origin, with_trust=True)
        if self._has_subscribers("costmap/clearing"):
            rays = clearing_cloud(result, valid, camera, frame.scan, origin.mount[:3, 3], settings.clearance)
            yield "costmap/clearing", compose.cloud(rays, origin)
        if settings.cloud and self._has_subscribers("depth/points"):
            shape = Outputs(cloud_voxel=settings.cloud_voxel or None, cloud_normals=settings.cloud_normals)
            yield "depth/points", compose.cloud(frame_cloud(frame, result, valid, shape), origin, settings.cloud_trust)

    def _blanks(self, frame: Frame, camera: Calibration, origin: Origin) -> _Messages:
        """All-NaN maps and empty clouds for a failed frame, so that subscribers do not keep using stale depth."""
        settings = self._settings
        own = size_of(frame.depth) if frame.depth is not None and settings.job != "upsample" else None
        if size := self._last_size or settings.size or own or self._picture_size():
            camera, blank = camera.resized(size) if camera.size else camera.fitted(size), np.zeros(size, np.float32)
            yield from self._composer.maps(blank, blank, camera, origin)
            # Each cloud has its topic's usual fields, since a subscriber may look them up only once.
            no_vectors = np.empty((0, 3), np.float32)
            empty = Cloud(no_vectors, np.empty(0, bool))
            for name in filter(self._has_subscribers, COSTMAP_TOPICS):
                yield name, self._composer.cloud(empty, origin, with_trust=name == "costmap/marking")
            if settings.cloud:
                normals = no_vectors if settings.cloud_normals else None
                coloured = replace(empty, colours=np.empty((0, 3), np.uint8), normals=normals)
                yield "depth/points", self._composer.cloud(coloured, origin, settings.cloud_trust)

    def _diagnose(self, frame: Frame) -> None:
        report, wanted, world = self._health.report, self._settings.fixed_frame, self.framer.world
        if disagreement := self._alignment.see(frame):
            report("alignment", disagreement, lasting=math.inf)
        if is_implausibly_far(frame.measured):
            report("unit", "most of the depth is beyond 500 m; if it is in millimetres, set unit to mm.")
        if self._settings.drop_hidden and frame.scan is None:
            report("hidden", "drop_hidden is for scans, and has no effect on a depth image.")
        if wanted and not world:
            report("poses", f"TF does not place {frame.frame_id!r} in {wanted!r} at the frames' stamps.")
        remembered = self._history.frames if self._history else 0
        self._health.facts = {"fixed frame": world or "none", "history": str(remembered)}


def warm_up(settings: Settings, size: Size, takes_scans: bool) -> None:
    """Run made-up frames of the output's size, so that all is imported and compiled before a real one comes."""
    settings = replace(settings, calib=None, camera=None, fixed_frame=None, size=None, unit=None, max_wait=0)
    service, composer = Service(settings, find_inputs(lambda _: None)), Composer()
    camera, generator = Calibration.from_fov(70, size), np.random.default_rng(0)
    floor = np.linspace(8, 2, size[0], dtype=np.float32)[:, None].repeat(size[1], axis=1)
    service.receive("tf_static", composer.transforms([Link(0, "camera", "lidar", (0, 0, 0, 0, 0, 0, 1))]))
    for number in (1, 2, 3, 4):
        origin = Origin(number * 10**8, "camera")
        pose = Link(origin.nanoseconds, "odom", "camera", (0.01 * number, 0, 0, 0, 0, 0, 1))
        if number > 2:  # the first two frames have no TF pose, to warm up motion estimation too
            service.receive("tf", composer.transforms([pose]))
        service.receive("camera_info", composer.info(camera, origin))
        if number < 4:  # the last frame warms up the path without a picture
            service.receive("image", composer.image(generator.integers(0, 256, (*size, 3), np.uint8), "rgb8", origin))
        depth = floor * (generator.random(size) < (0.05 if takes_scans else 0.9))
        if takes_scans:
            points = unproject(depth, camera)
            scan = Cloud(points, np.ones(len(points), bool))
            service.receive("points", composer.cloud(scan, origin._replace(frame_id="lidar")))
        else:
            step = 2 if settings.job == "upsample" else 1
            service.receive("depth", composer.image(depth[::step, ::step], "32FC1", origin))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            list(service.step(0))
        level, text, _ = service.status()
        if level == ERROR:
            raise InputError(f"the model cannot run with these settings: {text}")
