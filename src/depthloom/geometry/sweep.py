"""When each point of a LiDAR's sweep was measured, and whether a driver has deskewed it already."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from depthloom.geometry import spin
from depthloom.geometry.poses import Trajectory
from depthloom.geometry.scan import LONGEST_SWEEP, Scan

TOO_LONG = f"the points' times span over {LONGEST_SWEEP:g} s, which is no single sweep, or many are NaN"
_SHORTEST_TURN, _LONGEST_TURN = 0.03, 0.22  # plausible seconds for one revolution of a spinning LiDAR
_MIN_POINTS, _SAMPLES = 500, 3000
_PITCH_STEP = np.radians(0.02)
_PATCHES, _PATCH_POINTS = 200, 20


@dataclass(frozen=True)
class Sweep:
    """The timing and motion metadata that a recording gives for one scan."""

    is_compensated: bool = False  # whether the points are already deskewed to the scan's timestamp
    turn: tuple[float, float] | None = None  # the revolution's start and end in seconds after the stamp, from KITTI
    period: float | None = None  # the usual seconds from one scan to the next
    is_stamped_last: bool = False  # whether the stamp seems to mark the end of the sweep, and not its start
    trajectory: Trajectory | None = None  # the LiDAR's poses, if it is not fixed to the camera
    partners: "Callable[[], Sequence[Partner]] | None" = None  # reads the scans to be merged with this one


class Partner(NamedTuple):
    """A scan from a further LiDAR on the rig, to be merged into the first LiDAR's scan."""

    scan: Scan  # in this LiDAR's own frame, with times relative to its own timestamp
    sweep: Sweep
    delay: float  # this scan's timestamp minus the first LiDAR's, in seconds
    mount: np.ndarray  # the fixed 4×4 transform from this LiDAR's frame to the first LiDAR's
    placed: np.ndarray  # `mount` combined with the rig's motion during `delay`

    def moved(self, first_from_own: np.ndarray) -> Scan:
        """This scan in the first LiDAR's frame, with times relative to the first LiDAR's timestamp."""
        scan = self.scan.moved(first_from_own)
        return scan if scan.times is None else replace(scan, times=scan.times + self.delay)


def period_of(stamps: Sequence[int]) -> float | None:
    """The median interval in seconds between distinct nanosecond stamps; None if there are fewer than two."""
    gaps = np.diff(np.unique(stamps))
    return float(np.median(gaps)) / 1e9 if len(gaps) else None


def with_times(scan: Scan, sweep: Sweep, may_guess: bool) -> tuple[Scan | None, str]:
    """Return (the scan with point times in seconds after its stamp, how they were found), or (None, the reason)."""
    if sweep.is_compensated:
        return scan.all_at(0), "compensated already"
    scan, period = scan.without_stray_times(), sweep.period or 0
    guess = f"with the stamp as the sweep's {'end' if sweep.is_stamped_last else 'start'}"
    first, last = scan.time_range()
    # Some tools scale a sweep's times to run from 0 to 1. Read as seconds, they would last several turns.
    are_shares = 0 < period < _LONGEST_TURN and first >= 0 and first + 0.9 < last <= 1
    if scan.times is not None and max(-first, last) <= LONGEST_SWEEP and not are_shares:
        return scan, "by the points' times"
    if sweep.turn:
        start, end = sweep.turn
        times, note = start + (end - start) * spin.kitti_shares(scan.points), "by azimuth"
    elif scan.times is not None and are_shares:
        if not may_guess:
            return None, "the points' times run from 0 to 1, and are no seconds"
        times, note = period * (scan.times - sweep.is_stamped_last), f"by shares of a turn, {guess}"
    elif scan.times is not None:
        if not last - first <= LONGEST_SWEEP:
            return None, TOO_LONG
        if not may_guess:
            return None, "the points' times are not on the stamps' clock"
        times, note = scan.times - (last if sweep.is_stamped_last else first), f"by the points' times, {guess}"
    elif not may_guess:
        return None, "the points have no times"
    elif not _SHORTEST_TURN < period < _LONGEST_TURN:
        return None, "the points have no times, and the scans' stamps are not one turn of a LiDAR apart"
    elif spin.is_in_kitti_order(scan.points):
        times, note = period * (spin.kitti_shares(scan.points) - 0.5), "by azimuth, as KITTI's LiDAR turns"
    elif (shares := spin.shares_by_order(scan.points)) is not None:
        times, note = period * (shares - sweep.is_stamped_last), f"by azimuth, {guess}"
    else:
        return None, "the points have no times, and their order does not show a whole turn"
    return replace(scan, times=times), note


