"""Find the poses of a capture that has none, in one pass over its frames before they are fused."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError, require
from depthloom.fusion.frames import mesh_camera
from depthloom.fusion.lidar_odometry import LidarTracker
from depthloom.fusion.rgbd_odometry import CameraTracker, Tracked, View
from depthloom.geometry.maps import is_dense, size_of
from depthloom.pipeline.predict import Predict, predictions
from depthloom.pipeline.report import Report
from depthloom.result import Result


def track(capture: Capture, load_predictor: Callable[[], Predict], report: Report) -> dict[str, np.ndarray]:
    """world_from_camera by frame name, where the world is the first camera's frame. Lost frames go into `report`."""
    if len(capture) > 1 and (not capture.is_sequence or (capture.holds_maps and len(capture.sequences()) > 1)):
        raise InputError(f"{capture.root} is not one camera's recording, so it cannot be tracked; give --poses.")
    if not capture.holds_maps:
        require("kiss_icp", "motion")

    def depth_to_track(frame: Frame) -> Result:
        if frame.scan is not None or is_dense(frame.measured):
            return Result(frame.measured)
        completed = load_predictor()(frame)
        return Result(completed.depth * completed.valid)

    # A LiDAR's cameras share each scan, which is tracked once.
    moments = dict.fromkeys(_moment(entry) for entry in capture.entries)
    numbers = {moment: number for number, moment in enumerate(moments)}
    camera, lidar, last = CameraTracker(), LidarTracker(), -1
    found: dict[int, Tracked | None] = {}
    poses, lost, slid = {}, [], []
    with closing(predictions(capture, capture.entries, lambda: depth_to_track, report, check=mesh_camera)) as frames:
        for frame, result in frames:
            number, calibration = numbers[_moment(frame)], mesh_camera(frame)
            if frame.scan is None:
                view = View(result.depth, frame.image, calibration.resized(size_of(result.depth)))
                found[number] = camera.track(view, number - last)
            elif number not in found:
                found[number] = lidar.track(frame.scan.points, number - last)
            if (tracked := found[number]) is None:
                lost.append(frame.name)
                continue
            mount = np.eye(4) if frame.scan is None else np.linalg.inv(calibration.camera_from_points)
            poses[frame.name], last = tracked.pose @ mount, number
            slid += [frame.name] * tracked.may_have_slid
    if not poses:
        raise InputError("no frame has enough depth to be tracked, so no mesh is written; give --poses.")
    if lost:
        report.failed += lost
        warn(f"tracking was lost in {spans(capture, lost)}, which are left out.", stacklevel=1)
    if slid:
        warn(
            f"the view is too bare to show the camera's motion in {spans(capture, slid)}, so the mesh may be out of "
            "place from there on. Keep corners or texture in view, or give --poses.",
            stacklevel=1,
        )
    first = np.linalg.inv(next(iter(poses.values())))
    return {name: first @ pose for name, pose in poses.items()}


def with_poses(recorded: Capture, poses: Mapping[str, np.ndarray]) -> Capture:
    """The capture with these poses in place of its own. They also give the motion that deskews its scans."""
    posed = recorded.with_each(lambda e: replace(e, world_from_camera=poses.get(e.name), trajectory=None))
    moving = {e.name: e for entries in posed.sequences() for e in replace(posed, entries=entries).with_motion().entries}

    def loading_its_pose(entry: Entry) -> Entry:
        parts = {name: getattr(entry, name) for name in ("world_from_camera", "trajectory", "pose_nanoseconds")}
        return replace(entry, load=lambda: replace(entry.load(), **parts))

    return posed.with_each(lambda entry: loading_its_pose(moving[entry.name]))


def spans(capture: Capture, names: Collection[str]) -> str:
    """Count the frames in `names`, and list them with each run of neighbours as "first to last"."""
    ordered, names = [entry.name for entries in capture.sequences() for entry in entries], {*names}
    runs = [list(run) for is_named, run in groupby(ordered, names.__contains__) if is_named]
    listed = ", ".join(run[0] + f" to {run[-1]}" * (len(run) > 1) for run in runs[:20]) + ", ..." * (len(runs) > 20)
    return f"{len(names)} of {len(capture)} frames ({listed})"


def _moment(frame: Entry | Frame) -> tuple[int | None, str]:
    return frame.nanoseconds, frame.name.rpartition("/")[2]
