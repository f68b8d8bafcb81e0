"""The `Scan` type: a LiDAR's points, with optional intensity, time and beam origin for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from depthloom.geometry.poses import apply

LONGEST_SWEEP = 2.0  # seconds
_KNOT_STEP = 0.005  # seconds between sampled poses; interpolating them errs by 0.01 % of range at 360°/s
_STRAY_PERCENT = 2  # this percentage of the earliest and of the latest point times may be corrupt
_SAMPLES = 4096


@dataclass(frozen=True, eq=False)
class Scan:
    """One sweep of a LiDAR. A field that the sensor does not give is None."""

    points: np.ndarray  # N×3, in the LiDAR's frame: the source frame of `camera_from_lidar`
    intensity: np.ndarray | None = None  # N float32, on the sensor's own scale
    times: np.ndarray | None = None  # N float64, in seconds
    origins: np.ndarray | None = None  # N×3, where each beam started; None if all did at (0, 0, 0)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Scan":
        others = (None if part is None else part[chosen] for part in (self.intensity, self.times, self.origins))
        return Scan(self.points[chosen], *others)

    def returns(self) -> "Scan":
        """Drop the beams with no echo, which drivers store as (0, 0, 0) or NaN."""
        x, y, z = self.points.T
        found = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
        return self if found.all() else self[found]

    def counted_from(self, nanoseconds: int) -> "Scan":
        """If the point times are absolute and close to the timestamp `nanoseconds`, make them relative to it."""
        if self.times is None or not len(self):
            return self
        (middle,), stamp = self._time_percentiles(50), nanoseconds / 1e9
        is_absolute = abs(middle - stamp) < min(abs(middle), LONGEST_SWEEP)
        return replace(self, times=self.times - stamp) if is_absolute else self

    def without_stray_times(self) -> "Scan":
        """Drop the few points whose times lie far outside the sweep, as a corrupt packet's do."""
        if self.times is None or not len(self):
            return self
        early, late = self._time_percentiles(_STRAY_PERCENT, 100 - _STRAY_PERCENT)
        margin = max(late - early, 0.1)  # at least one 0.1 s sweep, since filtered points may bunch in time
        is_inside = (self.times >= early - margin) & (self.times <= late + margin)
        return self[is_inside] if 0.95 < is_inside.mean() < 1 else self

    def all_at(self, seconds: float) -> "Scan":
        return replace(self, times=np.full(len(self), seconds, np.float64))

    def time_range(self) -> tuple[float, float]:
        return (0, 0) if self.times is None or not len(self) else (self.times.min(), self.times.max())

    def knots(self) -> np.ndarray:
        """Evenly spaced times across the sweep, at which to sample the poses for `moved_along`."""
        first, last = self.time_range()
        return np.linspace(first, last, int(np.ceil((last - first) / _KNOT_STEP)) + 1)

    def moved(self, transform: np.ndarray) -> "Scan":
        shift = np.broadcast_to(transform[:3, 3], self.points.shape)
        origins = shift if self.origins is None else apply(transform, self.origins)
        return replace(self, points=apply(transform, self.points), origins=origins)

    def moved_along(self, knots: np.ndarray, transforms: np.ndarray) -> "Scan":
        """Move each point by the transform at its own time, interpolated from K×4×4 `transforms` at times `knots`."""
        assert self.times is not None
        dtype = np.result_type(self.points.dtype, np.float32)
        place = np.interp(self.times, knots, np.arange(len(knots)))
        before = place.astype(np.intp)
        rows = transforms[:, :3].astype(dtype)
        each = np.diff(rows, axis=0, append=rows[-1:]).take(before, axis=0)
        each *= (place - before).astype(dtype)[:, None, None]
        each += rows.take(before, axis=0)

        def moved(points: np.ndarray) -> np.ndarray:
            return np.asarray(np.einsum("nij,nj->ni", each[..., :3], points.astype(dtype)) + each[..., 3])

        origins = each[..., 3].copy() if self.origins is None else moved(self.origins)
        return replace(self, points=moved(self.points), origins=origins)

    def _time_percentiles(self, *percents: float) -> np.ndarray:
        """Percentiles of the point times, from a sample for speed. They are NaN if the sample has no finite time."""
        assert self.times is not None
        some = self.times[:: len(self) // _SAMPLES + 1]
        some = some[np.isfinite(some)]
        return np.percentile(some if len(some) else np.nan, percents)


def merged(scans: Sequence[Scan]) -> Scan:
    """Concatenate scans that share a coordinate frame. Keep intensity and times only if every scan has them."""
    if len(scans) == 1:
        return scans[0]
    scans = [replace(scan, origins=np.zeros_like(scan.points)) if scan.origins is None else scan for scan in scans]
    names = [name for name in vars(scans[0]) if all(getattr(scan, name) is not None for scan in scans)]
    return Scan(**{name: np.concatenate([getattr(scan, name) for scan in scans]) for name in names})
