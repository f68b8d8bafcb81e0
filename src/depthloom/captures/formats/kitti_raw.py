"""A KITTI raw drive, synchronised or not, or a folder of them. Its calibration lies in the day's folder above it."""

from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.formats import kitti_completion
from depthloom.captures.formats.kitti_common import camera_folder, frame_numbers
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Listing, joined
from depthloom.captures.names import list_files
from depthloom.captures.trajectory import poses_at
from depthloom.errors import InputError
from depthloom.io import kitti
from depthloom.io.image import IMAGE_SUFFIXES, Exif
from depthloom.io.kitti_logs import read_oxts, read_times
from depthloom.io.poses import Poses
from depthloom.io.reading import decoding, existing_file

LAYOUT = "KITTI raw"
_SCANS = "velodyne_points/data"


def recognises(path: Path, job: Job) -> bool:
    """The depth completion benchmark has raw drives among its folders."""
    return (path / _SCANS).is_dir() or (bool(_drives_under(path)) and not kitti_completion.recognises(path, job))


def list_capture(
    path: Path,
    *,
    calib: Path | None = None,
    image: Path | None = None,
    camera: str | None = None,
    rectified: bool | None = None,
    exif: Exif = "auto",
    tolerance: float = TOLERANCE,
) -> Listing:
    drives = [path] if (path / _SCANS).is_dir() else _drives_under(path)
    if image and str(image) != "none":  # they are camera 2's, whichever camera's images lie here
        camera = camera or "2"
    listing = joined({drive.name: _list_drive(drive, calib, camera, rectified, tolerance, exif) for drive in drives})
    return additions.with_images(listing, image, exif, tolerance) if image else listing


def _drives_under(root: Path) -> list[Path]:
    drives = (drive for days in ("", "*/") for drive in root.glob(f"{days}*_drive_*")) if root.is_dir() else ()
    return sorted(drive for drive in drives if (drive / _SCANS).is_dir() and drive.parent.name != "__MACOSX")


def _list_drive(
    drive: Path, calib: Path | None, camera: str | None, rectified: bool | None, tolerance: float, exif: Exif
) -> Listing:
    # Such a drive has its sensors' own rates and the cameras' raw pictures.
    is_unsynchronised = drive.resolve().name.endswith("_extract")
    entries = file_entries(measured_files(drive / _SCANS))
    if stamps := _stamps(drive / _SCANS, [entry.path for entry in entries if entry.path], is_unsynchronised):
        entries = [replace(entry, nanoseconds=stamp) for entry, stamp in zip(entries, stamps, strict=True)]
    listing = Listing(LAYOUT, entries, [drive / _SCANS], unused={"tolerance"})

    camera, images = camera_folder(drive, "image_0", camera)
    if images and is_unsynchronised:
        files = list_files(images / "data", IMAGE_SUFFIXES)
        stamped = dict(zip(files, _stamps(images / "data", files, needed=True), strict=True))
        listing = additions.with_images(listing, stamped, exif, tolerance)
    elif images:
        listing = additions.with_images(listing, images / "data", exif)
    listing = replace(listing, origins={"image": f"{images.name}/"} if images else {})

    days = (drive, drive.absolute().parent, drive.resolve().parent)
    day = next((folder for folder in days if (folder / kitti.RAW_CAMERAS).is_file()), None)
    if calib is None and day is None:
        raise InputError(f"no {kitti.RAW_CAMERAS} lies beside {drive}; unpack the day's calibration, or give --calib.")
    rectified = not is_unsynchronised if rectified is None else rectified
    listing = additions.with_calibration(listing, calib or (day or drive) / kitti.RAW_CAMERAS, camera, rectified)
    if not (drive / "oxts/data").is_dir():
        return listing
    try:
        day = day or (calib if calib and calib.is_dir() else (calib or drive).parent)
        return _with_oxts(listing, drive / "oxts/data", day, is_unsynchronised)
    except InputError as error:
        warn(f"{error} Going on without poses.", stacklevel=1)
        return listing


def _stamps(data: Path, files: list[Path], needed: bool) -> list[int]:
    times = data.with_name("timestamps.txt")
    return read_times(times, frame_numbers(files)) if needed or times.exists() else []


def _with_oxts(listing: Listing, folder: Path, day: Path, by_stamp: bool) -> Listing:
    imu_file, files = day / "calib_imu_to_velo.txt", list_files(folder, (".txt",))
    if not files:
        raise InputError(f"{folder} is empty; copy the drive again.")
    with decoding(existing_file(imu_file), "a calibration"):
        lidar_from_imu = kitti.parse_pose(imu_file.read_text(encoding="utf-8-sig"))
    world_from_lidar = read_oxts(files) @ np.linalg.inv(lidar_from_imu)
    if by_stamp:
        stamped = Poses(world_from_lidar, np.array(_stamps(folder, files, needed=True)))
        poses = poses_at(stamped, [entry.nanoseconds or 0 for entry in listing.entries])
    else:
        named = dict(zip((file.stem for file in files), world_from_lidar, strict=True))
        poses = [named.get(entry.name) for entry in listing.entries]
    entries = []
    for entry, pose in zip(listing.entries, poses, strict=True):
        camera_from_lidar = entry.calibration().camera_from_lidar if entry.calibration else None
        if pose is not None and camera_from_lidar is not None:
            entry = replace(entry, world_from_camera=pose @ np.linalg.inv(camera_from_lidar))
        entries.append(entry)
    return replace(listing, entries=entries, origins={**listing.origins, "poses": "OXTS"})
