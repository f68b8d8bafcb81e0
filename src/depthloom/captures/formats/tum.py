"""A TUM RGB-D sequence, and others in its layout: depth.txt and rgb.txt, or associations.txt, give each file's time."""

import re
from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions, beside
from depthloom.captures.additions import Files
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import list_files, stamps_in
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.io.frame_list import read_frame_list
from depthloom.io.image import IMAGE_SUFFIXES, Exif
from depthloom.io.units import PRESETS

# The benchmark recommends ROS's values for its registered frames, over its own calibrations.
_KINECT = Calibration(np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]), size=(480, 640))


def recognises(path: Path, job: Job) -> bool:
    return (path / "depth").is_dir() and _index_of(path / "depth") is not None and not has_own_folders(path, "image_2")


def list_capture(
    path: Path,
    *,
    job: Job,
    calibrated: bool,
    unit: float | None = None,
    image: Path | None = None,
    key: str | None = None,
    exif: Exif = "auto",
    tolerance: float = TOLERANCE,
) -> Listing:
    files, index = measured_files(path / "depth"), _index_of(path / "depth")
    assert index is not None
    entries, stamps = file_entries(files, key, exif=exif), _stamped(files)
    if stamps:
        entries = [replace(entry, nanoseconds=stamps[entry.path]) for entry in entries if entry.path]
        entries.sort(key=lambda entry: entry.nanoseconds or 0)
    is_the_benchmarks = "freiburg" in path.resolve().name or b"freiburg" in index.read_bytes()[:500]
    # Any RGB-D recording may have associations, and a file of notes may be called depth.txt.
    step = PRESETS["tum"] if is_the_benchmarks or (stamps and index.stem.lower() == "depth") else None
    if step and not is_the_benchmarks and unit is None:
        warn("depth is taken as TUM's 5,000 steps a metre; if it is in millimetres, give --unit mm.", stacklevel=1)
    listing = Listing("TUM", entries, [path / "depth"], unit=step, may_have_lines=False, keeps_integers=True)
    listing = beside.with_found_poses(listing, path, tolerance)
    found: list[Files] = [*beside.image_folders(path)]
    if stamps and not image and len(folders := beside.image_folders(path)) == 1:
        found = [_stamped(list_files(folders[0], IMAGE_SUFFIXES), are_all_needed=False) or folders[0]]
    listing = beside.with_found_images(listing, found, job, exif, tolerance, image)
    listing = beside.with_found_confidence(listing, path, tolerance, exif)
    if calibrated:
        return listing
    listing = beside.with_found_calibration(listing, path, None, None)
    if "calibration" in listing.origins or not is_the_benchmarks:
        return listing
    return additions.with_usual_calibration(listing, _KINECT, "the benchmark's default")


def _index_of(folder: Path) -> Path | None:
    notes = list_files(folder.parent, (".txt",))
    own = [note for note in notes if note.stem.lower() == folder.name.lower()]
    return next(iter(own or [note for note in notes if re.fullmatch(r"associat\w+", note.stem.lower())]), None)


def _stamped(files: list[Path], are_all_needed: bool = True) -> dict[Path, int]:
    """Each file's time, from the list or else from its name. Nothing, if they are to go by their names alone."""
    folder = files[0].parent
    if (index := _index_of(folder)) is None:
        return {}
    try:
        listed = read_frame_list(index, folder.name)
        stamps = {path: listed.get(path.stem, stamps_in([path.stem]).get(path.stem)) for path in files}
        unlisted = [path for path, stamp in stamps.items() if stamp is None]
        if unlisted and (are_all_needed or len(unlisted) == len(files)):
            raise InputError(f"{index} does not give the time of {unlisted[0].name}; add it, or move the file away.")
    except InputError as error:
        warn(f"{error} Going on without the list.", stacklevel=1)
        stamps = {path: stamps_in([path.stem]).get(path.stem) for path in files}
        return {} if None in stamps.values() else {path: stamp or 0 for path, stamp in stamps.items()}
    return {path: stamp for path, stamp in stamps.items() if stamp is not None}
