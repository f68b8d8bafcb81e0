"""A KITTI raw drive, synchronised or not, or a folder of them. Its calibration lies in the day's folder above it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthloom.captures import additions, beside
from depthloom.captures.cameras import joined
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.files import frame_number, from_folder
from depthloom.captures.formats import kitti_completion
from depthloom.captures.inputs import TOLERANCE, Query
from depthloom.captures.names import list_files
from depthloom.errors import InputError
from depthloom.geometry.deskewing import Sweep
from depthloom.geometry.poses import Trajectory, is_known
from depthloom.io import kitti
from depthloom.io.image import IMAGE_SUFFIXES
from depthloom.io.kitti_logs import read_oxts, read_times
from depthloom.io.reading import decoding, existing_file

PRIORITY = 50
_SCANS = "velodyne_points/data"


def recognises(path: Path, query: Query) -> bool:
    """The depth completion benchmark has raw drives among its folders."""
    return (path / _SCANS).is_dir() or (bool(_drives_under(path)) and not kitti_completion.is_here(path))


def list_capture(path: Path, query: Query) -> Capture:
    drives = [path] if (path / _SCANS).is_dir() else _drives_under(path)
    capture = joined({drive.name: _list_drive(drive, query) for drive in drives})
    return additions.with_images(capture, query.image[0], "fails") if query.image else capture


def choose_camera(root: Path, prefix: str, query: Query, is_camera_2: bool) -> tuple[Query, Path | None]:
    """The query with its camera, and that one's images. The default is 2, or else one whose images are there.

    Images or a calibration that the user gives are taken as camera 2's, which `is_camera_2` says.
    """
    folders = {number: root / f"{prefix}{number}" for number in "2031" if (root / f"{prefix}{number}").is_dir()}
    camera = query.camera_name or ("2" if is_camera_2 else next(iter(folders), None))
    return (replace(query, camera=[camera]), folders.get(camera[-1:])) if camera else (query, None)


def with_times(capture: Capture, file: Path) -> Capture:
    stamps = _times(file, (entry.path for entry in capture.entries))
    entries = [replace(entry, nanoseconds=stamp) for entry, stamp in zip(capture.entries, stamps, strict=True)]
    return replace(capture, entries=entries, paths=[*capture.paths, file])


def _times(file: Path, frames: Iterable[Path | None]) -> list[int]:
    return read_times(file, [frame_number(path) for path in frames])


def _drives_under(root: Path) -> list[Path]:
    drives = (drive for days in ("", "*/") for drive in root.glob(f"{days}*_drive_*"))
    return sorted(drive for drive in drives if (drive / _SCANS).is_dir() and drive.parent.name != "__MACOSX")


def _list_drive(drive: Path, query: Query) -> Capture:
    # Such a drive has its sensors' own rates and the cameras' raw pictures.
    is_unsynchronised = drive.resolve().name.endswith("_extract")
    query, images = choose_camera(drive, "image_0", query, is_camera_2=bool(query.image) and not query.drops_images)
    query = replace(query, rectified=not is_unsynchronised) if query.rectified is None else query
    capture = additions.using(from_folder("KITTI raw", drive / _SCANS, query), "camera")
    if (times := drive / "velodyne_points/timestamps.txt").exists() or is_unsynchronised:
        capture = _with_turns(with_times(capture, times), times.parent)
    if images and not query.image and is_unsynchronised:
        files, times = list_files(images / "data", IMAGE_SUFFIXES), images / "timestamps.txt"
        capture = replace(capture, paths=[*capture.paths, times])
        capture = additions.with_images(capture, dict(zip(files, _times(times, files), strict=True)), "fails")
    elif images and not query.image:
        capture = additions.with_images(capture, images / "data", "fails")
    capture = replace(capture, origins={"image": f"{images.name}/"} if images else {})

    days, given = (drive, drive.absolute().parent, drive.resolve().parent), query.calib
    day = next((folder for folder in days if (folder / kitti.RAW_CAMERAS).is_file()), None)
    if (day := day or (given and (given if given.is_dir() else given.parent))) is None:
        raise InputError(f"no {kitti.RAW_CAMERAS} lies beside {drive}; unpack the day's calibration, or give --calib.")
    capture = additions.with_calibration(capture, day / kitti.RAW_CAMERAS)
    with beside.going_on("without poses"):
        if (drive / "oxts/data").is_dir() and not query.poses:
            return _with_oxts(capture, drive / "oxts", day / "calib_imu_to_velo.txt", is_unsynchronised)
    return capture


def _with_turns(capture: Capture, folder: Path) -> Capture:
    """With each sweep's start and end. The LiDAR triggers the cameras as it faces forward, at the scan's stamp."""
    capture = capture.with_each(lambda entry: replace(entry, picture_nanoseconds=entry.nanoseconds))
    entries, files = capture.entries, [folder / f"timestamps_{end}.txt" for end in ("start", "end")]
    if all(map(Path.exists, files)):
        with beside.going_on("without the sweeps' starts and ends"):
            ends = [_times(file, (entry.path for entry in entries)) for file in files]
            turns = (np.transpose(ends) - [[entry.nanoseconds] for entry in entries]) / 1e9
            if not ((turns[:, 0] <= 0) & (turns[:, 1] >= 0) & (abs(turns) < 1).all(axis=1)).all():
                raise InputError(f"{files[0]} and {files[1].name} do not lie around the scans' times; copy them again.")
            entries = [replace(entry, sweep=Sweep(turn=(a, b))) for entry, (a, b) in zip(entries, turns, strict=True)]
            return replace(capture, entries=entries, paths=[*capture.paths, *files])
    return capture


def _with_oxts(capture: Capture, folder: Path, imu_file: Path, by_stamp: bool) -> Capture:
    """With poses from the GPS and IMU. A synchronised drive has the record nearest to each frame, up to 20 ms off."""
    if not (files := list_files(folder / "data", (".txt",))):
        raise InputError(f"{folder / 'data'} is empty; copy the drive again.")
    with decoding(existing_file(imu_file), "a calibration"):
        lidar_from_imu = kitti.parse_pose(imu_file.read_text(encoding="utf-8-sig"))
    world_from_lidar, times = read_oxts(files) @ np.linalg.inv(lidar_from_imu), folder / "timestamps.txt"
    stamps = _times(times, files) if by_stamp else []
    with beside.going_on("as if each pose were its frame's"):
        stamps = stamps or (_times(times, files) if times.exists() else [])
    lidar = Trajectory(stamps, world_from_lidar) if stamps else None
    rows, trajectory = {file.stem: row for row, file in enumerate(files)}, None

    def posed(entry: Entry) -> Entry:
        nonlocal trajectory
        if lidar and by_stamp:
            row, moment = int(np.searchsorted(stamps, entry.nanoseconds or 0)), None
            pose = lidar.at([entry.nanoseconds or 0], TOLERANCE)[0]
        elif entry.name in rows:
            row = rows[entry.name]
            pose, moment = world_from_lidar[row], stamps[row] if stamps else None
        else:
            return entry
        camera_from_lidar = entry.calibration().camera_from_lidar if entry.calibration else None
        if camera_from_lidar is None or not is_known(pose):
            return entry
        mount, reach = np.linalg.inv(camera_from_lidar), 10 if by_stamp else 2  # records within about 0.1 s
        trajectory = trajectory or (lidar and lidar.mounted(mount))
        entry = replace(entry, files=(*entry.files, *files[max(row - reach, 0) : row + reach + 1]))
        return replace(entry, world_from_camera=pose @ mount, pose_nanoseconds=moment, trajectory=trajectory)

    paths = [*capture.paths, folder / "data", files[0], imu_file, times]  # the first record is the world's origin
    capture = replace(capture, paths=paths, origins={**capture.origins, "poses": "OXTS"})
    return capture.with_each(posed).with_motion()
