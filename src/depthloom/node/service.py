"""The node without its middleware. One thread calls `receive` and `status`, and another calls `step`."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size
from depthloom.geometry.maps import is_implausibly_far, size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.inference.predictor import Predictor
from depthloom.io.reading import decoding
from depthloom.node.framing import Framer, Picture
from depthloom.node.health import ERROR, Health
from depthloom.node.inbox import SILENCE, Inbox, RawMessage
from depthloom.node.settings import Settings
from depthloom.node.topics import SENSORS, Input, Publishers
from depthloom.pipeline import products
from depthloom.pipeline.clouds import frame_cloud
from depthloom.result import Result
from depthloom.ros.composing import Composer, Origin


class Service:
    def __init__(
        self,
        settings: Settings,
        inputs: Mapping[str, Input],
        publishers: Publishers,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self._inputs, self._publishers, self._clock = settings, inputs, publishers, clock
        self._framer, self._composer, self._alignment = Framer(settings, inputs), Composer(), AlignmentCheck()
        options = {name: getattr(settings, name) for name in ("threads", "keep_measured", "size", "history")}
        self._predict = Predictor(settings.job, settings.model, settings.device, settings.precision, **options)
        self._inbox, self._condition = Inbox(settings.tolerance, settings.max_wait), threading.Condition()
        topics = " or ".join(inputs[name].topic for name in ("points", "depth") if name in inputs)
        self._health = Health(clock, f"nothing comes on {topics}; check the driver and the remapping.")
        self._last_measurement: RawMessage | None = None
        self._last_size: Size | None = None

    @property
    def expected_size(self) -> Size | None:
        """Of the output, as far as can be told before a measurement comes."""
        return self._settings.size or self._framer.stated_size

    def receive(self, name: str, content: bytes) -> None:
        """Pictures and measurements are decoded only if they are used."""
        try:
            with decoding(f"a message on {self._inputs[name].topic}", self._inputs[name].kind):
                if name in SENSORS:
                    self._deliver(RawMessage(name, self._framer.decoder.stamp(content), self._clock(), content))
                else:
                    self._framer.note(name, content)
        except InputError as error:
            self._health.report(name, str(error))

    def step(self, timeout: float) -> None:
        """Work on one measurement, if one is ready within `timeout` seconds."""
        end = self._clock() + timeout
        with self._condition:
            while (pair := self._inbox.take(now := self._clock())) is None:
                if now >= end:
                    return
                self._condition.wait(min(end - now, self._inbox.seconds_to_wait(now)))
        self._work(pair[0], self._picture(pair[1]))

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

    def _picture(self, raw: RawMessage | None) -> Picture | None:
        (topic, _, is_remapped), report = self._inputs["image"], partial(self._health.report, "picture")
        if raw is not None:
            try:
                return self._framer.picture(raw)
            except InputError as error:
                report(str(error))
        elif self._inbox.has_pictures(self._clock()):
            report(f"the pictures on {topic} are late or out of step; raise max_wait or tolerance, or check clocks.")
        elif is_remapped or self._framer.last_picture:
            report(f"no picture comes on {topic}, so the depth is made without.")
        self._health.counts["without picture"] += 1
        return None

    def _work(self, measurement: RawMessage, picture: Picture | None) -> None:
        frame, result, settings = None, None, self._settings
        try:
            frame = self._framer.frame(measurement, picture)
            if frame is not None and frame.measured.any():
                predicted = self._predict(frame, self._picture_size() if settings.job == "upsample" else None)
                if settings.max_uncertainty:
                    products.require_uncertainty(predicted)
                result = predicted
            else:
                self._health.report("frame", "a measurement is empty, so its depth is NaN.")
                self._health.counts["empty"] += 1
        except InputError as error:
            self._health.report("frame", str(error), ERROR)
            self._health.counts["failed"] += 1
        if (camera := (frame := frame or self._framer.placed).calibration) is None:
            return
        stamp = picture.stamp if picture and settings.picture_stamp else measurement.stamp
        origin = Origin(stamp, frame.frame_id, frame.camera_from_frame)
        if result is None:
            self._publish_nothing(frame, camera, origin)
        else:
            self._publish(frame, camera, origin, result)
        self._health.published(measurement.arrived, (self._publishers.now() - stamp) / 1e9)
        if result is not None:
            self._diagnose(frame)

    def _picture_size(self) -> Size | None:
        last, camera = self._framer.last_picture, self._framer.placed.calibration
        return self._settings.size or (size_of(last.pixels) if last else camera.size if camera else None)

    def _publish(self, frame: Frame, camera: Calibration, origin: Origin, result: Result) -> None:
        limit, self._last_size, out = self._settings.max_uncertainty, size_of(result.depth), self._publishers
        depth = result.depth if limit is None else result.depth * products.trusted(result, limit, 1)
        uncertainty = result.uncertainty if out.has_subscribers("depth/uncertainty") else None
        camera = camera.resized(self._last_size)
        out.publish(self._composer.frame(depth, camera, origin, uncertainty, is_sky=products.is_sky(result)))
        if self._settings.cloud and out.has_subscribers("depth/points"):  # last, since it is slow to make
            cloud = frame_cloud(frame, result, self._settings.outputs)
            out.publish({"depth/points": self._composer.cloud(cloud, origin)})

    def _publish_nothing(self, frame: Frame, camera: Calibration, origin: Origin) -> None:
        """So that a consumer does not go on believing the last frame."""
        own = size_of(frame.depth) if frame.depth is not None and self._settings.job != "upsample" else None
        if size := self._last_size or self._settings.size or own or self._picture_size():
            camera, blank = camera.resized(size) if camera.size else camera.fitted(size), np.zeros(size, np.float32)
            empty = Cloud(np.empty((0, 3), np.float32), np.empty(0, bool), np.empty((0, 3), np.uint8))
            cloud = empty if self._settings.cloud else None
            self._publishers.publish(self._composer.frame(blank, camera, origin, blank, cloud))

    def _diagnose(self, frame: Frame) -> None:
        report, wanted, world = self._health.report, self._settings.fixed_frame, self._framer.world
        if disagreement := self._alignment.see(frame):
            report("alignment", disagreement, lasting=math.inf)
        if is_implausibly_far(frame.measured):
            report("unit", "most of the depth is beyond 500 m; if it is in millimetres, set unit to mm.")
        if self._settings.drop_hidden and frame.scan is None:
            report("hidden", "drop_hidden is for scans, and has no effect on a depth image.")
        if wanted and not world:
            report("poses", f"TF does not place {frame.frame_id!r} in {wanted!r} at the frames' stamps.")
        self._health.facts = {"fixed frame": world or "none", "history": str(self._predict.frames)}
