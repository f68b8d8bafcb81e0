"""Moving a sweep's points, each measured from another place, to where they lie when the image is taken.

`wanted` is the user's choice throughout: True for `--deskew`, which allows guesses and makes what is missing an error;
False for `--no-deskew`; None for neither.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry import spin
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import Trajectory
from depthloom.geometry.scan import LONGEST_SWEEP, Scan, merged
from depthloom.geometry.sweep import Partner, Sweep, compensated_to, period_of  # noqa: F401  # ALIAS: this file

_SHORTEST_TURN, _LONGEST_TURN = 0.03, 0.22  # seconds, of a spinning LiDAR
_NO_MOTION = "no poses under 0.5 s apart cover the sweep"
_NO_POSES = "there are no poses to tell the motion"
_NO_STAMPS = "the frames have no stamps"
_TOO_LONG = f"the points' times span over {LONGEST_SWEEP:g} s, which is no single sweep"
_REMEDIES = {
    _NO_MOTION: "Give --poses that do",
    _NO_POSES: "Give --poses, or record odometry",
    _NO_STAMPS: "Name the scans by their times",
}


class FrameMotion(NamedTuple):
    """When a frame's parts were taken, in nanoseconds, and how its camera moved. What is unknown is None."""

    trajectory: Trajectory | None = None  # the camera's
    stamp: int | None = None  # the scan's or the depth map's
    image_stamp: int | None = None
    has_image: bool = False
    world_from_camera: np.ndarray | None = None
    pose_stamp: int | None = None  # the moment of `world_from_camera`, if that is not `stamp`

    def velocity(self) -> np.ndarray | None:
        """The camera's, as it took the image."""
        stamp = self.stamp if self.image_stamp is None else self.image_stamp
        return None if self.trajectory is None or stamp is None else self.trajectory.velocity(stamp)

    def seconds_to(self, stamp: int | None) -> float:
        return 0 if stamp is None or self.stamp is None else (stamp - self.stamp) / 1e9


class Deskewed(NamedTuple):
    """A frame at the moment of its image."""

    scan: Scan
    calibration: Calibration
    world_from_camera: np.ndarray | None
    velocity: np.ndarray | None
    as_measured: np.ndarray  # the scan's points before they were deskewed, row for row


def deskew(
    scan: Scan,
    camera: Calibration,
    motion: FrameMotion,
    sweep: Sweep,
    wanted: bool | None = None,
    partners: Sequence[Partner] = (),
) -> Deskewed:
    """The scan and its partners, all in metres, as one scan. What cannot be deskewed stays as it is."""
    timed, note = _plan(scan, motion, sweep, wanted)
    if timed is not None:
        parts = [Partner(timed, sweep, 0, np.eye(4), np.eye(4)), *(_timed_partner(each, wanted) for each in partners)]
        first, *others = (_unless_compensated(part, camera, motion, sweep) for part in parts)
        whole = merged([first.scan, *(_in_first_frame(each, each.mount) for each in others)])
        if done := _moved_to(motion.seconds_to(motion.image_stamp) + camera.time_offset, whole, camera, motion, sweep):
            return done._replace(scan=replace(done.scan, times=None)) if sweep.is_compensated else done
        note = _NO_MOTION
    if not sweep.is_compensated:
        if wanted:
            raise _refusal(note)
        if note in (_NO_MOTION, _TOO_LONG):  # these strike single sweeps, after the summary has promised deskewing
            warn(f"some sweeps are not deskewed: {note}.", stacklevel=1)

    whole = merged([scan.counted_from(motion.stamp or 0), *(_in_first_frame(each, each.placed) for each in partners)])
    velocity = None if wanted is False else motion.velocity()
    if camera.time_offset:
        if velocity is not None and (done := _moved_to(camera.time_offset, whole.all_at(0), camera, motion, sweep)):
            return done._replace(scan=replace(done.scan, times=None))
        reason = "--no-deskew is given" if wanted is False else "it needs the motion; give --poses"
        warn(f"the rig's time_offset is not applied: {reason}.", stacklevel=1)
    return Deskewed(whole, camera, motion.world_from_camera, velocity, whole.points)


def describe_deskewing(scan: Scan, motion: FrameMotion, sweep: Sweep, wanted: bool | None = None) -> str:
    """The summary's words on what `deskew` does to scans like this one. It refuses what that would refuse."""
    if sweep.is_compensated and wanted is not False:
        return "sweeps: compensated already"
    timed, note = _plan(scan, motion, sweep, wanted)
    if timed is not None:
        return f"sweeps: deskewed {note}"
    if wanted and len(scan):
        raise _refusal(note)
    return "" if motion.world_from_camera is None and motion.trajectory is None else f"sweeps: not deskewed ({note})"


