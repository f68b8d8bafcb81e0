"""A TUM RGB-D sequence, and others in its layout: depth.txt and rgb.txt, or associations.txt, give each file's time."""

import re
from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Query, additions, from_folder
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.names import list_files, stamp_in
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.io.logs import read_frame_list
from depthloom.io.units import PRESETS

PRIORITY = 80
# ROS's default Kinect intrinsics, which TUM recommends over its own calibrations for the registered frames.
_KINECT = Calibration(np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]), size=(480, 640))


def recognises(path: Path, query: Query) -> bool:
    return (path / "depth").is_dir() and _index_of(path / "depth") is not None and not has_own_folders(path, "image_2")


def list_capture(path: Path, query: Query) -> Capture:
    capture = from_folder("TUM", path / "depth", query, **DEPTH_CAMERA, is_sampled_by_name=True)
    entries, images = capture.entries, additions.usual(path, "image")
    if stamps := _stamps([entry.files[0] for entry in entries], needs_all=True):
        timed = (replace(entry, nanoseconds=stamps[entry.files[0]]) for entry in entries)
        entries = sorted(timed, key=lambda entry: entry.nanoseconds or 0)
    lists = [each for folder in (path / "depth", *images) if (each := _index_of(folder))]
    is_benchmark = "freiburg" in path.resolve().name or b"freiburg" in lists[0].read_bytes()[:500]
    # Only a valid depth.txt implies TUM's unit: any RGB-D recording may have an associations file.
    step = PRESETS["tum"] if is_benchmark or (stamps and lists[0].stem.lower() == "depth") else None
    if step and not is_benchmark and query.unit is None:
        warn("depth is taken as TUM's 5,000 steps a metre; if it is in millimetres, give --unit mm.", stacklevel=1)
    capture = replace(capture, entries=entries, step=step).reading(*lists).using("tolerance")
    if stamps and len(images) == 1 and not query.image:
        images = [_stamps(list_files(images[0], IMAGE_SUFFIXES), needs_all=False) or images[0]]
    capture = additions.with_found(additions.with_usual(capture, path, "poses"), "image", images)
    capture = additions.with_usual(capture, path, "confidence", "calibration")
    return additions.with_default_calibration(capture, _KINECT, "the benchmark's default") if is_benchmark else capture


def _index_of(folder: Path) -> Path | None:
    texts = list_files(folder.parent, (".txt",))
    own = [text for text in texts if text.stem.lower() == folder.name.lower()]
    return next(iter(own or [text for text in texts if re.fullmatch(r"associat\w+", text.stem.lower())]), None)


def _stamps(files: list[Path], needs_all: bool) -> dict[Path, int]:
    """Each file's stamp, from depth.txt or the like, or else from its name. Empty if the stamps are unknown."""
    if (index := _index_of(files[0].parent)) is None:
        return {}
    named = {path: stamp for path in files if (stamp := stamp_in(path.stem)) is not None}
    with additions.going_on("without the list"):
        listed = read_frame_list(index, files[0].parent.name)
        stamps = named | {path: listed[path.stem] for path in files if path.stem in listed}
        if (unlisted := [path for path in files if path not in stamps]) and (needs_all or not stamps):
            raise InputError(f"{index} does not give the time of {unlisted[0].name}; add it, or move the file away.")
        return dict(sorted(stamps.items()))
    return named if len(named) == len(files) else {}
