"""Deskewing: correcting a scan for the LiDAR's motion during the sweep, so that it matches the image's time.

`wanted` is True for --deskew (point times may be guessed, and failure is an error), False for --no-deskew, or None.
"""

from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.captures.frame import Frame, FrameInfo
from depthloom.errors import InputError
from depthloom.geometry.scan import Scan, merged
from depthloom.geometry.sweep import TOO_LONG, Partner, compensated_to, with_times

_NO_MOTION = "no poses under 0.5 s apart cover the sweep"
_NO_POSES = "there are no poses to tell the motion"
_NO_STAMPS = "the frames have no stamps"
_REMEDIES = {
    _NO_MOTION: "Give --poses that do",
    _NO_POSES: "Give --poses, or record odometry",
    _NO_STAMPS: "Name the scans by their times",
}


def deskew(frame: Frame, wanted: bool | None = None) -> tuple[Frame, np.ndarray]:
    """Returns the frame deskewed to its image's time, and the same points before deskewing, in the same order.

    Other LiDARs' scans are merged into the frame's scan. A scan that cannot be deskewed keeps its measured points.
    """
    assert frame.scan is not None and frame.calibration is not None
    sweep, time_offset = frame.sweep, frame.calibration.time_offset
    partners = sweep.partners() if sweep.partners else ()
    timed, note = _timed_scan(frame.scan, frame, frame.image is not None, wanted)
    if timed is not None:
        parts = [Partner(timed, sweep, 0, np.eye(4), np.eye(4)), *(_timed_partner(each, wanted) for each in partners)]
        first, *others = (_retimed_if_deskewed(part, frame) for part in parts)
        joined = merged([first.scan, *(each.moved(each.mount) for each in others)])
        moment = _seconds_to(frame.picture_nanoseconds, frame) + time_offset
        if deskewed := _moved_to(moment, joined, frame, keeps_times=not sweep.is_compensated):
            return deskewed, joined.points
        note = _NO_MOTION
    if not sweep.is_compensated:
        if wanted:
            raise _refusal(note)
        if note in (_NO_MOTION, TOO_LONG):  # these affect single sweeps, so the opening summary may not show them
            warn(f"some sweeps are not deskewed: {note}.", stacklevel=1)

    joined = merged([frame.scan.counted_from(frame.nanoseconds or 0), *(each.moved(each.placed) for each in partners)])
    velocity = None if wanted is False else camera_velocity(frame)
    if time_offset:
        if velocity is not None and (deskewed := _moved_to(time_offset, joined.all_at(0), frame, keeps_times=False)):
            return deskewed, joined.points
        reason = "--no-deskew is given" if wanted is False else "it needs the motion; give --poses"
        warn(f"the rig's time_offset is not applied: {reason}.", stacklevel=1)
    return replace(frame, scan=joined, velocity=velocity), joined.points


def describe_deskewing(scan: Scan, info: FrameInfo, has_image: bool, wanted: bool | None) -> str:
    """Describes for the summary what `deskew` would do to this scan, and raises if --deskew cannot be honoured."""
    if info.sweep.is_compensated and wanted is not False:
        return "sweeps: compensated already"
    timed, note = _timed_scan(scan, info, has_image, wanted)
    if timed is not None:
        return f"sweeps: deskewed {note}"
    if wanted and len(scan):
        raise _refusal(note)
    return "" if info.world_from_camera is None and info.trajectory is None else f"sweeps: not deskewed ({note})"


def camera_velocity(info: FrameInfo) -> np.ndarray | None:
    stamp = info.nanoseconds if info.picture_nanoseconds is None else info.picture_nanoseconds
    return None if info.trajectory is None or stamp is None else info.trajectory.velocity(stamp)


def _refusal(note: str) -> InputError:
    remedy = _REMEDIES.get(note, "Record each point's time")
    return InputError(f"--deskew is not possible: {note}. {remedy}, or leave out --deskew.")


