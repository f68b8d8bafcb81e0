"""Collects the rates, latencies and problems that the node publishes on /diagnostics."""

import threading
from collections import Counter, deque
from collections.abc import Callable

import numpy as np

OK, WARN, ERROR = range(3)  # DiagnosticStatus's levels
_WINDOW = 10.0  # seconds that rates and latencies cover
_RECENT = 2.0  # seconds that a problem is still reported for
_MAX_KEPT = 2000  # enough entries for _WINDOW seconds at 200 Hz
_COUNTS = ("received", "published", "dropped", "without picture", "empty", "failed")


class Health:
    """Thread-safe. `clock` gives monotonic seconds, and `idle` is the warning shown while no measurement arrives."""

    def __init__(self, clock: Callable[[], float], idle: str) -> None:
        self._clock, self._idle, self._lock = clock, idle, threading.Lock()
        self._start = clock()  # when measurements last began to arrive after a pause
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))
        self.facts: dict[str, str] = {}
        self._arrivals: deque[float] = deque(maxlen=_MAX_KEPT)
        self._frames: deque[tuple[float, float, float]] = deque(maxlen=_MAX_KEPT)  # (time published, latency, age)
        self._problems: dict[str, tuple[float, int, str]] = {}  # subject: (expiry time, level, text)

    def received(self, now: float) -> None:
        with self._lock:
            if not self._arrivals or now - self._arrivals[-1] > _WINDOW:
                self._start = now
            self.counts["received"] += 1
            self._arrivals.append(now)

    def published(self, arrived: float, age: float) -> None:
        """`age` is the seconds since the measurement's stamp."""
        with self._lock:
            self.counts["published"] += 1
            self._frames.append((self._clock(), self._clock() - arrived, age))

    def report(self, subject: str, text: str, level: int = WARN, lasting: float = _RECENT) -> None:
        with self._lock:
            self._problems[subject] = self._clock() + lasting, level, text

    def status(self) -> tuple[int, str, dict[str, str]]:
        """A DiagnosticStatus's level, message and values."""
        with self._lock:
            now = self._clock()
            frames = np.array([each[1:] for each in self._frames if each[0] > now - _WINDOW]).reshape(-1, 2)
            arrivals = sum(when > now - _WINDOW for when in self._arrivals)
            problems = [(level, text) for until, level, text in self._problems.values() if now < until]
        span = max(min(now - self._start, _WINDOW), 1)
        values = {"input rate (Hz)": f"{arrivals / span:.1f}", "rate (Hz)": f"{len(frames) / span:.1f}"}
        if len(frames):
            values["latency, median (ms)"] = f"{np.median(frames[:, 0]) * 1e3:.0f}"
            values["latency, most (ms)"] = f"{frames[:, 0].max() * 1e3:.0f}"
            values["age, median (ms)"] = f"{np.median(frames[:, 1]) * 1e3:.0f}"
        values |= {name: str(count) for name, count in self.counts.items()} | self.facts
        if not self._arrivals or now - self._arrivals[-1] > _RECENT:
            problems.insert(0, (WARN, self._idle))
        problems.sort(key=lambda problem: -problem[0])
        return problems[0][0] if problems else OK, " ".join(text for _, text in problems) or "running", values
