"""What the node says of itself on /diagnostics."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

OK, WARN, ERROR = range(3)  # DiagnosticStatus's levels
WINDOW = 10.0  # seconds that rates and latencies cover
_RECENT = 2.0  # seconds that a problem is still reported for
_MAX_KEPT = 2000  # a window's worth, at 200 Hz
_COUNTS = ("received", "published", "dropped", "without picture", "empty", "failed")


class Status(NamedTuple):
    level: int
    text: str
    values: dict[str, str]


class Health:
    """Times are seconds on a steady clock."""

    def __init__(self, now: float) -> None:
        self._start = self._last_received = now
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))
        self.facts: dict[str, str] = {}
        self._arrivals: deque[float] = deque(maxlen=_MAX_KEPT)
        self._frames: deque[tuple[float, float, float]] = deque(maxlen=_MAX_KEPT)  # when, latency and age
        self._problems: dict[str, tuple[float, int, str]] = {}  # until when, level and text

    def received(self, now: float) -> None:
        if now - self._last_received > WINDOW or not self.counts["received"]:
            self._start = now
        self.counts["received"] += 1
        self._arrivals.append(now)
        self._last_received = now

    def published(self, now: float, latency: float, age: float) -> None:
        """`latency` counts from the measurement's arrival, and `age` from its stamp."""
        self.counts["published"] += 1
        self._frames.append((now, latency, age))

    def report_problem(self, now: float, subject: str, level: int, text: str, lasting: float = _RECENT) -> None:
        self._problems[subject] = now + lasting, level, text

    def status(self, now: float, idle: str) -> Status:
        """`idle` is what to say if no measurement comes."""
        span = max(min(now - self._start, WINDOW), 1)
        frames = np.array([each[1:] for each in self._frames if each[0] > now - WINDOW]).reshape(-1, 2)
        values = {
            "input rate (Hz)": f"{sum(when > now - WINDOW for when in self._arrivals) / span:.1f}",
            "rate (Hz)": f"{len(frames) / span:.1f}",
        }
        if len(frames):
            values["latency, median (ms)"] = f"{np.median(frames[:, 0]) * 1e3:.0f}"
            values["latency, most (ms)"] = f"{frames[:, 0].max() * 1e3:.0f}"
            values["age, median (ms)"] = f"{np.median(frames[:, 1]) * 1e3:.0f}"
        values |= {name: str(count) for name, count in self.counts.items()} | self.facts
        problems = [(level, text) for until, level, text in self._problems.values() if now < until]
        if not self.counts["received"] or now - self._last_received > _RECENT:
            problems.insert(0, (WARN, idle))
        problems.sort(key=lambda problem: -problem[0])
        return Status(problems[0][0] if problems else OK, " ".join(text for _, text in problems) or "running", values)
