"""Frames from a Stray Scanner capture: rgb.mp4, depth/, confidence/, camera_matrix.csv and odometry.csv."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Entry, Query, additions, frame_number, from_folder
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, fit
from depthloom.io.calibration import read_calibration
from depthloom.io.calibration.building import unusable_camera
from depthloom.io.logs import OdometryRow, read_odometry
from depthloom.io.reading import Cursor
from depthloom.io.video import Video, to_rgb

PRIORITY = 20


def recognises(path: Path, query: Query) -> bool:
    return (path / "rgb.mp4").is_file() and (path / "depth").is_dir()


def list_capture(path: Path, query: Query) -> Capture:
    capture = from_folder("Stray Scanner", path / "depth", query, **DEPTH_CAMERA, shrinks_images=True)
    last = max(frame_number(entry.path) for entry in capture.entries)
    odometry, matrix = path / "odometry.csv", path / "camera_matrix.csv"
    rows: dict[int, OdometryRow] = {}
    with additions.going_on("without it"):
        rows = read_odometry(odometry) if odometry.exists() and odometry.stat().st_size else {}
    video = Video(path / "rgb.mp4")
    cursor, shared = Cursor(video.pictures_from), cache(partial(read_calibration, matrix))

    @cache
    def check_count() -> None:
        # If the encoder drops a video frame, the app keeps recording, and all later images are paired a frame off.
        if len(video) != (count := max([last, *rows]) + 1):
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

    def calibration(intrinsics: np.ndarray | None) -> Calibration:
        """Prefers the frame's own intrinsics: autofocus changes them, and camera_matrix.csv has only the last."""
        size = video.size
        with unusable_camera():
            if intrinsics is None:
                return fit(shared(), [size])
            fx, fy, cx, cy = intrinsics
            return fit(Calibration(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])), [size])

    def filled(entry: Entry) -> Entry:
        stamp, pose, intrinsics = rows.get(int(entry.name), OdometryRow())
        camera = partial(calibration, intrinsics) if intrinsics is not None or matrix.exists() else None
        entry = replace(entry, image=partial(picture_of, int(entry.name)), calibration=camera, suffix=".png")
        return replace(entry, nanoseconds=stamp, world_from_camera=pose)

    focuses = any(row.intrinsics is not None for row in rows.values())
    capture = replace(
        capture.with_each(filled),
        paths=[*capture.paths, path / "rgb.mp4", odometry, matrix],
        origins={"image": "rgb.mp4", "calibration": (odometry if focuses else matrix).name, "poses": odometry.name},
        keeps_integers=bool(query.image),
        close=cursor.close,
    )
    has_confidence = any((path / "confidence").glob("[!.]*.[pP][nN][gG]"))
    return additions.with_confidence(capture, path / "confidence") if has_confidence else capture
