"""Find the poses of a capture that has none, in one pass over its frames before they are fused."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from warnings import warn

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError, require
from depthloom.fusion.frames import mesh_camera, readable, spans
from depthloom.fusion.lidar_odometry import LidarTracker
from depthloom.fusion.rgbd_odometry import CameraTracker, PinholeFrame, Tracked
from depthloom.geometry.maps import is_dense, size_of
from depthloom.pipeline.predict import Predict, predictions
from depthloom.pipeline.report import Report
from depthloom.result import Result

_SETTLED = 3  # a rival segment of fewer frames starts again at a frame that it cannot take


@dataclass
class _Segment:
    """Frames that were tracked against one another. Each is known by its number in time."""

    camera: CameraTracker = field(default_factory=CameraTracker)
    lidar: LidarTracker = field(default_factory=LidarTracker)
    found: dict[int, Tracked] = field(default_factory=dict)

    def takes(self, number: int, seen: PinholeFrame | np.ndarray) -> bool:
        gap = number - next(reversed(self.found), number - 1)
        if tracked := self.camera.track(seen, gap) if isinstance(seen, PinholeFrame) else self.lidar.track(seen, gap):
            self.found[number] = tracked
        return tracked is not None


def track(capture: Capture, load_predictor: Callable[[], Predict], report: Report) -> dict[str, np.ndarray]:
    """world_from_camera by frame name, where the world is the first camera's frame. Lost frames go into `report`."""
    _check_trackable(capture, load_predictor)

    def depth_to_track(frame: Frame) -> Result:
        if frame.scan is not None or is_dense(frame.measured):
            return Result(frame.measured)
        completed = load_predictor()(frame)
        return Result(completed.depth * completed.valid)

    # A LiDAR's cameras share each scan, which is tracked once.
    numbers = {moment: number for number, moment in enumerate(dict.fromkeys(map(_moment, capture.entries)))}
    kept, rival, last, mounts = _Segment(), _Segment(), -1, {}
    with closing(predictions(capture, capture.entries, lambda: depth_to_track, report, check=mesh_camera)) as frames:
        for frame, result in frames:
            number, camera = numbers[_moment(frame)], mesh_camera(frame).resized(size_of(result.depth))
            mounts[frame.name] = number, np.eye(4) if frame.scan is None else np.linalg.inv(camera.camera_from_points)
            if number == last:
                continue
            last = number
            seen = PinholeFrame(result.depth, frame.image, camera) if frame.scan is None else frame.scan.points
            # Lost frames start a rival segment, and the longer one is kept, so that a bad start does not lose all.
            if kept.takes(number, seen):
                rival = _Segment()
            elif not rival.takes(number, seen) and len(rival.found) < _SETTLED:
                (rival := _Segment()).takes(number, seen)
            if len(rival.found) > len(kept.found):
                kept, rival = rival, _Segment()
    poses = {name: kept.found[number].pose @ mount for name, (number, mount) in mounts.items() if number in kept.found}
    if not poses:
        raise InputError("no frame has enough depth to be tracked, so no mesh is written; give --poses.")
    if lost := [name for name in mounts if name not in poses]:
        report.failed += lost
        warn(f"tracking was lost in {spans(capture, lost)}, which are left out.", stacklevel=1)
    if slid := [name for name in poses if kept.found[mounts[name][0]].may_have_slid]:
        warn(
            f"the view is too bare to show the camera's motion in {spans(capture, slid)}, so the mesh may be out of "
            "place from there on. Keep corners or texture in view, or give --poses.",
            stacklevel=1,
        )
    first = np.linalg.inv(next(iter(poses.values())))
    return {name: first @ pose for name, pose in poses.items()}


def _check_trackable(capture: Capture, load_predictor: Callable[[], Predict]) -> None:
    """Raise once for what would otherwise fail every frame."""
    first, *others = ({*map(_moment, entries)} for entries in capture.sequences())
    if capture.is_reconstruction or any(capture.holds_maps or first.isdisjoint(each) for each in others):
        raise InputError(f"{capture.root} is not one sensor's recording, so it cannot be tracked; give --poses.")
    for frame in readable(capture, capture.entries[:1]):
        mesh_camera(frame)
        if frame.scan is not None:
            require("kiss_icp", "motion")
        elif not is_dense(frame.measured):
            load_predictor()


def with_tracked_poses(recorded: Capture, poses: Mapping[str, np.ndarray]) -> Capture:
    """The capture with these poses in place of its own. They also give the motion that deskews its scans."""
    posed = recorded.with_each(lambda e: replace(e, world_from_camera=poses.get(e.name), trajectory=None))
    moving = {e.name: e for entries in posed.sequences() for e in replace(posed, entries=entries).with_motion().entries}

    def loading_its_pose(entry: Entry) -> Entry:
        parts = {name: getattr(entry, name) for name in ("world_from_camera", "trajectory", "pose_nanoseconds")}
        return replace(entry, load=lambda: replace(entry.load(), **parts))

    return posed.with_each(lambda entry: loading_its_pose(moving[entry.name]))


def _moment(frame: Entry | Frame) -> tuple[int | None, str]:
    return frame.nanoseconds, frame.name.rpartition("/")[2]
