"""Pairing frames with their other files and their poses: by name, by number, or by the nearest stamp."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.names import frame_name, list_files, numbers_in, sole_numbers, stamp_in, stamps_in, without_role
from depthloom.errors import InputError
from depthloom.geometry.poses import Trajectory, is_known, nearest_stamps
from depthloom.io.poses import Poses

Frames = Mapping[str, int | None]  # frame name -> stamp in nanoseconds


class Pairs(NamedTuple):
    partners: dict[str, Path]  # frame name -> its file; unpaired frames are absent
    by_stamp: bool


def pair(frames: Frames, files: Sequence[Path], tolerance: float = TOLERANCE) -> Pairs:
    """Pairs by name (`7.png`, `7.jpg`), name without role (`hall_depth`, `hall_rgb`) or numbers (`depth_007`, `rgb_7`).
    If names are timestamps and under half of the frames pair that way, takes the nearest file within `tolerance`.
    """
    offered = stamps_in([frame_name(path) for path in files])
    named = _by_name(frames, files)
    if not offered or None in frames.values() or 2 * len(named) >= len(frames):
        return Pairs(named, by_stamp=False)
    return pair_by_stamp(frames, {path: offered[frame_name(path)] for path in files}, tolerance)


def pair_by_stamp(frames: Frames, stamped: Mapping[Path, int], tolerance: float) -> Pairs:
    files = list(stamped)
    indices, gaps = nearest_stamps([stamp or 0 for stamp in frames.values()], list(stamped.values()))
    # Where most stamps match exactly, a frame whose own file is missing must not take its neighbour's.
    exact = 2 * np.count_nonzero(gaps == 0) >= len(frames)
    close = gaps <= (0 if exact else tolerance)
    partners = {name: files[index] for name, index, kept in zip(frames, indices, close, strict=True) if kept}
    # Two file names with the same stamp are ambiguous, as from two cameras. Stamps from a list file may repeat.
    named = defaultdict(list)
    for path in filter(lambda path: stamp_in(frame_name(path)) is not None, files):
        named[stamped[path]].append(path)
    if name := next((name for name, path in partners.items() if len(named[stamped[path]]) > 1), None):
        raise _ambiguity_error(name, named[stamped[partners[name]]])
    return Pairs(partners, not exact)


def pair_in_folder(
    frames: Frames, folder: Path, suffixes: Collection[str], tolerance: float = TOLERANCE, own: Collection[Path] = ()
) -> Pairs:
    """Pairs a frame named `left/7` with a file in `folder/left`. `own` has the frames' depth files, to be skipped."""
    groups: dict[str, dict[str, int | None]] = defaultdict(dict)
    for name, stamp in frames.items():
        parent, _, leaf = name.rpartition("/")
        groups[parent][leaf] = stamp
    partners: dict[str, Path] = {}
    by_stamp = False
    for parent, leaves in groups.items():
        pairs = pair(leaves, [path for path in list_files(folder / parent, suffixes) if path not in own], tolerance)
        partners |= {f"{parent}/{leaf}".lstrip("/"): path for leaf, path in pairs.partners.items()}
        by_stamp |= pairs.by_stamp
    return Pairs(partners, by_stamp)


def nothing_pairs_error(frames: Frames, folder: Path, suffixes: Collection[str], gap: float | None) -> InputError:
    """`gap` is the tolerance if pairing by stamp was tried, and otherwise None."""
    files = list_files(folder, suffixes)
    found = f"it has {files[0].name}" if files else f"it has no {' '.join(suffixes)} file"
    remedy = "give partners one name or number" if gap is None else f"no stamp is within --tolerance {gap:g} s"
    return InputError(f"nothing in {folder} pairs with a frame such as {next(iter(frames))} ({found}); {remedy}.")


def unpaired_error(files: Sequence[Path | str], wanted: str) -> InputError:
    others = f" (nor do {len(files) - 1} more files)" if len(files) > 1 else ""
    return InputError(f"{files[0]} has no partner {wanted}{others}; add what is missing, or move the file away.")


