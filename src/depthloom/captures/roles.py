"""What each file holds, where frames and their companions lie side by side. A word in a name is only a hint."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from depthloom.captures.beside import CALIBRATION, POSES
from depthloom.captures.files import MEASURED_SUFFIXES
from depthloom.captures.inputs import Job
from depthloom.captures.names import (
    CONFIDENCE_WORDS,
    DEPTH_WORDS,
    IMAGE_WORDS,
    ROLE_WORDS,
    TRUTH_WORDS,
    frame_name,
    list_files,
    stamps_in,
    without_notes,
    words_in,
)
from depthloom.captures.pairing import pair
from depthloom.errors import InputError
from depthloom.io.calibration import read_calibration
from depthloom.io.cloud import TEXT_SUFFIXES
from depthloom.io.image import IMAGE_SUFFIXES, open_picture
from depthloom.io.poses import read_poses


def is_description(path: Path) -> bool:
    """Whether it is a calibration or poses, and so no frame."""
    stem, suffix = path.stem.lower(), path.suffix.lower()
    is_named = re.fullmatch(f"{CALIBRATION}|{POSES}", stem) is not None
    if not is_named and "pose" not in words_in(stem):
        return False
    if suffix in TEXT_SUFFIXES:
        return is_named or _is_read(read_poses, path)
    if suffix == ".npy":
        return _is_read(_read_matrices, path)
    return suffix == ".npz" and _is_read(read_calibration, path)


def by_role(folder: Path, job: Job, tolerance: float) -> dict[str, list[Path]]:
    maps = [path for path in without_notes(list_files(folder, MEASURED_SUFFIXES)) if not is_description(path)]
    maps = maps or [path for path in list_files(folder, TEXT_SUFFIXES) if not is_description(path)]
    pictures = list_files(folder, {*IMAGE_SUFFIXES} - {*MEASURED_SUFFIXES})
    roles: dict[str, list[Path]] = {"depth": [], "image": [], "truth": [], "confidence": []}
    namesakes = Counter(map(frame_name, maps))
    shared = set.intersection(*(words_in(path.stem) for path in maps)) - IMAGE_WORDS
    for path in maps:
        roles[_hinted(path, words_in(path.stem) - shared, namesakes[frame_name(path)] > 1, job)].append(path)
    if not roles["depth"]:
        return {"depth": maps, "image": pictures, "truth": [], "confidence": []}

    frames = list(roles["depth"])
    known = {*ROLE_WORDS, "map", *(word for path in frames for word in words_in(path.stem))}
    for role in ("confidence", "truth", "image"):
        # `conf_room_1` is no confidence of `hall_1`, and a grey `image_7` that pairs with nothing is a disparity.
        fitting = [path for path in roles[role] if words_in(path.stem) <= known]
        kept = set(fitting if pairs_with_most(frames, fitting, tolerance) else ())
        kept |= {path for path in roles[role] if role == "image" and path not in kept and _mode(path) != "L"}
        roles["depth"] += [path for path in roles[role] if path not in kept]
        roles[role] = sorted(kept)
    return roles | {"image": sorted([*roles["image"], *pictures])}


def pairs_with_most(frames: Sequence[Path], files: Sequence[Path], tolerance: float) -> bool:
    names = dict.fromkeys(map(frame_name, frames))
    try:
        return bool(files) and 2 * len(pair(names | stamps_in(names), files, tolerance).partners) >= len(names)
    except InputError:  # too many candidates, which is reported where they are added
        return True


def _hinted(path: Path, words: set[str], has_namesake: bool, job: Job) -> str:
    if words & CONFIDENCE_WORDS:
        return "confidence"
    if words & TRUTH_WORDS and job == "score":
        return "truth"
    may_be_image = path.suffix.lower() in IMAGE_SUFFIXES and not words & DEPTH_WORDS
    is_image = may_be_image and (words & IMAGE_WORDS or has_namesake) and not _mode(path).startswith(("I", "F"))
    return "image" if is_image else "depth"


def _mode(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return open_picture(stream, path).mode
    except (ValueError, OSError):  # as a frame, it is reported with its cause
        return "I"


def _read_matrices(path: Path) -> None:
    """Or a list of numbers, or a row for each of a trajectory's poses."""
    shape = np.load(path, mmap_mode="r").shape
    is_trajectory = re.fullmatch(POSES, path.stem.lower()) and shape[-1:] in ((7,), (8,), (12,), (16,))
    if len(shape) > 1 and shape[-2:] not in ((3, 3), (3, 4), (4, 4)) and not is_trajectory:
        raise ValueError(shape)


def _is_read(read: Callable[[Path], object], path: Path) -> bool:
    try:
        read(path)
    except (ValueError, OSError, EOFError):
        return False
    return True
