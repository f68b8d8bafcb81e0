"""The calibration and the poses that lie beside a user's frames, under their usual names.

Nobody asked for them, so one that cannot be used is named in a warning, and the run goes on without it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from warnings import warn

from depthloom.captures.additions import Files, with_calibration, with_poses
from depthloom.captures.listing import Listing
from depthloom.captures.names import list_files, list_folders, only, words_in
from depthloom.errors import InputError
from depthloom.io.calibration import CALIBRATION_SUFFIXES

_CALIBRATION = r"k|cam_?k|rig|calib(ration)?|camera([-_]?(info|matrix))?|(cam(era)?[-_]?)?intrinsics?"
_POSES = r"(camera[-_]?)?(poses?|traj(ectory)?)|groundtruth"


def is_description(path: Path) -> bool:
    """Whether its name makes it a calibration or poses, and so no frame."""
    return re.fullmatch(f"{_CALIBRATION}|{_POSES}", path.stem.lower()) is not None or "pose" in words_in(path.stem)


def with_found_calibration(listing: Listing, root: Path, camera: str | None, rectified: bool | None) -> Listing:
    def add(path: Path) -> Listing:
        return replace(with_calibration(listing, path, camera, rectified), calibration_is_spare=True)

    return _with_found(listing, _named(list_files(root, CALIBRATION_SUFFIXES), _CALIBRATION), add, "--calib")


def with_found_poses(listing: Listing, root: Path, tolerance: float) -> Listing:
    notes = list_files(root, (".txt", ".csv", ".log"))
    each: Files = [path for path in notes if "pose" in words_in(path.stem) and not _named([path], _POSES)]
    found = [*_named(notes, _POSES), *_named(list_folders(root), _POSES)] or notes[:1] * bool(each)
    return _with_found(listing, found, lambda path: with_poses(listing, each or path, tolerance), "--poses")


def _named(paths: Sequence[Path], pattern: str) -> list[Path]:
    return [path for path in paths if re.fullmatch(pattern, path.stem.lower())]


def _with_found(listing: Listing, found: Sequence[Path], add: Callable[[Path], Listing], flag: str) -> Listing:
    try:
        return add(path) if (path := only(found)) else listing
    except InputError as error:
        warn(f"{error} Going on without it; {flag} names the one to use.", stacklevel=1)
        return listing
