"""What a capture knows of a scan beyond its points, and from that, when each was measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from depthloom.captures.course import Course
from depthloom.geometry import spin
from depthloom.geometry.deskewing import is_timed
from depthloom.geometry.scan import LONGEST_SWEEP, Scan

_PERIODS = (0.03, 0.22)  # seconds that a turn may take


@dataclass(frozen=True)
class Sweep:
    is_compensated: bool = False  # whether its points have been moved to its stamp already
    turn: tuple[float, float] | None = None  # KITTI's start and end, in seconds after the stamp
    period: float | None = None  # the usual seconds from one scan to the next
    is_stamped_last: bool = False  # whether the stamp seems to be its end's, and not its start's
    course: Course | None = None  # the LiDAR's, where it does not ride with the camera
    partners: "Callable[[], Sequence[Partner]] | None" = None


class Partner(NamedTuple):
    """Another LiDAR's scan, to be merged with the frame's."""

    scan: Scan  # in its own frame and its stored unit, with times from its own stamp
    sweep: Sweep
    delay: float  # the seconds from the frame's stamp to its own
    mount: np.ndarray  # first_from_own, on the rig
    placed: np.ndarray  # the same, with the rig's motion during the delay


class Timing(NamedTuple):
    times: np.ndarray | None  # in seconds after the scan's stamp
    note: str  # where they come from, or else what is missing


def timing_of(scan: Scan, sweep: Sweep, may_guess: bool) -> Timing:
    """Unless it `may_guess`, only times whose place on the stamps' clock is known."""
    if sweep.is_compensated:
        return Timing(np.zeros(len(scan)), "compensated already")
    if is_timed(scan) and not _are_shares(scan, sweep):
        return Timing(scan.times, "by the points' times")
    if sweep.turn:
        start, end = sweep.turn
        return Timing(start + (end - start) * spin.kitti_shares(scan.points), "by azimuth")
    anchor = f"with the stamp as the sweep's {'end' if sweep.is_stamped_last else 'start'}"
    if scan.times is not None and sweep.period and _are_shares(scan, sweep):
        if not may_guess:
            return Timing(None, "the points' times run from 0 to 1, and are no seconds")
        return Timing(sweep.period * (scan.times - sweep.is_stamped_last), f"by shares of a turn, {anchor}")
    if scan.times is not None:
        if (span := np.ptp(scan.times)) > LONGEST_SWEEP:
            return Timing(None, f"the points' times span {span:.4g} s, which is no single sweep")
        if not may_guess:
            return Timing(None, "the points' times are not on the stamps' clock")
        return Timing(scan.times - scan.times.min() - span * sweep.is_stamped_last, f"by the points' times, {anchor}")
    return _by_azimuth(scan, sweep, anchor) if may_guess else Timing(None, "the points have no times")


def _are_shares(scan: Scan, sweep: Sweep) -> bool:
    """Some tools scale a sweep's times to run from 0 to 1. As seconds, they would last several turns."""
    if scan.times is None or not len(scan) or not sweep.period or sweep.period >= _PERIODS[1]:
        return False
    return bool(scan.times.min() >= 0 and scan.times.max() <= 1 and np.ptp(scan.times) > 0.9)


def _by_azimuth(scan: Scan, sweep: Sweep, anchor: str) -> Timing:
    if sweep.period is None or not _PERIODS[0] < sweep.period < _PERIODS[1]:
        return Timing(None, "the points have no times, and the scans' stamps are not one turn of a LiDAR apart")
    if spin.is_in_kitti_order(scan.points):
        return Timing(sweep.period * (spin.kitti_shares(scan.points) - 0.5), "by azimuth, as KITTI's LiDAR turns")
    if (shares := spin.shares_by_order(scan.points)) is None:
        return Timing(None, "the points have no times, and their order does not show a whole turn")
    return Timing(sweep.period * (shares - sweep.is_stamped_last), f"by azimuth, {anchor}")


def with_period(sweep: Sweep, stamps: Sequence[int]) -> Sweep:
    gaps = np.diff(np.unique(stamps))
    return replace(sweep, period=float(np.median(gaps)) / 1e9) if len(gaps) else sweep
