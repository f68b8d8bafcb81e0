"""Frames from a Stray Scanner capture: rgb.mp4, depth/, confidence/, camera_matrix.csv and odometry.csv."""

import csv
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.camera import Calibration
from depthloom.captures import additions
from depthloom.captures.cursor import Cursor
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Entry, Listing
from depthloom.errors import InputError, check_size, require
from depthloom.io.reading import decoding
from depthloom.io.units import PRESETS


def recognises(path: Path, job: Job) -> bool:
    return (path / "rgb.mp4").is_file() and (path / "depth").is_dir()


def list_capture(path: Path, *, calibrated: bool) -> Listing:
    entries = file_entries(measured_files(path / "depth"))
    if strays := [entry.path for entry in entries if not entry.name.isdecimal()]:
        raise InputError(f"{strays[0]} is not named by its frame number in the video; move it away.")
    video = Cursor(lambda _: _video_frames(path / "rgb.mp4"), leap=10**9)

    def image(index: int, _: object) -> np.ndarray:
        if (picture := video.get(index)) is None:
            raise InputError(f"rgb.mp4 ends before frame {index}; copy the capture again.")
        return picture.to_ndarray(format="rgb24")

    entries = [replace(entry, image=partial(image, int(entry.name))) for entry in entries]
    listing = Listing("Stray Scanner", entries, [path / "depth"], {"image": "rgb.mp4"}, PRESETS["mm"])
    listing = replace(listing, shrinks_images=True, may_have_lines=False, close=video.close)
    if any((path / "confidence").glob("*.png")):
        listing = additions.with_confidence(listing, path / "confidence")
    if calibrated:
        return listing
    if (path / "camera_matrix.csv").exists():
        listing = additions.with_calibration(listing, path / "camera_matrix.csv")
    cameras = _frame_intrinsics(path / "odometry.csv")

    def focused(entry: Entry) -> Entry:
        return replace(entry, calibration=lambda: cameras[int(entry.name)]) if int(entry.name) in cameras else entry

    return replace(listing, entries=[focused(entry) for entry in listing.entries])


def _video_frames(path: Path) -> Generator[tuple[int, Any], None, None]:
    """As stored: the depth is not turned by the rotation that a player would apply."""
    av = require("av", "sensors")
    with decoding(path, "a video"), av.open(str(path)) as container:
        stream = container.streams.video[0]
        check_size(stream.height, stream.width, str(path))
        yield from enumerate(container.decode(stream))


def _frame_intrinsics(path: Path) -> dict[int, Calibration]:
    """Focusing changes the intrinsics; newer versions of the app record them for each frame."""
    if not path.exists():
        return {}
    cameras = {}
    with decoding(path, "Stray Scanner odometry"), path.open(encoding="utf-8-sig", newline="") as stream:
        for row in csv.DictReader(stream, skipinitialspace=True):
            if row.get("cy"):
                fx, fy, cx, cy = (float(row[key]) for key in ("fx", "fy", "cx", "cy"))
                cameras[int(row["frame"])] = Calibration(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
    return cameras
