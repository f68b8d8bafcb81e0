"""Whether a driver has deskewed a sweep already, though it left the points' times in it."""

import numpy as np

from depthloom.geometry.deskewing import move_along
from depthloom.geometry.scan import Scan

_SAMPLES = 3000
_FEWEST = 500  # points
_PITCH_STEP = np.radians(0.02)
_SHARPER = 2


def compensated_to(scan: Scan, knots: np.ndarray, poses: np.ndarray, moments: np.ndarray) -> int | None:
    """Which of some poses, the `moments`, the scan has been moved to; None if it shows no sign of that.

    Each laser of a spinning LiDAR keeps its pitch, and deskewing smears those pitches. So a sweep has been deskewed if
    undoing the motion, which is `poses` at the times `knots`, makes them sharp again.
    """
    if len(scan) < _FEWEST:
        return None
    some = scan[np.random.default_rng(0).integers(len(scan), size=_SAMPLES)]
    inverses = np.linalg.inv(poses)
    smears = [_smear(move_along(some, knots, inverses @ moment).points) for moment in moments]
    return int(np.argmin(smears)) if _SHARPER * min(smears) < _smear(some.points) else None


def _smear(points: np.ndarray) -> float:
    """How many steps of pitch the points fill, by the entropy of their histogram."""
    pitches = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    shares = np.unique(np.rint(pitches / _PITCH_STEP), return_counts=True)[1] / len(points)
    return float(np.exp(-(shares * np.log(shares)).sum()))
