"""Frames from a Stray Scanner capture: rgb.mp4, depth/, confidence/, camera_matrix.csv and odometry.csv."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.cursor import Cursor
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Entry, Listing
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.fitting import fit
from depthloom.io.calibration import read_calibration
from depthloom.io.image import Exif
from depthloom.io.odometry import Record, read_odometry
from depthloom.io.units import PRESETS
from depthloom.io.video import Video, to_rgb


def recognises(path: Path, job: Job) -> bool:
    return (path / "rgb.mp4").is_file() and (path / "depth").is_dir()


def list_capture(path: Path, *, calibrated: bool, image: Path | None = None, exif: Exif = "auto") -> Listing:
    entries = file_entries(measured_files(path / "depth"))
    if strays := [entry.path for entry in entries if not entry.name.isdecimal()]:
        raise InputError(f"{strays[0]} is not named by its frame number in the video; move it away.")
    odometry, matrix = path / "odometry.csv", path / "camera_matrix.csv"
    records = _records(odometry)
    shared = read_calibration(matrix) if matrix.exists() and not calibrated else None
    video = Video(path / "rgb.mp4")
    cursor = Cursor(video.pictures_from)

    @cache
    def check_count() -> None:
        # The app records on when the video's encoder refuses a picture.
        if len(video) != (count := max([int(entries[-1].name), *records]) + 1):
            warn(
                f"rgb.mp4 has {len(video)} pictures for {count} frames. They are paired from the start, which is wrong "
                "unless the difference lies at the end; check a late frame with --preview.",
                stacklevel=1,
            )

    def picture_of(number: int, _: object) -> np.ndarray:
        check_count()
        if (picture := cursor.get(number)) is None:
            raise InputError(f"rgb.mp4 has no picture for frame {number}; copy the capture again.")
        return to_rgb(picture)

    def calibration(record: Record) -> Calibration:
        """Focusing changes the intrinsics, and camera_matrix.csv has only the last frame's."""
        camera = shared
        if record.intrinsics is not None:
            fx, fy, cx, cy = record.intrinsics
            camera = Calibration(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
        assert camera is not None
        return fit(camera, [video.size])

    def filled(entry: Entry) -> Entry:
        record = records.get(int(entry.name), Record())
        return replace(
            entry,
            image=partial(picture_of, int(entry.name)),
            calibration=partial(calibration, record) if shared or record.intrinsics is not None else None,
            nanoseconds=record.nanoseconds,
            world_from_camera=record.world_from_camera,
            suffix=".png",
        )

    focuses = any(record.intrinsics is not None for record in records.values())
    listing = Listing(
        "Stray Scanner",
        [filled(entry) for entry in entries],
        [path / "depth", path / "rgb.mp4", odometry, matrix],
        {"image": "rgb.mp4", "calibration": (odometry if focuses else matrix).name, "poses": odometry.name},
        PRESETS["mm"],
        shrinks_images=True,
        may_have_lines=False,
        keeps_integers=image is not None,
        close=cursor.close,
    )
    listing = additions.with_images(listing, image, exif) if image else listing
    has_confidence = any((path / "confidence").glob("[!.]*.[pP][nN][gG]"))
    return additions.with_confidence(listing, path / "confidence") if has_confidence else listing


def _records(odometry: Path) -> dict[int, Record]:
    try:
        return read_odometry(odometry) if odometry.exists() and odometry.stat().st_size else {}
    except InputError as error:
        warn(f"{error} Going on without it.", stacklevel=1)
        return {}
