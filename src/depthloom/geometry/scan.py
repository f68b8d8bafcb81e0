"""A LiDAR's points, with what it says of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

LONGEST_SWEEP = 2.0  # seconds


@dataclass(frozen=True, eq=False)
class Scan:
    """What is unknown is None."""

    points: np.ndarray  # N×3, in the frame that `camera_from_lidar` takes
    intensity: np.ndarray | None = None  # N float32, on the sensor's own scale
    times: np.ndarray | None = None  # N float64, in seconds
    origins: np.ndarray | None = None  # N×3, where each beam started; None if all did at (0, 0, 0)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Scan":
        others = (None if part is None else part[chosen] for part in (self.intensity, self.times, self.origins))
        return Scan(self.points[chosen], *others)

    def returns(self) -> "Scan":
        """Without the beams that found nothing, which drivers put at the origin or make NaN."""
        x, y, z = self.points.T
        found = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
        return self if found.all() else self[found]

    def counted_from(self, nanoseconds: int) -> "Scan":
        """With times that count from a stamp, if they are dates on its clock."""
        if self.times is None or not len(self):
            return self
        middle, stamp = self.times.mean(), nanoseconds / 1e9
        is_dated = abs(middle - stamp) < min(abs(middle), LONGEST_SWEEP)
        return replace(self, times=self.times - stamp) if is_dated else self

    def moved(self, transform: np.ndarray) -> "Scan":
        """In another frame."""
        turn, shift = transform[:3, :3].T, transform[:3, 3]
        origins = np.broadcast_to(shift, self.points.shape) if self.origins is None else self.origins @ turn + shift
        return Scan(self.points @ turn + shift, self.intensity, self.times, origins)


def merged(scans: Sequence[Scan]) -> Scan:
    """Scans in one frame, as one. It has intensity and times only if all of them do."""
    if len(scans) == 1:
        return scans[0]

    def joined(parts: list[np.ndarray | None]) -> np.ndarray | None:
        known = [part for part in parts if part is not None]
        return np.concatenate(known) if len(known) == len(parts) else None

    return Scan(
        np.concatenate([scan.points for scan in scans]),
        joined([scan.intensity for scan in scans]),
        joined([scan.times for scan in scans]),
        joined([np.zeros_like(scan.points) if scan.origins is None else scan.origins for scan in scans]),
    )