def _ambiguity_error(name: str, candidates: Sequence[Path]) -> InputError:
    return InputError(f"{name} could pair with {candidates[0]} or {candidates[1]}; move one of them away.")


def _by_name(frames: Collection[str], files: Sequence[Path]) -> dict[str, Path]:
    """Matches by full name, then by name without role words, then by numbers. Two matches for a frame raise."""
    partners: dict[str, Path] = {}
    keys: tuple[Callable[[str], Hashable], ...] = (str, without_role, numbers_in)
    for key in keys:
        if len(partners) == len(frames):
            break
        candidates = defaultdict(list)
        for path in files:
            candidates[key(frame_name(path))].append(path)
        frames_per_key = Counter(map(key, frames))
        for name in frames:
            if name in partners or (key is numbers_in and (not key(name) or frames_per_key[key(name)] > 1)):
                continue
            if len(found := candidates[key(name)]) > 1:
                raise _ambiguity_error(name, found)
            if found:
                partners[name] = found[0]
    return partners


def match_poses(
    names: Sequence[str], stamps: Sequence[int | None], poses: Poses, tolerance: float
) -> tuple[list[np.ndarray | None], str]:
    """Returns each frame's pose, and a phrase for the summary that says how they were matched."""
    known_stamps = [stamp for stamp in stamps if stamp is not None]
    if poses.stamps is not None and len(known_stamps) == len(names):
        matched = _known_or_none(Trajectory(poses.stamps, poses.world_from_camera).at(known_stamps, tolerance))
        if all(pose is None for pose in matched):
            raise InputError(
                f"its stamps run from {poses.stamps.min() / 1e9:.3f} to {poses.stamps.max() / 1e9:.3f} s, and the "
                f"frames' from {min(known_stamps) / 1e9:.3f} to {max(known_stamps) / 1e9:.3f} s; give poses on the "
                "frames' clock."
            )
        return matched, "by stamp"
    listed = _known_or_none(poses.world_from_camera)
    numbers = sole_numbers(names)
    is_numbered = len(numbers) == len(names)
    if poses.frames is not None and is_numbered:
        return _by_index(numbers, dict(zip(poses.frames.tolist(), listed, strict=True))), "by frame number"
    if poses.stamps is not None:
        # If all of the file's stamps are distinct whole seconds, they may really be frame numbers.
        table = dict(zip(poses.stamps.tolist(), listed, strict=True))
        are_whole_seconds = len(table) == len(listed) and not (poses.stamps % 10**9).any()
        if is_numbered and are_whole_seconds and all(number * 10**9 in table for number in numbers):
            return [table[number * 10**9] for number in numbers], "by frame number"
        listed = [listed[index] for index in np.argsort(poses.stamps, kind="stable")]
    elif poses.frames is not None:
        raise InputError(
            "it has a column of frame numbers, and not every frame has one number in its name. Name the frames by "
            "those numbers, or remove the column to pair them in order."
        )
    if len(listed) == len(names):
        return listed, "in order"
    # With more poses than frames, line N is frame N's. Stamped poses are excluded, as they may cover only keyframes.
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
    shift = min(table) - min(numbers)
    # If the table counts from 0 and the file names from 1, or the reverse, every pose would be a frame off.
    is_off_by_one = min(table) + min(numbers) == 1 and {number + shift for number in numbers} == table.keys()
    if is_off_by_one or table.keys().isdisjoint(numbers):
        raise InputError(
            f"its column of frame numbers runs from {min(table)} to {max(table)}, and the frames' names from "
            f"{min(numbers)} to {max(numbers)}. Renumber it, or remove the column to pair them in order."
        )
    return [table.get(number) for number in numbers]


def _known_or_none(poses: np.ndarray) -> list[np.ndarray | None]:
    return [pose if known else None for pose, known in zip(poses, is_known(poses), strict=True)]
