"""Which pose belongs to which frame."""

from collections.abc import Sequence
from warnings import warn

import numpy as np

from depthloom.captures.names import numbers_in
from depthloom.errors import InputError
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.io.poses import Poses


def match_poses(
    names: Sequence[str], stamps: Sequence[int | None], poses: Poses, tolerance: float
) -> tuple[list[np.ndarray | None], str]:
    """The pose of each frame, given its name and its stamp, and in a few words how they were matched."""
    known_stamps = [stamp for stamp in stamps if stamp is not None]
    if poses.stamps is not None and len(known_stamps) == len(names):
        matched = _listed(Trajectory(poses.stamps, poses.world_from_camera).at(known_stamps, tolerance))
        if all(pose is None for pose in matched):
            raise InputError(
                f"its stamps run from {poses.stamps.min() / 1e9:.3f} to {poses.stamps.max() / 1e9:.3f} s, and the "
                f"frames' from {min(known_stamps) / 1e9:.3f} to {max(known_stamps) / 1e9:.3f} s; give poses on the "
                "frames' clock."
            )
        return matched, "by stamp"
    listed = _listed(poses.world_from_camera)
    numbers = [found[0] for name in names if len(found := numbers_in(name)) == 1]
    is_numbered = len(numbers) == len(names)
    if poses.frames is not None and is_numbered:
        return _by_index(numbers, dict(zip(poses.frames.tolist(), listed, strict=True))), "by frame number"
    if poses.stamps is not None:
        # Whole seconds in place of stamps may be frame numbers.
        table = dict(zip(poses.stamps.tolist(), listed, strict=True))
        are_counts = len(table) == len(listed) and not (poses.stamps % 10**9).any()
        if is_numbered and are_counts and all(number * 10**9 in table for number in numbers):
            return [table[number * 10**9] for number in numbers], "by frame number"
        listed = [listed[index] for index in np.argsort(poses.stamps, kind="stable")]
    elif poses.frames is not None:
        raise InputError(
            "it has a column of frame numbers, and not every frame has one number in its name. Name the frames by "
            "those numbers, or remove the column to pair them in order."
        )
    if len(listed) == len(names):
        return listed, "in order"
    # More poses than frames: take line N for frame N. Not for stamped poses, which may be only keyframes'.
    if poses.stamps is None and is_numbered and max(numbers) < len(listed):
        if min(numbers) == 1 and not known_stamps:
            warn(
                f"the frames begin at 1, and get the second of {len(listed)} poses on. If they count from 1, give one "
                "pose for each frame, or begin each line with its frame's number.",
                stacklevel=1,
            )
        return [listed[number] for number in numbers], "by frame number, from 0"
    raise InputError(f"it has {len(listed)} poses for {len(names)} frames; give one for each frame, or stamps on both.")


def _by_index(numbers: list[int], table: dict[int, np.ndarray | None]) -> list[np.ndarray | None]:
    """A frame without a row has no pose."""
    shift = min(table) - min(numbers)
    # Where one side counts from 0 and the other from 1, every pose would be a frame off.
    is_off_by_one = min(table) + min(numbers) == 1 and {number + shift for number in numbers} == table.keys()
    if is_off_by_one or table.keys().isdisjoint(numbers):
        raise InputError(
            f"its column of frame numbers runs from {min(table)} to {max(table)}, and the frames' names from "
            f"{min(numbers)} to {max(numbers)}. Renumber it, or remove the column to pair them in order."
        )
    return [table.get(number) for number in numbers]


def _listed(poses: np.ndarray) -> list[np.ndarray | None]:
    return [pose if known else None for pose, known in zip(poses, is_known(poses), strict=True)]
