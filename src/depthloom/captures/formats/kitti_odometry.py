"""A KITTI odometry or SemanticKITTI sequence: velodyne/, image_2/, calib.txt and times.txt."""

from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.formats.kitti_common import camera_folder, frame_numbers
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.inputs import Job
from depthloom.captures.listing import Entry, Listing
from depthloom.captures.sweep import Sweep
from depthloom.errors import InputError
from depthloom.io import kitti
from depthloom.io.calibration import read_calibration
from depthloom.io.image import Exif
from depthloom.io.kitti_logs import read_times


def recognises(path: Path, job: Job) -> bool:
    """With a folder that only the plain layout reads, it is that."""
    if not (path / "velodyne").is_dir() or has_own_folders(path, "depth"):
        return False
    calibration = path / "calib.txt"
    return calibration.is_file() and kitti.is_benchmark(calibration.read_bytes()[:9999].decode("utf-8-sig", "replace"))


def list_capture(
    path: Path,
    *,
    job: Job,
    calibrated: bool,
    image: Path | None = None,
    camera: str | None = None,
    poses: Path | None = None,
    key: str | None = None,
    exif: Exif = "auto",
) -> Listing:
    entries = _timed(file_entries(measured_files(path / "velodyne"), key), path)
    entries = [replace(entry, sweep=Sweep(is_compensated=True)) for entry in entries]
    listing = Listing("KITTI odometry", entries, [path / "velodyne"])
    # Images or a calibration that the user gives are camera 2's, whichever camera's images lie here.
    camera, images = camera_folder(path, "image_", camera or ("2" if image or calibrated else None))
    if pictures := image or images:
        listing = additions.with_images(listing, pictures, exif, strict=job == "score")
    if not calibrated:
        listing = additions.with_calibration(listing, path / "calib.txt", camera)
    if poses:
        return _with_poses(listing, poses, path / "calib.txt", camera)
    # SemanticKITTI's, or else the benchmark's: dataset/poses/00.txt for dataset/sequences/00.
    found = (path / "poses.txt", path.resolve().parent.parent / "poses" / f"{path.resolve().name}.txt")
    for file in filter(Path.is_file, found):
        try:
            return _with_poses(listing, file, path / "calib.txt", camera)
        except InputError as error:
            warn(f"{error} Going on without it.", stacklevel=1)
    return listing


def _timed(entries: list[Entry], sequence: Path) -> list[Entry]:
    if not (sequence / "times.txt").exists():
        return entries
    try:
        stamps = read_times(sequence / "times.txt", frame_numbers([entry.path for entry in entries if entry.path]))
    except InputError as error:
        warn(f"{error} Going on without times.txt.", stacklevel=1)
        return entries
    return [replace(entry, nanoseconds=stamp) for entry, stamp in zip(entries, stamps, strict=True)]


def _with_poses(listing: Listing, poses: Path, calibration: Path, camera: str | None) -> Listing:
    """They are camera 0's, whichever camera's pictures are used."""
    first, chosen = (read_calibration(calibration, name).camera_from_lidar for name in ("0", camera))
    if first is None or chosen is None:
        raise InputError(f"{calibration} has no Tr line; use the one from KITTI's calibration archive.")
    listing, first_from_chosen = additions.with_poses(listing, poses), first @ np.linalg.inv(chosen)
    entries = [
        each
        if each.world_from_camera is None
        else replace(each, world_from_camera=each.world_from_camera @ first_from_chosen)
        for each in listing.entries
    ]
    return replace(listing, entries=entries)
