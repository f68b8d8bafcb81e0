"""What lies beside the frames under a usual name. Nobody asked for it, so what does not fit is named and left out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from warnings import warn

from depthloom.captures import additions
from depthloom.captures.additions import Files
from depthloom.captures.capture import Capture
from depthloom.captures.names import IMAGE_WORDS, is_output, list_files, list_folders, only, words_in
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.io.calibration import CALIBRATION_SUFFIXES
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.io.mask import MASK_SUFFIXES

CALIBRATION = r"k|cam_?k|rig|calib(ration)?|camera([-_]?(info|matrix))?|(cam(era)?[-_]?)?intrinsics?"
POSES = r"(camera[-_]?)?(poses?|traj(ectory)?)|groundtruth"
_POSE_SUFFIXES = (".txt", ".csv", ".log")


@contextmanager
def going_on(how: str) -> Iterator[None]:
    """Turns bad input in the block into a warning that ends "Going on `how`"."""
    try:
        yield
    except InputError as error:
        warn(f"{error} Going on {how}.", stacklevel=1)


def image_folders(root: Path) -> list[Path]:
    return _folders(root, "|".join([*IMAGE_WORDS, "colou?rs"]), IMAGE_SUFFIXES)


def calibrations(root: Path) -> list[Path]:
    return [path for path in list_files(root, CALIBRATION_SUFFIXES) if re.fullmatch(CALIBRATION, path.stem.lower())]


def with_images(capture: Capture, candidates: Sequence[Files]) -> Capture:
    """There should be one candidate. A frame may lack its image, unless it is to be scored."""
    if candidates and not capture.query.image:
        with going_on("without it; --image names the one to use"):
            only([each for each in candidates if isinstance(each, Path)])
            added = additions.with_images(capture, candidates[0], "stops" if capture.query.needs_truth else "goes on")
            return replace(added, optional={*capture.optional, "image"}, shrinks_images=True)
    return capture


def with_confidence(capture: Capture, root: Path) -> Capture:
    with going_on("without it; --confidence names the one to use"):
        if not capture.query.confidence and (folder := only(_folders(root, "conf(idence)?", MASK_SUFFIXES))):
            return additions.with_confidence(capture, folder)
    return capture


def with_calibration(capture: Capture, candidates: Sequence[Path]) -> Capture:
    with going_on("without it; --calib names the one to use"):
        if not capture.query.is_calibrated and (path := only(candidates)):
            return replace(additions.with_calibration(capture, path), optional={*capture.optional, "calibration"})
    return capture


def with_default_calibration(capture: Capture, calibration: Calibration, origin: str) -> Capture:
    """One that a data set's makers publish. It is optional, as a copy of their layout may come from another camera."""
    if capture.query.is_calibrated or "calibration" in capture.origins:
        return capture
    origins, optional = {**capture.origins, "calibration": origin}, {*capture.optional, "calibration"}
    capture = replace(capture, origins=origins, optional=optional)
    return capture.with_each(lambda entry: replace(entry, calibration=lambda: calibration))


def with_poses(capture: Capture, root: Path) -> Capture:
    """Those after --poses, or else one file or folder, or else a file for each frame with "pose" in its name."""
    if capture.query.poses:
        return additions.with_poses(capture, capture.query.poses)
    notes = list_files(root, _POSE_SUFFIXES)
    named = [path for path in notes if re.fullmatch(POSES, path.stem.lower())] + _folders(root, POSES, _POSE_SUFFIXES)
    with going_on("without it; --poses names the one to use"):
        if files := only(named) or [path for path in notes if "pose" in words_in(path.stem)]:
            return additions.with_poses(capture, files)
    return capture


def _folders(root: Path, pattern: str, suffixes: Sequence[str]) -> list[Path]:
    """An earlier run's previews are not the camera's images, nor is its uncertainty a confidence."""
    named = (folder for folder in list_folders(root) if re.fullmatch(pattern, folder.name.lower()))
    return [folder for folder in named if not is_output(folder) and list_files(folder, suffixes)]
