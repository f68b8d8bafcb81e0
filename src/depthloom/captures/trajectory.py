"""Which pose belongs to which frame."""

from collections.abc import Sequence
from dataclasses import replace
from warnings import warn

import numpy as np

from depthloom.captures.course import LONGEST_GAP, Course
from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.listing import Entry
from depthloom.captures.names import numbers_in
from depthloom.captures.sweep import Sweep, with_period
from depthloom.errors import InputError
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.io.poses import Poses


def poses_at(
    poses: Poses, stamps: Sequence[int], tolerance: float = TOLERANCE, longest_gap: float = LONGEST_GAP
) -> list[np.ndarray | None]:
    """Interpolated between close neighbours, or else the nearest within `tolerance` seconds, or else None."""
    assert poses.stamps is not None  # ALIAS: use Trajectory.at
    found = Trajectory(poses.stamps, poses.world_from_camera).at(stamps, tolerance, longest_gap)
    return [pose if is_known(pose) else None for pose in found]


def with_motion(entries: Sequence[Entry]) -> Sequence[Entry]:
    """One camera's entries, with what their own stamps and poses tell of the sweeps' period and the camera's course."""
    stamps = [entry.nanoseconds for entry in entries if entry.nanoseconds is not None]
    if len(stamps) < len(entries):
        return entries
    period = with_period(Sweep(), stamps).period
    entries = [
        each if each.sweep.period else replace(each, sweep=replace(each.sweep, period=period)) for each in entries
    ]
    posed = [each for each in entries if each.world_from_camera is not None]
    if not posed or any(entry.course for entry in entries):
        return entries
    # A pose that came without a stamp is the camera's, as it took the picture.
    poses = Poses(
        np.array([each.world_from_camera for each in posed]),
        np.array([each.picture_nanoseconds or each.nanoseconds for each in posed], np.int64),
    )
    course = Course(lambda: poses)
    return [replace(each, course=course, pose_nanoseconds=each.picture_nanoseconds) for each in entries]


def poses_of(entries: Sequence[Entry], poses: Poses, tolerance: float) -> tuple[list[np.ndarray | None], str]:
    """Each entry's pose, and how they were matched."""
    stamps = [entry.nanoseconds for entry in entries if entry.nanoseconds is not None]
    if poses.stamps is not None and len(stamps) == len(entries):
        matched = poses_at(poses, stamps, tolerance)
        if all(pose is None for pose in matched):
            raise InputError(
                f"its stamps run from {poses.stamps.min() / 1e9:.3f} to {poses.stamps.max() / 1e9:.3f} s, and the "
                f"frames' from {min(stamps) / 1e9:.3f} to {max(stamps) / 1e9:.3f} s; give poses on the frames' clock."
            )
        return matched, "by stamp"
    known = [pose if np.isfinite(pose).all() else None for pose in poses.world_from_camera]
    numbers = [each[0] for entry in entries if len(each := numbers_in(entry.name)) == 1]
    is_numbered = len(numbers) == len(entries)
    if poses.stamps is not None:
        labelled = dict(zip(poses.stamps.tolist(), known, strict=True))
        are_counts = len(labelled) == len(known) and not (poses.stamps % 10**9).any()
        if is_numbered and are_counts and all(number * 10**9 in labelled for number in numbers):
            return [labelled[number * 10**9] for number in numbers], "by frame number"
        known = [known[index] for index in np.argsort(poses.stamps, kind="stable")]
    if len(known) == len(entries):
        return known, "in order"
    # Some of a sequence's frames, numbered from 0, with all its poses. Keyframes' stamped poses have no such order.
    if poses.stamps is None and is_numbered and max(numbers) < len(known):
        if min(numbers) == 1 and not stamps:
            warn(
                f"the frames begin at 1, and get the second of {len(known)} poses on. If they count from 1, give one "
                "pose for each frame, or begin each line with its frame's number.",
                stacklevel=1,
            )
        return [known[number] for number in numbers], "by frame number, from 0"
    raise InputError(
        f"it has {len(known)} poses for {len(entries)} frames; give one for each frame, or stamps on both."
    )
