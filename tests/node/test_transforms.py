import numpy as np
import pytest

from depthloom.node.transforms import Transforms, follow
from depthloom.ros.composing import Composer, Link
from depthloom.ros.wire import TRANSFORMS, Decoder

MS = 10**6


def add(transforms, parent, child, x, ms=None):
    content = Composer().transforms([Link((ms or 0) * MS, parent, child, (x, 0, 0, 0, 0, 0, 1))])
    transforms.add(Decoder(False, {}).decode(TRANSFORMS, content), static=ms is None)


def motion(transforms, ms, world="odom"):
    return follow(transforms.tree([world, "camera"], ms * MS), world, "camera", np.eye(4), ms * MS)


@pytest.fixture
def driven():
    """At 10 m/s, from 1 s to 9 s, with a map that lags."""
    transforms = Transforms()
    add(transforms, "base_link", "camera", 0.5)
    for ms in range(1000, 9001, 20):
        add(transforms, "odom", "base_link", ms / 100, ms)
    for ms in range(1000, 8001, 100):
        add(transforms, "map", "odom", ms / 1000, ms)
    return transforms


@pytest.mark.parametrize("ms", [5000, 8510, 9000, 9150])
def test_a_pose_is_interpolated_or_carried_a_little_past_the_newest(driven, ms):
    pose, course = motion(driven, ms)
    assert pose[0, 3] == pytest.approx(ms / 100 + 0.5)
    np.testing.assert_allclose(course.velocity(ms * MS), [0, 0, 0, 10, 0, 0], atol=1e-6)


def test_there_is_no_pose_long_after_tf_stopped_or_for_what_is_forgotten(driven):
    assert motion(driven, 9300) is motion(driven, 2000) is motion(driven, 9000, "map") is None
    assert motion(driven, 9000, "elsewhere") is None
    assert motion(driven, 8000, "map")[0][0, 3] == pytest.approx(88.5)


def test_the_fixed_frame_is_the_nearest_world_that_tf_tracks(driven):
    assert driven.fixed_frame("camera") == "odom"
    still = Transforms()
    add(still, "map", "base_link", 1)
    add(still, "base_link", "camera", 1)
    assert still.fixed_frame("camera") is None


def test_time_may_go_back(driven):
    for ms in (100, 200, 300):
        add(driven, "odom", "base_link", -ms / 100, ms)
    assert motion(driven, 250)[0][0, 3] == pytest.approx(-2)
    assert motion(driven, 9000) is None


def test_a_constant_link_on_tf_holds_though_it_is_seldom_sent(driven):
    add(driven, "camera", "lidar", 2, 1000)
    tree = driven.tree(["lidar"], 9000 * MS)
    assert follow(tree, "odom", "lidar", np.eye(4), 9000 * MS)[0][0, 3] == pytest.approx(92.5)


def test_frames_that_come_and_go_are_forgotten(driven):
    for number in range(1200):
        add(driven, "camera", f"thing_{number}", 0, 9000)
        if number % 500 == 0:
            add(driven, "odom", "base_link", 90, 9000)
    assert len(driven._samples) == 1000 and motion(driven, 9000) is not None
