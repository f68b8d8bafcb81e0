"""A KITTI odometry or SemanticKITTI sequence: velodyne/, image_2/, calib.txt and times.txt."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from depthloom.captures import additions, beside
from depthloom.captures.capture import Capture
from depthloom.captures.files import from_folder
from depthloom.captures.formats.kitti_raw import choose_camera, with_times
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.inputs import Query
from depthloom.errors import InputError
from depthloom.geometry.deskewing import Sweep
from depthloom.io import kitti
from depthloom.io.calibration import read_calibration

PRIORITY = 60


def recognises(path: Path, query: Query) -> bool:
    if not (path / "velodyne").is_dir() or has_own_folders(path, "depth"):
        return False
    calibration = path / "calib.txt"
    return calibration.is_file() and kitti.is_benchmark(calibration.read_bytes()[:9999].decode("utf-8-sig", "replace"))


def list_capture(path: Path, query: Query) -> Capture:
    query, images = choose_camera(path, "image_", query, is_camera_2=bool(query.image) or query.is_calibrated)
    capture = additions.using(from_folder("KITTI odometry", path / "velodyne", query), "camera")
    capture = capture.with_each(lambda entry: replace(entry, sweep=Sweep(is_compensated=True)))
    with beside.going_on("without times.txt"):
        capture = with_times(capture, path / "times.txt") if (path / "times.txt").exists() else capture
    capture = additions.with_images(capture, images) if images else capture
    capture = additions.with_calibration(capture, path / "calib.txt")
    if query.poses:
        return _with_poses(capture, query.poses, path / "calib.txt")
    # SemanticKITTI's, or else the benchmark's: dataset/poses/00.txt for dataset/sequences/00.
    found = (path / "poses.txt", path.resolve().parent.parent / "poses" / f"{path.resolve().name}.txt")
    for file in filter(Path.is_file, found):
        with beside.going_on("without it"):
            return _with_poses(capture, file, path / "calib.txt")
    return capture


def _with_poses(capture: Capture, poses: Path, calibration: Path) -> Capture:
    """They are camera 0's, whichever camera's pictures are used."""
    first, chosen = (read_calibration(calibration, name).camera_from_lidar for name in ("0", capture.query.camera_name))
    if first is None or chosen is None:
        raise InputError(f"{calibration} has no Tr line; use the one from KITTI's calibration archive.")
    capture = additions.with_poses(replace(capture, paths=[*capture.paths, calibration]), poses)
    mount = first @ np.linalg.inv(chosen)
    trajectory = (own := capture.entries[0].trajectory) and own.mounted(mount)
    capture = capture.with_each(lambda entry: replace(entry, trajectory=trajectory))
    return capture.with_each(
        lambda e: e if e.world_from_camera is None else replace(e, world_from_camera=e.world_from_camera @ mount)
    )