def _refusal(note: str) -> InputError:
    remedy = _REMEDIES.get(note, "Record each point's time")
    return InputError(f"--deskew is not possible: {note}. {remedy}, or leave out --deskew.")


def _plan(scan: Scan, motion: FrameMotion, sweep: Sweep, wanted: bool | None) -> tuple[Scan | None, str]:
    """As `_timed`, if the frame has all else that deskewing needs."""
    if wanted is False:
        return None, "--no-deskew"
    if motion.trajectory is None or motion.stamp is None:
        return None, _NO_POSES if motion.world_from_camera is None else _NO_STAMPS
    timed, note = _timed(scan.counted_from(motion.stamp), sweep, may_guess=bool(wanted))
    if timed is not None and motion.has_image and motion.image_stamp is None and not (sweep.is_compensated or wanted):
        return None, "the pictures have no stamps"
    return timed, note


def _timed(scan: Scan, sweep: Sweep, may_guess: bool) -> tuple[Scan | None, str]:
    """The scan with times in seconds after its stamp, and where they come from; or None, and what is missing."""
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
            return None, _TOO_LONG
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


def _timed_partner(partner: Partner, wanted: bool | None) -> Partner:
    timed, note = _timed(partner.scan, partner.sweep, may_guess=bool(wanted))
    if timed is None:
        if wanted:
            raise _refusal(f"in a merged scan, {note}")
        warn(f"a merged scan is moved as a whole, and not deskewed: {note}.", stacklevel=1)
    return partner._replace(scan=partner.scan.all_at(0) if timed is None else timed)


def _unless_compensated(part: Partner, camera: Calibration, motion: FrameMotion, sweep: Sweep) -> Partner:
    """If its driver turns out to have deskewed it, all its points get one time: its stamp, its start or its end."""
    if part.sweep.turn or len(knots := part.scan.knots()) < 2:
        return part
    moments = np.array([0, knots[0], knots[-1]])
    if (lidars := _lidar_poses(part.delay + np.concatenate([moments, knots]), camera, motion, sweep)) is None:
        return part
    lidars = lidars @ part.mount
    if (found := compensated_to(part.scan, knots, lidars[3:], lidars[:3])) is None:
        return part
    warn("some sweeps show that they were deskewed already, so they are only moved to the picture.", stacklevel=1)
    return part._replace(scan=part.scan.all_at(moments[found]))


def _in_first_frame(partner: Partner, first_from_own: np.ndarray) -> Scan:
    scan = partner.scan.moved(first_from_own)
    return scan if scan.times is None else replace(scan, times=scan.times + partner.delay)


def _lidar_poses(seconds: np.ndarray, camera: Calibration, motion: FrameMotion, sweep: Sweep) -> np.ndarray | None:
    assert motion.trajectory is not None and motion.stamp is not None
    if sweep.trajectory is not None:
        return sweep.trajectory.around(motion.stamp, seconds)
    cameras = motion.trajectory.around(motion.stamp, seconds)
    return None if cameras is None else cameras @ camera.camera_from_points


def _moved_to(moment: float, scan: Scan, camera: Calibration, motion: FrameMotion, sweep: Sweep) -> Deskewed | None:
    """None where the poses do not reach. The moment and the scan's times are seconds after the frame's stamp."""
    assert motion.trajectory is not None and motion.stamp is not None and scan.times is not None
    knots = scan.knots()
    seconds = np.concatenate([[0, moment, motion.seconds_to(motion.pose_stamp)], knots])
    cameras, lidars = motion.trajectory.around(motion.stamp, seconds), _lidar_poses(seconds, camera, motion, sweep)
    if cameras is None or lidars is None:
        return None
    if sweep.trajectory is not None:  # the calibration holds at the stamp, and the two have moved apart since
        mount = np.linalg.solve(cameras[1], cameras[0]) @ camera.camera_from_points
        camera = replace(camera, camera_from_lidar=mount @ np.linalg.solve(lidars[0], lidars[1]))
    moved = replace(scan.moved_along(knots, np.linalg.inv(lidars[1]) @ lidars[3:]), times=scan.times - moment)
    pose = motion.world_from_camera
    pose = None if pose is None else pose @ np.linalg.solve(cameras[2], cameras[1])
    return Deskewed(moved, camera, pose, motion.trajectory.velocity(motion.stamp, moment), scan.points)
