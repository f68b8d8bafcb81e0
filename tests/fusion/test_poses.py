"""Telling poses that are wrong in a known way from those that are right."""

import warnings
from dataclasses import replace

import box_room as room
import numpy as np
import pytest

from depthloom import open_capture
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.fusion.poses import posed_frames

pytestmark = pytest.mark.filterwarnings("error")
OPENGL = np.diag([1, -1, -1, 1])
CAMERA_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def times(factor):
    return lambda pose: np.c_[pose[:, :3], pose[:, 3] * [factor, factor, factor, 1]]


def check(frames):
    """The names of those that are kept."""
    entries = [
        Entry(
            each.name,
            load=lambda each=each: each,
            world_from_camera=each.world_from_camera,
            nanoseconds=each.nanoseconds,
        )
        for each in frames
    ]
    return [entry.name for entry in posed_frames(Capture("plain", entries), trust_poses=False)[0].entries]


def frames(poses, stated=lambda pose: pose, share=1.0):
    rng = np.random.default_rng(0)
    for number, pose in enumerate(poses):
        depth, image = room.view(pose)
        depth *= rng.random(depth.shape) < share
        yield Frame(image, depth, name=str(number), calibration=room.CAMERA, world_from_camera=stated(pose))


@pytest.mark.parametrize(
    ("stated", "share", "words"),
    [
        (np.linalg.inv, 1, r"are camera_from_world.*invert each one\. Read so"),
        (np.linalg.inv, 0.05, r"invert each one\. Read so"),
        (times(1000), 1, "the poses move about 1000 times too far"),
        (times(100), 0.05, "the poses move about 100 times too far"),
        (times(0.2), 1, "the poses move about 5 times too little"),
        (lambda pose: pose @ OPENGL, 1, r"OpenGL's axes.*columns\. Read so"),
        (lambda pose: np.linalg.inv(pose @ OPENGL), 1, "view matrices"),
        (lambda pose: pose @ CAMERA_FROM_BODY, 1, "x forward, z up"),
        (lambda pose: np.linalg.inv(times(1000)(pose)), 1, "invert each one. They also move about 1000 times too far"),
    ],
)
def test_a_known_mistake_is_named(stated, share, words):
    with pytest.raises(InputError, match=words):
        check(frames(room.walk(4), stated, share))


@pytest.mark.parametrize(
    "poses",
    [
        room.walk(4),
        [np.eye(4)] * 3,
        [room.pose((0, 0.2 * i, 0)) for i in range(4)],
        [room.pose((0, 2.1 * i, 0), (0.1 * i, 0, 0)) for i in range(3)],
        [room.pose((0, np.pi, 0), (0.3 * i - 0.3, 0, -1.3)) for i in range(4)],
    ],
    ids=["walk", "still", "tripod", "no overlap", "along a flat wall"],
)
def test_right_poses_pass_in_silence(poses):
    check(frames(poses))


def along(places, seconds=None):
    """Frames that see one small wall, 2 m away, from each of the places along it. NaN is no pose."""
    wall, camera = np.full((6, 8), 2, np.float32), room.CAMERA.resized((6, 8))
    for number, x in enumerate(places):
        pose, stamp = None if np.isnan(x) else room.pose(place=(x, 0, 0)), seconds and int(1e9 * seconds[number])
        yield Frame(None, wall, name=str(number), calibration=camera, world_from_camera=pose, nanoseconds=stamp)


@pytest.mark.parametrize("step", [0, 0.05, 1])
@pytest.mark.parametrize("jump", [20, 1000])
@pytest.mark.parametrize("stray", [[0], [37], [99], [7, 9, 11, 12], range(30, 100), range(10), range(30, 60)])
def test_a_jump_anywhere_is_left_out_and_named(step, jump, stray):
    places = step * np.arange(100) + jump * np.isin(range(100), stray)
    with pytest.warns(UserWarning, match=rf"in {len(stray)} of 100 frames \({stray[0]}.*\), which are left out"):
        assert check(along(places)) == [str(number) for number in range(100) if number not in stray]


@pytest.mark.parametrize(
    ("places", "seconds"),
    [
        ([0] * 30 + [*range(0, 120, 6)], None),
        ([*range(10), *[np.nan] * 50, *range(60, 70)], None),
        ([0] * 10 + [300] * 10, [*range(10), *range(70, 80)]),
    ],
    ids=["standing, then fast", "a tunnel", "a pause"],
)
def test_a_long_step_with_a_reason_is_no_jump(places, seconds):
    warnings.filterwarnings("ignore", ".*have no pose")
    assert len(check(along(places, seconds))) == np.isfinite(places).sum()


def test_poses_that_fit_in_no_way_get_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="blurred or doubled"):
        check(frames(room.walk(4), lambda pose: pose @ room.pose(rng.normal(0, 0.15, 3), rng.normal(0, 0.3, 3))))


@pytest.mark.parametrize(("name", "unit"), [("hololens", "mm"), ("kitti/raw/2011_09_26", None)])
def test_real_poses_pass_and_their_inverses_do_not(real_data, name, unit):
    real = list(open_capture(real_data / name, unit=unit).every_kth(4))
    check(real)
    with pytest.raises(InputError, match="invert"):
        check(replace(frame, world_from_camera=np.linalg.inv(frame.world_from_camera)) for frame in real)
