"""A single depth map or scan, or a flat folder in which names and suffixes distinguish depth from images."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import names
from depthloom.captures.formats import MEASURED_SUFFIXES, Capture, Query, additions, from_files, measured_files
from depthloom.captures.names import frame_name, list_files, words_in
from depthloom.captures.pairing import pair
from depthloom.errors import InputError
from depthloom.io.calibration import read_calibration
from depthloom.io.cloud import TEXT_SUFFIXES
from depthloom.io.image import IMAGE_SUFFIXES, open_picture
from depthloom.io.poses import read_poses

PRIORITY = 150


def recognises(path: Path, query: Query) -> bool:
    return not path.is_dir() or not all(map(_is_calibration_or_poses, list_files(path, MEASURED_SUFFIXES)))


def list_capture(path: Path, query: Query) -> Capture:
    if not path.is_dir():
        return from_files("file", [path], query, query.is_calibrated, paths=[path], is_one_file=True)
    roles = _by_role(path, query)
    frames, images = roles["depth"], roles["image"]
    capture = from_files("folder", frames, query, query.is_calibrated, paths=[path], shrinks_images=not query.image)
    capture = additions.with_usual(capture, path, "poses")
    pictures = [each for each in images if "preview" not in words_in(each.stem)]
    if given := query.image_path:
        if given.is_dir() and given.samefile(path) and _pairs_with_most(frames, images, query):
            capture = additions.with_images(replace(capture, query=replace(query, image=None)), images)
    elif _pairs_with_most(frames, pictures, query):
        capture = additions.with_found(capture, "image", [pictures])
    elif len(frames) == len(pictures) == 1:
        capture = additions.with_found(capture, "image", pictures)
    elif pictures:
        warn(f"{pictures[0]} and any like it are not used, as most frames have no such image.", stacklevel=1)
    if roles["truth"]:
        capture = additions.with_truth(capture, roles["truth"])
    if roles["confidence"]:
        capture = additions.with_confidence(capture, roles["confidence"])
    return additions.with_usual(capture, path, "calibration")


def _by_role(folder: Path, query: Query) -> dict[str, list[Path]]:
    maps = [path for path in measured_files(folder) if not _is_calibration_or_poses(path)]
    maps = maps or [path for path in list_files(folder, TEXT_SUFFIXES) if not _is_calibration_or_poses(path)]
    pictures = list_files(folder, {*IMAGE_SUFFIXES} - {*MEASURED_SUFFIXES})
    roles: dict[str, list[Path]] = {"depth": [], "image": [], "truth": [], "confidence": []}
    stem_counts = Counter(map(frame_name, maps))
    in_every_name = set.intersection(*(words_in(path.stem) for path in maps)) - names.IMAGE_WORDS
    for path in maps:
        words = words_in(path.stem) - in_every_name
        roles[_hinted_role(path, words, stem_counts[frame_name(path)] > 1, query)].append(path)
    if not roles["depth"]:
        return {"depth": maps, "image": pictures, "truth": [], "confidence": []}

    frames = list(roles["depth"])
    known = {*names.ROLE_WORDS, "map", *(word for path in frames for word in words_in(path.stem))}
    for role in ("confidence", "truth", "image"):
        # A name's hint counts only if such files pair with the frames: next to `hall_1`, `conf_room_1` is depth.
        fitting = [path for path in roles[role] if words_in(path.stem) <= known]
        kept = set(fitting if _pairs_with_most(frames, fitting, query) else ())
        kept |= {path for path in roles[role] if role == "image" and path not in kept and _pillow_mode(path) != "L"}
        roles["depth"] += [path for path in roles[role] if path not in kept]
        roles[role] = sorted(kept)
    return roles | {"image": sorted([*roles["image"], *pictures])}


def _hinted_role(path: Path, words: set[str], shares_stem: bool, query: Query) -> str:
    if words & names.CONFIDENCE_WORDS:
        return "confidence"
    if words & names.TRUTH_WORDS and query.needs_truth:
        return "truth"
    may_be_image = path.suffix.lower() in IMAGE_SUFFIXES and not words & names.DEPTH_WORDS
    is_hinted = may_be_image and (words & names.IMAGE_WORDS or shares_stem)
    return "image" if is_hinted and not _pillow_mode(path).startswith(("I", "F")) else "depth"


def _pillow_mode(path: Path) -> str:
    """The file's Pillow mode: "L" is 8-bit grey, "I..." is 16- or 32-bit integers, and "F" is floats."""
    try:
        with path.open("rb") as stream:
            return open_picture(stream, path).mode
    except (ValueError, OSError):  # an unreadable file counts as depth, so that loading reports it
        return "I"


def _pairs_with_most(frames: Sequence[Path], files: Sequence[Path], query: Query) -> bool:
    if not files:
        return False
    stamps = dict.fromkeys(map(frame_name, frames))
    try:
        return 2 * len(pair(stamps | names.stamps_in(stamps), files, query.max_gap).partners) >= len(stamps)
    except InputError:  # a frame matches two files; `additions` reports that later
        return True


def _is_calibration_or_poses(path: Path) -> bool:
    stem, suffix = path.stem.lower(), path.suffix.lower()
    is_poses = re.fullmatch(names.USUAL["poses"], stem) is not None
    is_named = is_poses or re.fullmatch(names.USUAL["calibration"], stem) is not None
    if not is_named and "pose" not in words_in(stem):
        return False
    try:
        if suffix == ".npy":  # accept a vector, camera or pose matrices, or one row per pose
            shape = np.load(path, mmap_mode="r").shape
            is_matrices = shape[-2:] in ((3, 3), (3, 4), (4, 4))
            return len(shape) < 2 or is_matrices or (is_poses and shape[-1] in (7, 8, 12, 16))
        if suffix == ".npz":
            return read_calibration(path) is not None
        return suffix in TEXT_SUFFIXES and (is_named or read_poses(path) is not None)
    except (ValueError, OSError, EOFError):
        return False