def _timed_scan(scan: Scan, info: FrameInfo, has_image: bool, wanted: bool | None) -> tuple[Scan | None, str]:
    """Returns the scan with per-point times and a note on their source, or None and why it cannot be deskewed."""
    if wanted is False:
        return None, "--no-deskew"
    if info.trajectory is None or info.nanoseconds is None:
        return None, _NO_POSES if info.world_from_camera is None else _NO_STAMPS
    timed, note = with_times(scan.counted_from(info.nanoseconds), info.sweep, may_guess=bool(wanted))
    is_image_unstamped = has_image and info.picture_nanoseconds is None
    if timed is not None and is_image_unstamped and not (info.sweep.is_compensated or wanted):
        return None, "the pictures have no stamps"
    return timed, note


def _timed_partner(partner: Partner, wanted: bool | None) -> Partner:
    timed, note = with_times(partner.scan, partner.sweep, may_guess=bool(wanted))
    if timed is None:
        if wanted:
            raise _refusal(f"in a merged scan, {note}")
        warn(f"a merged scan is moved as a whole, and not deskewed: {note}.", stacklevel=1)
    return partner._replace(scan=partner.scan.all_at(0) if timed is None else timed)


def _retimed_if_deskewed(part: Partner, frame: Frame) -> Partner:
    """If the driver has deskewed the scan already, sets all its points' times to the moment it was deskewed to."""
    if part.sweep.turn or len(knots := part.scan.knots()) < 2:
        return part
    moments = np.array([0, knots[0], knots[-1]])
    if (lidars := _lidar_poses(part.delay + np.concatenate([moments, knots]), frame)) is None:
        return part
    lidars = lidars @ part.mount
    if (found := compensated_to(part.scan, knots, lidars[3:], lidars[:3])) is None:
        return part
    warn("some sweeps show that they were deskewed already, so they are only moved to the picture.", stacklevel=1)
    return part._replace(scan=part.scan.all_at(moments[found]))


def _seconds_to(stamp: int | None, frame: Frame) -> float:
    return 0 if stamp is None or frame.nanoseconds is None else (stamp - frame.nanoseconds) / 1e9


def _lidar_poses(seconds: np.ndarray, frame: Frame) -> np.ndarray | None:
    assert frame.trajectory is not None and frame.nanoseconds is not None and frame.calibration is not None
    if frame.sweep.trajectory is not None:
        return frame.sweep.trajectory.around(frame.nanoseconds, seconds)
    cameras = frame.trajectory.around(frame.nanoseconds, seconds)
    return None if cameras is None else cameras @ frame.calibration.camera_from_points


def _moved_to(moment: float, scan: Scan, frame: Frame, keeps_times: bool) -> Frame | None:
    """Deskews `scan` to `moment`, or returns None if poses are missing. Times are seconds after the frame's stamp."""
    trajectory, stamp, camera, pose = frame.trajectory, frame.nanoseconds, frame.calibration, frame.world_from_camera
    assert trajectory is not None and stamp is not None and camera is not None and scan.times is not None
    knots = scan.knots()
    seconds = np.concatenate([[0, moment, _seconds_to(frame.pose_nanoseconds, frame)], knots])
    cameras, lidars = trajectory.around(stamp, seconds), _lidar_poses(seconds, frame)
    if cameras is None or lidars is None:
        return None
    if frame.sweep.trajectory is not None:  # the LiDAR moves relative to the camera: update the transform to `moment`
        mount = np.linalg.solve(cameras[1], cameras[0]) @ camera.camera_from_points
        camera = replace(camera, camera_from_lidar=mount @ np.linalg.solve(lidars[0], lidars[1]))
    moved = scan.moved_along(knots, np.linalg.inv(lidars[1]) @ lidars[3:])
    moved = replace(moved, times=scan.times - moment if keeps_times else None)
    pose = None if pose is None else pose @ np.linalg.solve(cameras[2], cameras[1])
    velocity = trajectory.velocity(stamp, moment)
    return replace(frame, scan=moved, calibration=camera, world_from_camera=pose, velocity=velocity)
