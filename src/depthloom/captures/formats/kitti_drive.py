"""KITTI raw drives (one or many, synchronised or not), and KITTI odometry or SemanticKITTI sequences."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.captures.capture import joined
from depthloom.captures.formats import Capture, Entry, Query, additions, frame_number, from_folder, kitti_completion
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.inputs import TOLERANCE
from depthloom.captures.names import list_files
from depthloom.errors import InputError
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.geometry.sweep import Sweep
from depthloom.io.calibration import kitti, read_calibration
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.io.logs import read_oxts, read_times

PRIORITY = 50
_SCANS = "velodyne_points/data"


def recognises(path: Path, query: Query) -> bool:
    return bool(_raw_drives(path)) or _is_odometry(path)


def list_capture(path: Path, query: Query) -> Capture:
    query = replace(query, fov=None)  # even with --fov, load the LiDAR transform; `prepare` applies --fov later
    if not (drives := _raw_drives(path)):
        return _list_odometry(path, query)
    capture = joined({drive.name: _list_raw(drive, query) for drive in drives})
    return additions.with_images(capture, query.image[0], "fails") if query.image else capture


def _raw_drives(root: Path) -> list[Path]:
    if (root / _SCANS).is_dir():
        return [root]
    found = (drive for days in ("", "*/") for drive in root.glob(f"{days}*_drive_*"))
    drives = sorted(drive for drive in found if (drive / _SCANS).is_dir() and drive.parent.name != "__MACOSX")
    return [] if drives and kitti_completion.is_here(root) else drives  # KITTI completion includes raw drives


def _is_odometry(path: Path) -> bool:
    calibration = path / "calib.txt"
    if not (path / "velodyne").is_dir() or not calibration.is_file() or has_own_folders(path, "depth"):
        return False
    return kitti.is_benchmark(calibration.read_bytes()[:9999].decode("utf-8-sig", "replace"))


def _choose_camera(root: Path, prefix: str, query: Query, is_camera_2: bool) -> tuple[Query, Path | None]:
    """Returns the query with a camera set (--camera, 2 if `is_camera_2`, or one with images) and its image folder."""
    folders = {number: root / f"{prefix}{number}" for number in "2031" if (root / f"{prefix}{number}").is_dir()}
    camera = query.camera_name or ("2" if is_camera_2 else next(iter(folders), None))
    return (replace(query, camera=[camera]), folders.get(camera[-1:])) if camera else (query, None)


def _with_times(capture: Capture, file: Path) -> Capture:
    stamps = _times(file, (entry.path for entry in capture.entries))
    entries = [replace(entry, nanoseconds=stamp) for entry, stamp in zip(capture.entries, stamps, strict=True)]
    return replace(capture, entries=entries).reading(file)


def _times(file: Path, frames: Iterable[Path | None]) -> list[int]:
    return read_times(file, [frame_number(path) for path in frames])


def _list_odometry(path: Path, query: Query) -> Capture:
    # With --image, --calib or --fov, default to camera 2 even if the sequence has only other cameras' images.
    query, images = _choose_camera(path, "image_", query, is_camera_2=bool(query.image) or query.is_calibrated)
    capture = from_folder("KITTI odometry", path / "velodyne", query).using("camera").reading(path / "calib.txt")
    capture = capture.with_each(partial(replace, sweep=Sweep(is_compensated=True)))
    with additions.going_on("without times.txt"):
        capture = _with_times(capture, path / "times.txt") if (path / "times.txt").exists() else capture
    capture = additions.with_images(capture, images) if images else capture
    capture = additions.with_calibration(capture, path / "calib.txt")
    # Look for SemanticKITTI's poses.txt, then for the benchmark's dataset/poses/00.txt for dataset/sequences/00.
    found = (path / "poses.txt", path.resolve().parent.parent / "poses" / f"{path.resolve().name}.txt")
    if query.poses:
        return _with_camera_0s_poses(capture, query.poses, path / "calib.txt")
    for file in filter(Path.is_file, found):
        with additions.going_on("without it"):
            return _with_camera_0s_poses(capture, file, path / "calib.txt")
    return capture


def _with_camera_0s_poses(capture: Capture, poses: Path, calibration: Path) -> Capture:
    if (camera_0_from_lidar := read_calibration(calibration, "0").camera_from_lidar) is None:
        raise InputError(f"{calibration} has no Tr line; use the one from KITTI's calibration archive.")
    return additions.with_mounted_poses(additions.with_poses(capture, poses), lambda _: camera_0_from_lidar)


def _list_raw(drive: Path, query: Query) -> Capture:
    # An unsynchronised drive keeps each sensor's own rate, and its images are not rectified.
    is_unsynchronised = drive.resolve().name.endswith("_extract")
    query, images = _choose_camera(drive, "image_0", query, is_camera_2=bool(query.image) and not query.drops_images)
    query = replace(query, rectified=not is_unsynchronised) if query.rectified is None else query
    capture = from_folder("KITTI raw", drive / _SCANS, query).using("camera")
    if (times := drive / "velodyne_points/timestamps.txt").exists() or is_unsynchronised:
        capture = _with_sweep_times(_with_times(capture, times), times.parent)
    if images and not query.image and is_unsynchronised:
        files, times = list_files(images / "data", IMAGE_SUFFIXES), images / "timestamps.txt"
        stamped = dict(zip(files, _times(times, files), strict=True))
        capture = additions.with_images(capture.reading(times), stamped or images / "data", "fails")
    elif images and not query.image:
        capture = additions.with_images(capture, images / "data", "fails")
    capture = replace(capture, origins={"image": f"{images.name}/"} if images else {})

    # The calibration lies in the day's folder, above the drive's.
    days, given = (drive, drive.absolute().parent, drive.resolve().parent), query.calib
    day = next((folder for folder in days if (folder / kitti.RAW_CAMERAS).is_file()), None)
    if (day := day or (given and (given if given.is_dir() else given.parent))) is None:
        raise InputError(f"no {kitti.RAW_CAMERAS} lies beside {drive}; unpack the day's calibration, or give --calib.")
    capture = additions.with_calibration(capture, day / kitti.RAW_CAMERAS)
    with additions.going_on("without poses"):
        if (drive / "oxts/data").is_dir() and not query.poses:
            return _with_oxts(capture, drive / "oxts", day / "calib_imu_to_velo.txt", is_unsynchronised)
    return capture


def _with_sweep_times(capture: Capture, folder: Path) -> Capture:
    """Adds each sweep's start and end times. Images get the scan's stamp, as the LiDAR triggers the cameras then."""
    capture = capture.with_each(lambda entry: replace(entry, picture_nanoseconds=entry.nanoseconds))
    entries, files = capture.entries, [folder / f"timestamps_{end}.txt" for end in ("start", "end")]
    if all(map(Path.exists, files)):
        with additions.going_on("without the sweeps' starts and ends"):
            ends = [_times(file, (entry.path for entry in entries)) for file in files]
            turns = (np.transpose(ends) - [[entry.nanoseconds] for entry in entries]) / 1e9
            if not ((turns[:, 0] <= 0) & (turns[:, 1] >= 0) & (abs(turns) < 1).all(axis=1)).all():
                raise InputError(f"{files[0]} and {files[1].name} do not lie around the scans' times; copy them again.")
            entries = [replace(entry, sweep=Sweep(turn=(a, b))) for entry, (a, b) in zip(entries, turns, strict=True)]
            return replace(capture, entries=entries).reading(*files)
    return capture


def _with_oxts(capture: Capture, folder: Path, imu_file: Path, by_stamp: bool) -> Capture:
    """Adds GPS/IMU poses. In a synchronised drive, each frame has one record, up to 20 ms from the frame's stamp."""
    if not (files := list_files(folder / "data", (".txt",))):
        raise InputError(f"{folder / 'data'} is empty; copy the drive again.")
    world_from_lidar, times = read_oxts(files) @ np.linalg.inv(kitti.read_pose(imu_file)), folder / "timestamps.txt"
    stamps = _times(times, files) if by_stamp else []
    with additions.going_on("as if each pose were its frame's"):
        stamps = stamps or (_times(times, files) if times.exists() else [])
    lidar = Trajectory(stamps, world_from_lidar) if stamps else None
    rows = {file.stem: row for row, file in enumerate(files)}

    def posed(entry: Entry) -> Entry:
        if lidar and by_stamp:
            row, reach = int(np.searchsorted(stamps, entry.nanoseconds or 0)), 10  # reach: 0.1 s of records
            pose, moment = lidar.at([entry.nanoseconds or 0], TOLERANCE)[0], None
        elif entry.name in rows:
            row, reach = rows[entry.name], 2
            pose, moment = world_from_lidar[row], stamps[row] if stamps else None
        else:
            return entry
        entry = replace(entry, files=(*entry.files, *files[max(row - reach, 0) : row + reach + 1]), trajectory=lidar)
        return replace(entry, world_from_camera=pose if is_known(pose) else None, pose_nanoseconds=moment)

    capture = capture.reading(folder / "data", files[0], imu_file, times, poses="OXTS")  # files[0] sets the origin
    return additions.with_mounted_poses(capture.with_each(posed), lambda _: np.eye(4)).with_motion()
