"""The node without its middleware. One thread calls `receive` and `status`, and another calls `step`."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from depthloom.alignment.check import AlignmentCheck
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Size
from depthloom.geometry.maps import is_implausibly_far, size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.inference.predictor import Predictor
from depthloom.io.reading import decoding
from depthloom.node.framing import Framer, Picture
from depthloom.node.health import ERROR, WARN, Health, Status
from depthloom.node.inbox import SILENCE, Inbox, Pair, RawMessage
from depthloom.node.settings import Settings
from depthloom.node.topics import SENSORS, Input
from depthloom.pipeline import products
from depthloom.pipeline.clouds import frame_cloud
from depthloom.result import Result
from depthloom.ros.composing import Composer, Origin


class Publishers(Protocol):
    """Outputs go by their names in `composing.TOPICS`."""

    def has_subscribers(self, name: str) -> bool: ...

    def publish(self, name: str, content: bytes) -> None: ...

    def now(self) -> int:
        """Nanoseconds, on the clock of the stamps."""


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
        self._condition = threading.Condition()  # which also guards the inbox and the health
        self._inbox, self._health = Inbox(settings.tolerance, settings.max_wait), Health(clock())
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
            self._report(name, WARN, str(error))

    def step(self, timeout: float) -> bool:
        """Work on one measurement, if one is ready within `timeout` seconds."""
        end = self._clock() + timeout
        with self._condition:
            while (pair := self._inbox.take(now := self._clock())) is None:
                if now >= end:
                    return False
                self._condition.wait(min(end - now, self._inbox.seconds_to_wait(now)))
        self._work(pair)
        return True

    def status(self) -> Status:
        topics = " or ".join(self._inputs[name].topic for name in ("points", "depth") if name in self._inputs)
        with self._condition:
            self._health.counts["dropped"] = self._inbox.dropped
            return self._health.status(self._clock(), f"nothing comes on {topics}; check the driver and the remapping.")

    def _deliver(self, message: RawMessage) -> None:
        with self._condition:
            last = self._last_measurement
            if message.name == "image":
                self._inbox.add_picture(message)
            elif last and last.name != message.name and message.arrived - last.arrived < SILENCE:
                text = f"{self._inputs[message.name].topic} is not used while {self._inputs[last.name].topic} comes."
                self._report("sensors", WARN, text)
            else:
                self._inbox.add_measurement(message)
                self._health.received(message.arrived)
                self._last_measurement = message
            self._condition.notify()

    def _work(self, pair: Pair) -> None:
        measurement, picture, frame, result = pair.measurement, self._picture(pair), None, None
        try:
            frame = self._framer.frame(measurement, picture)
            if frame is not None and frame.measured.any():
                result = self._result(frame)
            else:
                self._report("frame", WARN, "a measurement is empty, so its depth is NaN.", "empty")
        except InputError as error:
            self._report("frame", ERROR, str(error), "failed")
        if (placed := self._framer.placed).calibration is None:
            return
        stamp = picture.stamp if picture and self._settings.picture_stamp else measurement.stamp
        origin = Origin(stamp, placed.frame_id, placed.camera_from_frame)
        if frame is None or result is None:
            self._publish_nothing(frame or placed, origin)
        else:
            self._publish(frame, result, origin)
        with self._condition:
            now = self._clock()
            self._health.published(now, now - measurement.arrived, (self._publishers.now() - stamp) / 1e9)
        if frame is not None and result is not None:
            self._diagnose(frame)

    def _picture(self, pair: Pair) -> Picture | None:
        topic = self._inputs["image"].topic
        if pair.picture is not None:
            try:
                return self._framer.picture(pair.picture)
            except InputError as error:
                text = str(error)
        elif not self._inbox.has_pictures(self._clock()):
            is_expected = self._framer.last_picture is not None or self._inputs["image"].is_remapped
            text = f"no picture comes on {topic}, so the depth is made without." if is_expected else ""
        else:
            text = f"the pictures on {topic} are late or out of step; raise max_wait or tolerance, or check the clocks."
        self._report("picture", WARN, text, "without picture")
        return None

    def _result(self, frame: Frame) -> Result:
        result = self._predict(frame, self._picture_size() if self._settings.job == "upsample" else None)
        if self._settings.max_uncertainty:
            products.require_uncertainty(result)
        return result

    def _picture_size(self) -> Size | None:
        last, camera = self._framer.last_picture, self._framer.placed.calibration
        return self._settings.size or (size_of(last.pixels) if last else camera.size if camera else None)

    def _publish(self, frame: Frame, result: Result, origin: Origin) -> None:
        assert frame.calibration is not None
        limit, self._last_size = self._settings.max_uncertainty, size_of(result.depth)
        camera = frame.calibration.resized(self._last_size)
        depth = result.depth if limit is None else result.depth * products.trusted(result, limit, 1)
        uncertainty = result.uncertainty if self._publishers.has_subscribers("depth/uncertainty") else None
        messages = self._composer.frame(depth, camera, origin, uncertainty, is_sky=products.is_sky(result))
        for name, content in messages.items():
            self._publishers.publish(name, content)
        if self._settings.cloud and self._publishers.has_subscribers("depth/points"):
            cloud = frame_cloud(frame, result, self._settings.outputs)
            self._publishers.publish("depth/points", self._composer.cloud(cloud, origin))

    def _publish_nothing(self, frame: Frame, origin: Origin) -> None:
        """So that a consumer does not go on believing the last frame."""
        own = size_of(frame.depth) if frame.depth is not None and self._settings.job != "upsample" else None
        size, camera = self._last_size or self._settings.size or own or self._picture_size(), frame.calibration
        if size is None or camera is None:
            return
        camera = camera.resized(size) if camera.size else camera.fitted(size)
        empty = Cloud(np.empty((0, 3), np.float32), np.empty(0, bool), np.empty((0, 3), np.uint8))
        blank = np.zeros(size, np.float32)
        for name, content in self._composer.frame(blank, camera, origin, blank, empty).items():
            if name != "depth/points" or self._settings.cloud:
                self._publishers.publish(name, content)

    def _diagnose(self, frame: Frame) -> None:
        if disagreement := self._alignment.see(frame):
            with self._condition:
                self._health.report_problem(self._clock(), "alignment", WARN, disagreement, math.inf)
        if is_implausibly_far(frame.measured):
            self._report("unit", WARN, "most of the depth is beyond 500 m; if it is in millimetres, set unit to mm.")
        if self._settings.drop_hidden and frame.scan is None:
            self._report("hidden", WARN, "drop_hidden is for scans, and has no effect on a depth image.")
        wanted, world = self._settings.fixed_frame, self._framer.world
        if wanted and not world:
            self._report("poses", WARN, f"TF does not place {frame.frame_id!r} in {wanted!r} at the frames' stamps.")
        with self._condition:
            self._health.facts = {"fixed frame": world or "none", "history": str(self._predict.frames)}

    def _report(self, subject: str, level: int, text: str, count: str | None = None) -> None:
        with self._condition:
            if text:
                self._health.report_problem(self._clock(), subject, level, text)
            if count:
                self._health.counts[count] += 1
