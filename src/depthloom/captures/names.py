"""Listing files, and parsing their names for the frame name, the timestamp and the role (depth, image, ...)."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from depthloom.errors import InputError
from depthloom.io.table import parse_stamp

Candidate = TypeVar("Candidate")
RECORD = ".depthloom.json"  # this file marks a folder as depthloom's output

IMAGE_WORDS = {"image", "images", "img", "imgs", "rgb", "color", "colour", "photo", "photos"}
DEPTH_WORDS = {"depth", "depths", "sparse", "raw", "lidar", "velodyne", "scan", "points", "cloud", "disp", "disparity"}
TRUTH_WORDS = {"truth", "gt", "groundtruth"}
CONFIDENCE_WORDS = {"conf", "confidence"}
_OTHER_WORDS = {"pose", "prior", "mask", "pred", "prediction"}
ROLE_WORDS = {*IMAGE_WORDS, *DEPTH_WORDS, *TRUTH_WORDS, *CONFIDENCE_WORDS, *_OTHER_WORDS}
# Patterns for the lower-case names of files and folders that are used automatically.
USUAL = {
    "image": "|".join([*IMAGE_WORDS, "colou?rs"]),
    "confidence": "conf(idence)?",
    "calibration": r"k|cam_?k|rig|calib(ration)?|camera([-_]?(info|matrix))?|(cam(era)?[-_]?)?intrinsics?",
    "poses": r"(camera[-_]?)?(poses?|traj(ectory)?)|groundtruth",
}


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of `folder` with one of the lower-case `suffixes`, in name order."""
    named = (item for item in _visible(folder) if item.name[item.name.rfind(".") :].lower() in suffixes)
    return [folder / name for name in sorted(item.name for item in named if not item.is_dir())]


def list_folders(root: Path) -> list[Path]:
    return sorted(root / item.name for item in _visible(root) if not item.name.startswith("__") and item.is_dir())


def _visible(folder: Path) -> Iterator[os.DirEntry[str]]:
    if folder.is_dir():
        with os.scandir(folder) as items:
            yield from (item for item in items if not item.name.startswith("."))


def is_output(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def only(candidates: Sequence[Candidate]) -> Candidate | None:
    if len(candidates) > 1:
        raise InputError(f"{candidates[0]} and {candidates[1]} would serve the same purpose; move one of them away.")
    return candidates[0] if candidates else None


def frame_name(path: Path) -> str:
    return path.stem.removesuffix(".pcd")  # nuScenes names a sweep NAME.pcd.bin


def by_frame_name(files: Sequence[Path]) -> dict[str, Path]:
    """Files by frame name, sorted by timestamp if every name has one, or else in natural order (9 before 10)."""
    frames: dict[str, Path] = {}
    for path in files:
        if (other := frames.setdefault(frame_name(path), path)) != path:
            raise InputError(f"{other} and {path.name} name the same frame; move one of them away.")
    stamps = stamps_in(frames)
    return {name: frames[name] for name in sorted(frames, key=stamps.__getitem__ if stamps else counting_order)}


def counting_order(name: str) -> list[str | int]:
    """A sort key that puts 9 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def words_in(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))


def without_role(name: str) -> tuple[str, ...]:
    """The name's words and numbers without role words, so that `kitchen_depth` equals `kitchen.rgb`."""
    return tuple(part for part in re.findall(r"[^\W\d_]+|\d+", name.lower()) if part not in ROLE_WORDS)


def subfolder(root: Path, *names: str) -> Path | None:
    """The only folder in `root` with one of these lower-case names, in any case."""
    return only([folder for folder in list_folders(root) if folder.name.lower() in names])


def sole_numbers(names: Iterable[str]) -> list[int]:
    """The number in each name that has exactly one."""
    return [found[0] for name in names if len(found := numbers_in(name)) == 1]


def numbers_in(name: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", name))


def stamps_in(names: Collection[str]) -> dict[str, int]:
    """Each name's timestamp in nanoseconds. Empty if any name lacks one."""
    stamps = {name: stamp for name in names if (stamp := stamp_in(name)) is not None}
    return stamps if len(stamps) == len(set(names)) else {}


def stamp_in(name: str) -> int | None:
    """Nanoseconds, from decimal seconds or Unix time in ms, µs or ns. A short integer is a frame number: None."""
    found = re.findall(r"(?<![\d.])(\d{1,19}\.\d{3,}|\d{13,19})(?!\.?\d)", name)
    if not found:
        return None
    whole, point, _ = found[-1].partition(".")
    digits = len(whole if len(whole) == 19 else whole.lstrip("0"))
    unit = "s" if point and len(whole) <= 10 else {13: "ms", 16: "us", 18: "ns", 19: "ns"}.get(digits)
    try:
        return parse_stamp(found[-1], unit) if unit else None
    except InputError:  # too large to be a time
        return None
