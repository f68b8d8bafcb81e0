import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from depthloom.geometry.poses import from_quaternion, is_known
from depthloom.ros.messages import Link
from depthloom.ros.tf import TransformBuffer

MS = 10**6
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)


def add(tf, parent, child, pose, ms=None, logged=None):
    """`pose` is x alone, or x, y, z and a quaternion. It is static without a time, and live without a log time."""
    link = Link((ms or 0) * MS, parent, child, (pose, 0, 0, 0, 0, 0, 1) if np.isscalar(pose) else pose)
    tf.add([link], ms is None, logged)


@st.composite
def trees(draw):
    """Each frame's parent, and its motion there: where it starts, and how it turns and shifts in a second."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    return [
        (draw(st.integers(0, child - 1)), child, random.normal(size=(2, 6)) * [[1], [draw(st.booleans())]])
        for child in range(1, draw(st.integers(2, 6)))
    ]


def true_pose(motion, ms):
    start, rate = motion
    turn = Rotation.from_rotvec(start[:3]) * Rotation.from_rotvec(rate[:3] * ms / 1000)
    return (*(start[3:] + rate[3:] * ms / 1000), *turn.as_quat())


def filled(tree, times, live=False):
    tf = TransformBuffer()
    for parent, child, motion in tree:
        for ms in times if motion[1].any() else [None]:
            add(tf, str(parent), str(child), true_pose(motion, ms or 0), ms, None if live else 0)
    return tf


@seeded
@given(trees(), st.permutations(range(0, 1001, 200)), st.integers(0, 1000), st.data())
def test_any_two_frames_are_placed_by_the_links_between_them(tree, times, ms, data):
    """Whatever the order in which the poses were recorded."""
    placed = {0: np.eye(4)}
    for parent, child, motion in tree:
        pose = np.array(true_pose(motion, ms))
        placed[child] = placed[parent] @ from_quaternion(pose[3:], pose[:3])
    target, source = (data.draw(st.sampled_from(list(placed))) for _ in "ab")
    found = filled(tree, times).between(str(target), str(source), [ms * MS])
    np.testing.assert_allclose(found[0], np.linalg.solve(placed[target], placed[source]), atol=1e-9)


@seeded
@given(trees(), st.integers(0, 2500))
def test_a_live_buffer_answers_as_a_recording_does(tree, ms):
    frames, times = ["0", str(len(tree))], range(0, 2001, 250)
    live = filled(tree, times, live=True).snapshot(frames, ms * MS)
    np.testing.assert_allclose(live.between(*frames, [ms * MS]), filled(tree, times).between(*frames, [ms * MS]))


@seeded
@given(st.integers(10, 150), st.integers(1, 3000), st.floats(0.01, 0.99))
def test_a_drop_out_is_not_interpolated(period, gap, share):
    tf, times = TransformBuffer(), np.cumsum([0, *[period] * 3, gap, *[period] * 3]).tolist()
    for ms in times:
        add(tf, "odom", "base", ms, ms, 0)
    assert is_known(tf.between("odom", "base", [int((times[3] + share * gap) * MS)])[0]) == (gap <= 500)


@seeded
@given(st.lists(st.integers(3, 20), min_size=1, max_size=4))
def test_each_run_of_a_clock_that_starts_again_keeps_its_own_poses(lengths):
    tf, spans, logged = TransformBuffer(), [], 0
    for run, length in enumerate(lengths):
        spans.append((logged + 1, logged + length))
        for step in range(length):
            add(tf, "odom", "base", 100 * run + step, 100 * step, logged := logged + 1)
    found = [part.between("odom", "base", [150 * MS])[0, 0, 3] for part in tf.during(spans, None)]
    assert found == pytest.approx([100 * run + 1.5 for run in range(len(lengths))])


@pytest.fixture
def driven():
    """Live, at 10 m/s from 1 s to 9 s, with a map that lags."""
    tf = TransformBuffer(extrapolation=0.25)
    add(tf, "base_link", "camera", 0.5)
    for ms in range(1000, 9001, 20):
        add(tf, "odom", "base_link", ms / 100, ms)
    for ms in range(1000, 8001, 100):
        add(tf, "map", "odom", ms / 1000, ms)
    return tf


def x_at(tf, ms, world="odom", frame="camera"):
    return tf.snapshot([world, frame], ms * MS).between(world, frame, [ms * MS])[0, 0, 3]


@pytest.mark.parametrize("ms", [5000, 8510, 9000, 9150])
def test_a_pose_is_interpolated_or_carried_a_little_past_the_newest(driven, ms):
    assert x_at(driven, ms) == pytest.approx(ms / 100 + 0.5)


def test_there_is_no_pose_long_after_tf_stopped_or_for_what_is_forgotten(driven):
    asked = [(9300, "odom"), (2000, "odom"), (9000, "map"), (9000, "elsewhere")]
    assert np.isnan([x_at(driven, *each) for each in asked]).all()
    assert x_at(driven, 8000, "map") == pytest.approx(88.5)


def test_only_tf_tracks_a_frame(driven):
    assert driven.tracked_in("camera") == ["odom", "map"]
    still = TransformBuffer()
    add(still, "map", "base_link", 1)
    assert still.tracked_in("base_link") == []


def test_time_may_go_back(driven):
    for ms in (100, 200, 300):
        add(driven, "odom", "base_link", -ms / 100, ms)
    assert x_at(driven, 250) == pytest.approx(-2) and np.isnan(x_at(driven, 9000))


def test_a_constant_link_on_tf_holds_though_it_is_seldom_sent(driven):
    add(driven, "camera", "lidar", 2, 1000)
    assert x_at(driven, 9000, frame="lidar") == pytest.approx(92.5)


def test_frames_that_come_and_go_are_forgotten(driven):
    for number in range(1200):
        add(driven, "camera", f"thing_{number}", 0, 9000)
        if number % 500 == 0:
            add(driven, "odom", "base_link", 90, 9000)
    assert len(driven.moving) == 1000 and x_at(driven, 9000) == pytest.approx(90.5)
