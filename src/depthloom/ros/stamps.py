"""Handles header stamps that cannot order a recording, because the clock restarts or the driver does not set them."""

from typing import NamedTuple

import numpy as np

_SECOND = 10**9


class Times(NamedTuple):
    """The times of one topic's or TF link's messages, in the order of recording, as int64 nanoseconds."""

    stamps: np.ndarray  # the stamps in the messages' headers
    logged: np.ndarray  # the times at which the recorder received the messages

    @property
    def is_unstamped(self) -> bool:
        """Whether the stamps cannot tell the messages apart: they are all the same, or count whole seconds."""
        distinct = np.unique(self.stamps)
        return 0 < 2 * len(distinct) <= len(self.stamps) and bool((np.diff(distinct) >= _SECOND).all())

    @property
    def is_interleaved(self) -> bool:
        """Whether a quarter of the stamps repeat the previous one, as when two runs on simulated time are mixed."""
        return 0 < len(self.stamps) <= 4 * int((np.diff(self.stamps) == 0).sum())

    def restamped(self, clock: "Times | None") -> "Times":
        """Replace unusable stamps with the log times, converted to the time base of `clock`'s stamps if it is given."""
        if not self.is_unstamped:
            return self
        if clock is None:
            return Times(self.logged, self.logged)
        order = np.argsort(clock.logged)
        logged, lags = clock.logged[order], (clock.logged - clock.stamps)[order]
        drift = np.interp(self.logged - logged[0], logged - logged[0], lags - lags[0])  # offsets keep float64 exact
        return Times(self.logged - lags[0] - drift.round().astype(np.int64), self.logged)

    def runs(self) -> list[np.ndarray]:
        """The messages' indices, split wherever the clock restarts."""
        numbers, steps = np.arange(len(self.stamps)), np.diff(self.stamps, prepend=self.stamps[:1])
        _, firsts, which = np.unique(self.stamps, return_index=True, return_inverse=True)
        if self.is_interleaved:
            repeats = numbers - np.maximum.accumulate(np.where(steps != 0, numbers, 0))
            return [np.flatnonzero(repeats == count) for count in range(repeats.max() + 1)]
        # A restart is a backward step that is too large for a late message, or that returns to an earlier stamp.
        late = min(1.5 * np.median(abs(steps[steps != 0])), _SECOND) if steps.any() else 0
        return np.split(numbers, np.flatnonzero((steps < -late) | ((steps < 0) & (firsts[which] < numbers))))

    def indices_during(self, spans: list[tuple[int, int]]) -> list[np.ndarray]:
        """For each span of log time, the indices of the messages in the runs that were recorded during it."""
        runs, found = self.runs() if len(self.stamps) else [], []
        starts, ends = (np.array([edge(self.logged[run]) for run in runs], np.int64) for edge in (np.min, np.max))
        for number, (start, end) in enumerate(spans):
            overlaps = np.minimum(ends, end) - np.maximum(starts, start)
            enough = (np.minimum(ends - starts, end - start) / 2).clip(max=_SECOND)  # less may be only logging delay
            during = np.flatnonzero(overlaps >= enough).tolist()
            if len(during) != 1 and len(runs) == len(spans):  # ambiguous overlap: pair runs and spans in order
                during = [number]
            elif not during and len(spans) == 1:
                during = list(range(len(runs)))
            found.append(np.concatenate([np.empty(0, np.int64), *(runs[each] for each in during)]))
        return found