def compensated_to(scan: Scan, knots: np.ndarray, poses: np.ndarray, moments: np.ndarray) -> int | None:
    """Detect a deskewed scan: return the index of the pose in `moments` that it was deskewed to, or None if raw.

    The LiDAR had `poses` at the times `knots`. Return 0 if the scan is deskewed but the target pose cannot be told.
    """
    if len(scan) < _MIN_POINTS:
        return None
    some = scan[np.random.default_rng(0).choice(len(scan), min(_SAMPLES, len(scan)), replace=False)]
    # Each laser has a fixed pitch, and deskewing smears it. If undoing the motion sharpens the pitches, it was applied.
    inverses = np.linalg.inv(poses)
    smears = [_pitch_smear(some.moved_along(knots, inverses @ moment).points) for moment in moments]
    as_stored = _pitch_smear(some.points)
    if 2 * min(smears) < as_stored:
        return int(np.argmin(smears))
    if 2 * as_stored < min(smears):  # the stored pitches are the sharpest, so the scan was not deskewed
        return None
    return 0 if _agrees_better_unmoved(some, knots, np.linalg.inv(moments[0]) @ poses) else None


def _pitch_smear(points: np.ndarray) -> float:
    """The effective number of pitch bins that the points occupy: exp(entropy) of their histogram."""
    shares = np.unique(np.rint(spin.pitches(points) / _PITCH_STEP), return_counts=True)[1] / len(points)
    return float(np.exp(-(shares * np.log(shares)).sum()))


def _agrees_better_unmoved(scan: Scan, knots: np.ndarray, poses: np.ndarray) -> bool:
    """Whether deskewing would thicken surfaces that the LiDAR scans more than once in a sweep, as a Livox does."""
    from scipy.spatial import KDTree

    assert scan.times is not None
    directions = scan.points / np.linalg.norm(scan.points, axis=1, keepdims=True).clip(min=1e-9)
    patches = KDTree(directions, balanced_tree=False).query(directions[:_PATCHES], _PATCH_POINTS)[1]
    patches = patches[np.ptp(scan.times[patches], axis=1) > (knots[-1] - knots[0]) / 4]
    if len(patches) < _PATCHES / 4:  # too few patches were scanned twice, as with any spinning LiDAR
        return False
    # Each patch that holds both early and late points votes for the version in which it is 3 times flatter.
    unmoved, moved = (_thickness(each.points[patches]) for each in (scan, scan.moved_along(knots, poses)))
    for_unmoved, for_moved = np.count_nonzero(3 * unmoved < moved), np.count_nonzero(3 * moved < unmoved)
    # Demand a wide majority: even in a raw scan, a car ahead at the rig's speed is flatter without deskewing.
    return bool(for_unmoved > 4 * for_moved + _PATCHES / 20)


def _thickness(patches: np.ndarray) -> np.ndarray:
    """The RMS distance of each of P×K×3 patches from its best-fit plane, plus 1 cm to allow for sensor noise."""
    centred = patches - patches.mean(axis=1, keepdims=True)
    return np.linalg.svd(centred, compute_uv=False)[:, 2] / np.sqrt(patches.shape[1]) + 0.01
