"""What a bag tells of its sweeps, and of the rig's course during them."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from depthloom.captures.course import Course
from depthloom.captures.formats.bag.recording import Recording
from depthloom.captures.formats.bag.topics import Topic
from depthloom.captures.formats.bag.views import View
from depthloom.captures.formats.bag.world import World, is_world
from depthloom.captures.sweep import Sweep, with_period
from depthloom.captures.transform_tree import inverted, is_known
from depthloom.io.poses import Poses

_COMPENSATED = re.compile(
    r"(?i)(?<!un)(?<!not_)(de_?skew|undistort|compensat|motion_?correct|cloud_registered|rectified)"
)


def is_compensated(topic: str, frame: str) -> bool:
    """Such clouds often keep their points' times, so only a name tells."""
    return is_world(frame) or frame == "camera_init" or _COMPENSATED.search(topic) is not None


def sweep_of(recording: Recording, topic: Topic) -> Sweep:
    sweep = with_period(Sweep(is_compensated(topic.name, topic.frame)), recording.stamps[topic.name])
    # A sweep is recorded once it is over, so a stamp under a turn before that is not its start's.
    return replace(sweep, is_stamped_last=0 < recording.lag(topic.name) < 0.9 * (sweep.period or 0))


def courses_of(view: View, world: World | None, tolerance: float) -> tuple[Course | None, Course | None]:
    """The camera's, and the sensor's if the two move apart."""
    if world is None:
        return None, None
    frame, mount, sensor = view.camera.frame, view.camera.camera_from_frame, None
    if view.camera_from_sensor is not None and world.tree.joins(world.anchor, view.sensor_frame):
        mounts = view.camera_from_sensor[is_known(view.camera_from_sensor)]
        if np.ptp(mounts, axis=0).max() < 1e-9:
            frame, mount = view.sensor_frame, mounts[0]
        else:
            sensor = Course(partial(_poses, world, view.sensor_frame, np.eye(4), [frame, view.sensor_frame], tolerance))
    world = world if sensor else world.without_jumps(frame)
    return Course(
        partial(_poses, world, frame, mount, [frame, view.sensor_frame][: 1 + bool(sensor)], tolerance)
    ), sensor


def _poses(world: World, frame: str, mount: np.ndarray, pacing: list[str], tolerance: float) -> Poses:
    """Of what is mounted on the frame, at the stamps of the quickest track among the `pacing` frames'."""
    stamps = max(map(world.stamps, pacing), key=len)
    return Poses(world.place(frame, stamps, tolerance) @ inverted(mount), np.array(stamps, np.int64))
