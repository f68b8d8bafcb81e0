"""Bringing a frame's scans, and its pose, to the moment of its picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.captures.listing import Entry
from depthloom.captures.sweep import Partner, Timing, timing_of
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.compensation import compensated_to
from depthloom.geometry.deskewing import knots_of, move_along
from depthloom.geometry.scan import Scan, merged

_NO_MOTION = "no poses under 0.5 s apart cover the sweep"
_NO_POSES = "there are no poses to tell the motion"
_NO_STAMPS = "the frames have no stamps"
_REMEDIES = {
    _NO_MOTION: "Give --poses that do",
    _NO_POSES: "Give --poses, or record odometry",
    _NO_STAMPS: "Name the scans by their times",
}


class Placed(NamedTuple):
    scan: Scan
    calibration: Calibration
    world_from_camera: np.ndarray | None
    velocity: np.ndarray | None


def announce(entry: Entry, scan: Scan, wanted: bool | None) -> str:
    """What the summary says of a capture whose scans are like this one."""
    times, note = _plan(entry, scan, wanted)
    if entry.sweep.is_compensated and wanted is not False:
        return "sweeps: compensated already"
    if times is None and wanted and len(scan):
        raise _refusal(note)
    if times is None:
        return "" if entry.world_from_camera is None and entry.course is None else f"sweeps: not deskewed ({note})"
    return f"sweeps: deskewed {note}"


def _plan(entry: Entry, scan: Scan, wanted: bool | None) -> Timing:
    """How `--deskew` (True), `--no-deskew` (False) or neither would time this scan."""
    if wanted is False:
        return Timing(None, "--no-deskew")
    if entry.course is None or entry.nanoseconds is None:
        return Timing(None, _NO_POSES if entry.world_from_camera is None else _NO_STAMPS)
    timing = timing_of(scan.counted_from(entry.nanoseconds), entry.sweep, may_guess=bool(wanted))
    is_unstamped = entry.image is not None and entry.picture_nanoseconds is None and not entry.sweep.is_compensated
    if timing.times is not None and is_unstamped and not wanted:
        return Timing(None, "the pictures have no stamps")
    return timing


def _refusal(note: str) -> InputError:
    remedy = _REMEDIES.get(note, "Record each point's time")
    return InputError(f"--deskew is not possible: {note}. {remedy}, or leave out --deskew.")


def place(entry: Entry, scan: Scan, partners: Sequence[Partner], camera: Calibration, wanted: bool | None) -> Placed:
    """The scans, which are in metres, as one. What cannot be deskewed stays as it is, unless that was `wanted`."""
    timing = _plan(entry, scan, wanted)
    if timing.times is not None:
        first = Partner(replace(scan, times=timing.times), entry.sweep, 0, np.eye(4), np.eye(4))
        first, *others = (_once(each, entry, camera) for each in (first, *(_timed(each, wanted) for each in partners)))
        parts = [first.scan, *(_delayed(each, each.mount) for each in others)]
        picture = 0 if entry.picture_nanoseconds is None else entry.picture_nanoseconds - (entry.nanoseconds or 0)
        if placed := _at(picture / 1e9 + camera.time_offset, entry, merged(parts), camera):
            return placed._replace(scan=replace(placed.scan, times=None)) if entry.sweep.is_compensated else placed
        timing = Timing(None, _NO_MOTION)
    if wanted and not entry.sweep.is_compensated:
        raise _refusal(timing.note)
    if timing.note == _NO_MOTION and not entry.sweep.is_compensated:
        warn(f"some sweeps are not deskewed: {_NO_MOTION}.", stacklevel=1)

    whole = merged([scan.counted_from(entry.nanoseconds or 0), *(_delayed(each, each.placed) for each in partners)])
    velocity = None if wanted is False else velocity_of(entry)
    if camera.time_offset:
        at_once = replace(whole, times=np.zeros(len(whole)))
        if velocity is not None and (placed := _at(camera.time_offset, entry, at_once, camera)):
            return placed._replace(scan=replace(placed.scan, times=None))
        reason = "--no-deskew is given" if wanted is False else "it needs the motion; give --poses"
        warn(f"the rig's time_offset is not applied: {reason}.", stacklevel=1)
    return Placed(whole, camera, entry.world_from_camera, velocity)


def velocity_of(entry: Entry) -> np.ndarray | None:
    stamp = entry.nanoseconds if entry.picture_nanoseconds is None else entry.picture_nanoseconds
    return None if entry.course is None or stamp is None else entry.course.velocity(stamp)


def _timed(partner: Partner, wanted: bool | None) -> Partner:
    """One with no times of its own moves as a whole."""
    times, note = timing_of(partner.scan, partner.sweep, may_guess=bool(wanted))
    if times is None and wanted:
        raise _refusal(f"in a merged scan, {note}")
    if times is None:
        warn(f"a merged scan is moved as a whole, and not deskewed: {note}.", stacklevel=1)
    scan = replace(partner.scan, times=np.zeros(len(partner.scan)) if times is None else times)
    return partner._replace(scan=scan)


def _once(part: Partner, entry: Entry, camera: Calibration) -> Partner:
    """A sweep that turns out to be deskewed has all its points at one time: its stamp, its start or its end."""
    if part.sweep.turn or len(knots := knots_of(part.scan)) < 2:
        return part
    moments = np.array([0, knots[0], knots[-1]])
    if (lidars := _lidar_poses(entry, camera, part.delay + np.concatenate([moments, knots]))) is None:
        return part
    lidars = lidars @ part.mount
    if (found := compensated_to(part.scan, knots, lidars[3:], lidars[:3])) is None:
        return part
    warn("some sweeps show that they were deskewed already, so they are only moved to the picture.", stacklevel=1)
    return part._replace(scan=replace(part.scan, times=np.full(len(part.scan), moments[found])))


def _lidar_poses(entry: Entry, camera: Calibration, seconds: np.ndarray) -> np.ndarray | None:
    assert entry.course is not None and entry.nanoseconds is not None
    poses = (entry.sweep.course or entry.course).at(entry.nanoseconds, seconds)
    is_placed = entry.sweep.course is not None or camera.camera_from_lidar is None
    return poses if poses is None or is_placed else poses @ camera.camera_from_lidar


def _delayed(partner: Partner, transform: np.ndarray) -> Scan:
    scan = partner.scan.moved(transform)
    return scan if scan.times is None else replace(scan, times=scan.times + partner.delay)


def _at(moment: float, entry: Entry, scan: Scan, camera: Calibration) -> Placed | None:
    """The moment and the scan's times are seconds after the entry's stamp."""
    assert entry.course is not None and entry.nanoseconds is not None and scan.times is not None
    stamp, knots = entry.nanoseconds, knots_of(scan)
    posed = 0 if entry.pose_nanoseconds is None else (entry.pose_nanoseconds - stamp) / 1e9
    seconds = np.concatenate([[0, moment, posed], knots])
    cameras, lidars = entry.course.at(stamp, seconds), _lidar_poses(entry, camera, seconds)
    if cameras is None or lidars is None:
        return None
    if entry.sweep.course:
        mount = np.eye(4) if camera.camera_from_lidar is None else camera.camera_from_lidar
        mount = np.linalg.solve(cameras[1], cameras[0]) @ mount @ np.linalg.solve(lidars[0], lidars[1])
        camera = replace(camera, camera_from_lidar=mount)
    moved = move_along(scan, knots, np.linalg.inv(lidars[1]) @ lidars[3:])
    pose = entry.world_from_camera
    return Placed(
        replace(moved, times=scan.times - moment),
        camera,
        None if pose is None else pose @ np.linalg.solve(cameras[2], cameras[1]),
        entry.course.velocity(stamp, moment),
    )
