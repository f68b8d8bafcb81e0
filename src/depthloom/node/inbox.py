"""Chooses the next measurement (a scan or a depth image) to process, and pairs it with a picture."""

import math
from collections import deque
from typing import NamedTuple

SILENCE = 1.0  # seconds without a message, after which a topic has stopped
_MAX_KEPT = 32
_NEARLY_DUE = 0.25  # a share of the time between measurements


class RawMessage(NamedTuple):
    name: str  # the input's name: "points", "depth" or "image"
    stamp: int  # nanoseconds, on the sensor's clock
    arrived: float  # seconds, on this process's monotonic clock
    content: bytes


class Inbox:
    """Gives the newest measurement that is no longer waiting for a picture, and drops older measurements.

    A measurement that still waits never displaces a ready one, or a camera that lags by a frame would starve the node.
    """

    def __init__(self, tolerance: float, max_wait: float) -> None:
        self._tolerance, self._max_wait = tolerance * 1e9, max_wait
        self._measurements: list[RawMessage] = []
        self._pictures: deque[RawMessage] = deque(maxlen=_MAX_KEPT)  # by rising stamp
        self._last_stamp = 0
        self._period = 0  # nanoseconds between pictures; 0 until known
        self._last_picture_came = self._last_measurement_came = self._resumed = -math.inf
        self._interval = 0.0  # smoothed seconds between the measurements' arrivals; 0 until known
        self._is_working = False
        self._skipped: RawMessage | None = None  # a ready measurement, held back because the next is nearly due
        self._overdue = -math.inf  # the time at which `_skipped` is taken if no newer one has arrived
        self.dropped = 0

    def add_measurement(self, message: RawMessage) -> None:
        if message.stamp < self._last_stamp:  # the clock restarted, so drop the pictures from before the restart
            middle = (message.stamp + self._last_stamp) / 2
            while self._pictures and self._pictures[-1].stamp > max(middle, message.stamp + self._tolerance):
                self._pictures.pop()
        if (gap := message.arrived - self._last_measurement_came) > SILENCE:  # pictures may be about to resume as well
            self._resumed, self._interval = message.arrived, 0
        else:
            self._interval = (3 * self._interval + gap) / 4 if self._interval else gap
        self._last_stamp, self._last_measurement_came = message.stamp, message.arrived
        self._measurements.append(message)
        self._drop(max(self._newest_ready(message.arrived), len(self._measurements) - _MAX_KEPT, 0))

    def add_picture(self, message: RawMessage) -> None:
        while self._pictures and self._pictures[-1].stamp >= message.stamp:
            self._pictures.pop()
        if self._pictures:  # limit the period's growth, since a lost picture makes one step long
            step = message.stamp - self._pictures[-1].stamp
            self._period = min(step, self._period * 9 // 8 or step)
        self._pictures.append(message)
        self._last_picture_came = message.arrived

    def has_pictures(self, now: float) -> bool:
        return now - self._last_picture_came <= SILENCE

    def take(self, now: float) -> tuple[RawMessage, RawMessage | None] | None:
        """Remove and return the next measurement with its picture (if any), or None if no measurement is ready."""
        was_working, self._is_working = self._is_working, False
        if (index := self._newest_ready(now)) < 0:
            return None
        measurement = self._measurements[index]
        picture = self._nearest_picture(measurement)
        next_due = max(measurement.arrived, (picture or measurement).arrived) + self._interval
        # If the worker has just finished and the next measurement is nearly due, wait for it, as it is much fresher.
        if was_working and now > next_due - _NEARLY_DUE * self._interval:
            self._skipped, self._overdue = measurement, next_due + _NEARLY_DUE * self._interval
        if measurement is self._skipped and now < self._overdue:
            return None
        self._is_working, self._skipped = True, None
        self._drop(index)
        del self._measurements[0]
        while len(self._pictures) > 1 and self._pictures[1].stamp <= measurement.stamp - self._tolerance:
            self._pictures.popleft()
        return measurement, picture

    def seconds_to_wait(self, now: float) -> float:
        """The seconds until the next timeout, at which `take` may succeed without any new message."""
        ends = [self._overdue, *(each.arrived + self._max_wait for each in self._measurements)]
        return min((end - now for end in ends if end > now), default=math.inf)

    def _drop(self, count: int) -> None:
        del self._measurements[:count]
        self.dropped += count

    def _newest_ready(self, now: float) -> int:
        """The index of the newest measurement that is ready, or -1."""
        return max((index for index, each in enumerate(self._measurements) if self._is_ready(each, now)), default=-1)

    def _is_ready(self, measurement: RawMessage, now: float) -> bool:
        may_come = self.has_pictures(now) or measurement.arrived < self._resumed + self._max_wait
        if not may_come or now >= measurement.arrived + self._max_wait:
            return True
        # Once a picture's stamp reaches `late_enough`, no later picture can be nearer to the measurement's stamp.
        late_enough = measurement.stamp - min(self._period / 2, self._tolerance)
        return bool(self._pictures) and self._pictures[-1].stamp >= late_enough

    def _nearest_picture(self, measurement: RawMessage) -> RawMessage | None:
        near = (picture for picture in self._pictures if abs(picture.stamp - measurement.stamp) <= self._tolerance)
        return min(near, key=lambda picture: abs(picture.stamp - measurement.stamp), default=None)
