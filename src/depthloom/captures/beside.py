"""What lies beside the frames under a usual name. Nobody asked for it, so what does not fit is named and left out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from warnings import warn

from depthloom.captures import additions
from depthloom.captures.additions import Files
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import IMAGE_WORDS, is_output, list_files, list_folders, only, words_in
from depthloom.errors import InputError
from depthloom.io.calibration import CALIBRATION_SUFFIXES
from depthloom.io.image import IMAGE_SUFFIXES, Exif
from depthloom.io.mask import MASK_SUFFIXES

CALIBRATION = r"k|cam_?k|rig|calib(ration)?|camera([-_]?(info|matrix))?|(cam(era)?[-_]?)?intrinsics?"
POSES = r"(camera[-_]?)?(poses?|traj(ectory)?)|groundtruth"
_IMAGES = "|".join([*IMAGE_WORDS, "colou?rs"])
_POSE_SUFFIXES = (".txt", ".csv", ".log")


def attempt(listing: Listing, flag: str, add: Callable[[], Listing]) -> Listing:
    try:
        return add()
    except InputError as error:
        warn(f"{error} Going on without it; {flag} names the one to use.", stacklevel=1)
        return listing


def image_folders(root: Path) -> list[Path]:
    return _folders(root, _IMAGES, IMAGE_SUFFIXES)


def with_found_images(
    listing: Listing, found: Sequence[Files], job: Job, exif: Exif, tolerance: float, given: Path | None = None
) -> Listing:
    """`found` are the rivals, of which there should be one. A frame may lack its image, unless it is to be scored."""
    if given is not None:
        return additions.with_images(listing, given, exif, tolerance, strict=job == "score")

    def add() -> Listing:
        only([each for each in found if isinstance(each, Path)])
        added = additions.with_images(listing, found[0], exif, tolerance, job == "score", optional=job != "score")
        return replace(added, image_is_spare=True, shrinks_images=True)

    return attempt(listing, "--image", add) if found else listing


def with_found_confidence(listing: Listing, root: Path, tolerance: float, exif: Exif) -> Listing:
    found = _folders(root, "conf(idence)?", MASK_SUFFIXES)
    return _with_one(listing, found, "--confidence", lambda at: additions.with_confidence(listing, at, tolerance, exif))


def with_found_calibration(listing: Listing, root: Path, camera: str | None, rectified: bool | None) -> Listing:
    found = _named(list_files(root, CALIBRATION_SUFFIXES), CALIBRATION)
    return with_spare_calibration(listing, found, camera, rectified)


def with_spare_calibration(
    listing: Listing, found: Sequence[Path], camera: str | None = None, rectified: bool | None = None
) -> Listing:
    def add(path: Path) -> Listing:
        return replace(additions.with_calibration(listing, path, camera, rectified), calibration_is_spare=True)

    return _with_one(listing, found, "--calib", add)


def with_found_poses(listing: Listing, root: Path, tolerance: float) -> Listing:
    notes = list_files(root, _POSE_SUFFIXES)
    if found := [*_named(notes, POSES), *_folders(root, POSES, _POSE_SUFFIXES)]:
        return _with_one(listing, found, "--poses", lambda path: additions.with_poses(listing, path, tolerance))
    each = [path for path in notes if "pose" in words_in(path.stem)]
    return attempt(listing, "--poses", lambda: additions.with_poses(listing, each, tolerance)) if each else listing


def _named(paths: Sequence[Path], pattern: str) -> list[Path]:
    return [path for path in paths if re.fullmatch(pattern, path.stem.lower())]


def _folders(root: Path, pattern: str, suffixes: Sequence[str]) -> list[Path]:
    """An earlier run's previews are not the camera's images, nor is its uncertainty a confidence."""
    named = (folder for folder in list_folders(root) if re.fullmatch(pattern, folder.name.lower()))
    return [folder for folder in named if not is_output(folder) and list_files(folder, suffixes)]


def _with_one(listing: Listing, found: Sequence[Path], flag: str, add: Callable[[Path], Listing]) -> Listing:
    return attempt(listing, flag, lambda: add(path) if (path := only(found)) else listing)
