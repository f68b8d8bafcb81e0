"""Pairing frames with their other files: by name, by number, or by the nearest stamp."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.names import frame_name, list_files, numbers_in, stamp_in, stamps_in, without_role
from depthloom.errors import InputError
from depthloom.geometry.poses import nearest_stamps

Frames = Mapping[str, int | None]  # each name, with its stamp in nanoseconds


class Pairs(NamedTuple):
    partners: dict[str, Path]  # a frame with none is left out
    by_stamp: bool


def pair(frames: Frames, files: Sequence[Path], tolerance: float = TOLERANCE) -> Pairs:
    """Partners share a name (`7.png`, `7.jpg`), a name but for its role (`hall_depth`, `hall_rgb`), or all the numbers
    in it (`depth_007`, `rgb_7`). Where names are times that mostly differ, the nearest within `tolerance` serves.
    """
    offered = stamps_in([frame_name(path) for path in files])
    named = _by_name(frames, files)
    if not offered or None in frames.values() or 2 * len(named) >= len(frames):
        return Pairs(named, by_stamp=False)
    return pair_by_stamp(frames, {path: offered[frame_name(path)] for path in files}, tolerance)


def pair_by_stamp(frames: Frames, stamped: Mapping[Path, int], tolerance: float) -> Pairs:
    """Each frame with the file whose stamp is nearest."""
    files = list(stamped)
    indices, gaps = nearest_stamps([stamp or 0 for stamp in frames.values()], list(stamped.values()))
    # Where most stamps match exactly, a frame whose own file is missing must not take its neighbour's.
    exact = 2 * np.count_nonzero(gaps == 0) >= len(frames)
    close = gaps <= (0 if exact else tolerance)
    partners = {name: files[index] for name, index, kept in zip(frames, indices, close, strict=True) if kept}
    # Two file names that hold the same time are two cameras' files. (A list of times may repeat one harmlessly.)
    named = defaultdict(list)
    for path in filter(lambda path: stamp_in(frame_name(path)) is not None, files):
        named[stamped[path]].append(path)
    if name := next((name for name, path in partners.items() if len(named[stamped[path]]) > 1), None):
        raise _rivals_error(name, named[stamped[partners[name]]])
    return Pairs(partners, not exact)


def pair_in_folder(
    frames: Frames, folder: Path, suffixes: Collection[str], tolerance: float = TOLERANCE, own: Collection[Path] = ()
) -> Pairs:
    """A frame named `left/7` looks in `folder/left`. The `own` files of the frames are no candidates."""
    groups: dict[str, dict[str, int | None]] = defaultdict(dict)
    for name, stamp in frames.items():
        parent, _, leaf = name.rpartition("/")
        groups[parent][leaf] = stamp
    partners: dict[str, Path] = {}
    by_stamp = False
    for parent, leaves in groups.items():
        if not parent or (folder / parent).is_dir():
            pairs = pair(leaves, [path for path in list_files(folder / parent, suffixes) if path not in own], tolerance)
            partners |= {f"{parent}/{leaf}".lstrip("/"): path for leaf, path in pairs.partners.items()}
            by_stamp |= pairs.by_stamp
    return Pairs(partners, by_stamp)


def nothing_pairs_error(frames: Frames, folder: Path, suffixes: Collection[str], gap: float | None) -> InputError:
    """`gap` is the tolerance, if they were paired by stamp."""
    files = list_files(folder, suffixes)
    found = f"it has {files[0].name}" if files else f"it has no {' '.join(suffixes)} file"
    remedy = "give partners one name or number" if gap is None else f"no stamp is within --tolerance {gap:g} s"
    return InputError(f"nothing in {folder} pairs with a frame such as {next(iter(frames))} ({found}); {remedy}.")


def warn_of_unpaired(count: int, total: int, partner: str, tolerance: float) -> None:
    message = f"{count} of {total} frames have no {partner} within --tolerance {tolerance:g} s, and are left out."
    warn(message, stacklevel=1)


def unpaired_error(files: Sequence[Path | str], wanted: str) -> InputError:
    others = f" (nor do {len(files) - 1} more files)" if len(files) > 1 else ""
    return InputError(f"{files[0]} has no partner {wanted}{others}; add what is missing, or move the file away.")


def _rivals_error(name: str, rivals: Sequence[Path]) -> InputError:
    return InputError(f"{name} could pair with {rivals[0]} or {rivals[1]}; move one of them away.")


def _by_name(frames: Collection[str], files: Sequence[Path]) -> dict[str, Path]:
    """Two candidates for one frame are an error, since the wrong one would go unnoticed."""
    partners: dict[str, Path] = {}
    keys: tuple[Callable[[str], Hashable], ...] = (str, without_role, numbers_in)
    for key in keys:
        if len(partners) == len(frames):
            break
        candidates = defaultdict(list)
        for path in files:
            candidates[key(frame_name(path))].append(path)
        sharing = Counter(map(key, frames))
        for name in frames:
            if name in partners or (key is numbers_in and (not key(name) or sharing[key(name)] > 1)):
                continue
            if len(found := candidates[key(name)]) > 1:
                raise _rivals_error(name, found)
            if found:
                partners[name] = found[0]
    return partners
