"""A KITTI raw drive, synchronised or not, or a folder of them. Its calibration lies in the day's folder above it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.course import Course
from depthloom.captures.files import file_entries, measured_files
from depthloom.captures.formats import kitti_completion
from depthloom.captures.formats.kitti_common import camera_folder, frame_numbers
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Entry, Listing, joined
from depthloom.captures.names import list_files
from depthloom.captures.sweep import Sweep
from depthloom.captures.trajectory import poses_at, with_motion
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
        entries = _with_turns(entries, drive / _SCANS)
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


def _with_turns(entries: list[Entry], data: Path) -> list[Entry]:
    """The LiDAR triggers the cameras as it faces forward, which is at the scan's stamp."""
    entries = [replace(entry, picture_nanoseconds=entry.nanoseconds) for entry in entries]
    files = [data.with_name(f"timestamps_{end}.txt") for end in ("start", "end")]
    if not all(map(Path.exists, files)):
        return entries
    try:
        ends = [read_times(file, frame_numbers([entry.path for entry in entries if entry.path])) for file in files]
        turns = (np.transpose(ends) - [[entry.nanoseconds] for entry in entries]) / 1e9
        if not ((turns[:, 0] <= 0) & (turns[:, 1] >= 0) & (abs(turns) < 1).all(axis=1)).all():
            raise InputError(
                f"the times in {files[0]} and {files[1].name} do not lie around the scans'; copy them again."
            )
    except InputError as error:
        warn(f"{error} Going on without the sweeps' starts and ends.", stacklevel=1)
        return entries
    return [replace(entry, sweep=Sweep(turn=(start, end))) for entry, (start, end) in zip(entries, turns, strict=True)]


def _with_oxts(listing: Listing, folder: Path, day: Path, by_stamp: bool) -> Listing:
    imu_file, files = day / "calib_imu_to_velo.txt", list_files(folder, (".txt",))
    if not files:
        raise InputError(f"{folder} is empty; copy the drive again.")
    with decoding(existing_file(imu_file), "a calibration"):
        lidar_from_imu = kitti.parse_pose(imu_file.read_text(encoding="utf-8-sig"))
    world_from_lidar = read_oxts(files) @ np.linalg.inv(lidar_from_imu)
    stamps = _oxts_stamps(folder, files, by_stamp)
    stamp_of = {} if by_stamp else dict(zip((file.stem for file in files), stamps, strict=False))
    if by_stamp:
        poses = poses_at(
            Poses(world_from_lidar, np.array(stamps)), [entry.nanoseconds or 0 for entry in listing.entries]
        )
    else:
        named = dict(zip((file.stem for file in files), world_from_lidar, strict=True))
        poses = [named.get(entry.name) for entry in listing.entries]
    entries, course = [], None
    for entry, pose in zip(listing.entries, poses, strict=True):
        camera_from_lidar = entry.calibration().camera_from_lidar if entry.calibration else None
        if pose is not None and camera_from_lidar is not None:
            lidar_from_camera = np.linalg.inv(camera_from_lidar)
            if stamps and course is None:
                course = Course(partial(Poses, world_from_lidar @ lidar_from_camera, np.array(stamps)))
            entry = replace(
                entry,
                world_from_camera=pose @ lidar_from_camera,
                pose_nanoseconds=stamp_of.get(entry.name),
                course=course,
            )
        entries.append(entry)
    return replace(listing, entries=with_motion(entries), origins={**listing.origins, "poses": "OXTS"})


def _oxts_stamps(folder: Path, files: list[Path], needed: bool) -> list[int]:
    """A synchronised drive has the record nearest to each frame, which may be 20 ms from it."""
    try:
        return _stamps(folder, files, needed)
    except InputError as error:
        if needed:
            raise
        warn(f"{error} Going on as if each pose were its frame's.", stacklevel=1)
        return []
