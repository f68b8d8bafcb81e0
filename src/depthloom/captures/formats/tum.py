"""A TUM RGB-D sequence, and others in its layout: depth.txt and rgb.txt give each file's time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from depthloom.camera import Calibration
from depthloom.captures import additions, beside
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing
from depthloom.captures.names import list_files, stamps_in
from depthloom.errors import InputError
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.io.reading import decoding
from depthloom.io.stamps import parse_stamp
from depthloom.io.text import filled_lines, split
from depthloom.io.units import PRESETS

# The benchmark recommends ROS's values for its registered frames, over its own calibrations.
_KINECT = Calibration(np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]), size=(480, 640))


def recognises(path: Path, job: Job) -> bool:
    return (path / "depth.txt").is_file() and (path / "depth").is_dir() and not (path / "truth").is_dir()


def list_capture(path: Path, *, calibrated: bool, tolerance: float = TOLERANCE) -> Listing:
    stamps = _stamped(measured_files(path / "depth"), path / "depth.txt")
    entries = [replace(entry, nanoseconds=stamps[entry.path]) for entry in file_entries(list(stamps)) if entry.path]
    entries.sort(key=lambda entry: entry.nanoseconds or 0)
    listing = Listing("TUM", entries, [path / "depth"], unit=PRESETS["tum"], may_have_lines=False)
    listing = beside.with_found_poses(listing, path, tolerance)
    if (path / "rgb").is_dir():
        images = _stamped(list_files(path / "rgb", IMAGE_SUFFIXES), path / "rgb.txt")
        listing = additions.with_images(listing, images, tolerance=tolerance) if images else listing
    if calibrated:
        return listing
    listing = beside.with_found_calibration(listing, path, None, None)
    is_the_benchmarks = "freiburg" in path.resolve().name or b"freiburg" in (path / "depth.txt").read_bytes()[:500]
    if "calibration" in listing.origins or not is_the_benchmarks:
        return listing
    return additions.with_usual_calibration(listing, _KINECT, "the benchmark's default")


def _stamped(files: list[Path], index: Path) -> dict[Path, int]:
    """Each file's time, from the lines `seconds folder/name`, or else from its name."""
    listed: dict[str, int] = {}
    if index.is_file():
        with decoding(index, "a list of frames"), index.open(encoding="utf-8-sig") as stream:
            for number, line in filled_lines(stream):
                if not line.lstrip('" \t').startswith("#"):
                    name, stamp = _listed(line, f"{index}, line {number}")
                    if listed.setdefault(name, stamp) != stamp:
                        raise InputError(f"{index} gives {name} two times; keep one.")
    stamps = {path: listed.get(path.stem, stamps_in([path.stem]).get(path.stem)) for path in files}
    if unlisted := [path for path, stamp in stamps.items() if stamp is None]:
        raise InputError(f"{index} does not give the time of {unlisted[0].name}; add it, or move the file away.")
    return {path: stamp for path, stamp in stamps.items() if stamp is not None}


def _listed(line: str, where: str) -> tuple[str, int]:
    fields = next((parts for mark in "\t; ," if len(parts := split(line.strip(), mark)) == 2), None)
    try:
        if fields is None:
            raise InputError("it is not a time and a file's name; mend that line.")
        return Path(fields[1].replace("\\", "/")).stem, parse_stamp(fields[0].rstrip(","))
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
