"""TF, poses, and several LiDARs."""

from pathlib import Path

import numpy as np
import pytest
from recorder import START, TO_OPTICAL, lidar_rig

from depthloom import InputError, open_capture


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def depths(capture):
    return [frame.depth.max() for frame in capture]


def places(capture):
    return [None if (pose := frame.world_from_camera) is None else round(pose[0, 3], 6) for frame in capture]


def test_a_missing_transform_names_the_frames():
    bag = lidar_rig("in.bag")
    bag.messages.pop()
    with pytest.raises(InputError, match="'lidar' to 'optical'"):
        open_capture(bag.save())


def test_a_link_on_tf_that_never_changes_holds_at_any_time():
    bag = lidar_rig("in.bag")
    bag.messages.pop()
    for ms in (5000, 6000):
        bag.link("base", "optical", (0, 0, 0), TO_OPTICAL, ms)
    capture = open_capture(bag.save())
    assert depths(capture) == [5, 6, 7] and places(capture) == [None] * 3


def test_a_moving_mount_is_interpolated_and_is_no_pose():
    bag = lidar_rig("mcap")
    bag.messages.pop()
    for ms in (-100, 125):
        bag.link("base", "optical", (-(ms + 100) / 100, 0, 0), TO_OPTICAL, ms)
    with pytest.warns(UserWarning, match="1 of 3 frames have no transform"):
        capture = open_capture(bag.save())
    assert depths(capture) == pytest.approx([6, 8]) and places(capture) == [None] * 2


@pytest.mark.parametrize(("last", "origin", "shift"), [(1000, "map", 10), (-990, "odom", 0)])
def test_poses_come_from_the_map_unless_it_is_lost(last, origin, shift):
    bag = lidar_rig("in.bag")
    for ms in (-50, 250):
        bag.link("odom", "base", (ms / 100, 0, 0), ms=ms)
        bag.pose("/odom", "odom", ms, (99 + ms, 0, 0), "base")
    for ms in (-1000, last):
        bag.link("map", "odom", (10, ms / 1000, 0), ms=ms)
    capture = open_capture(bag.save())
    assert places(capture) == [shift, shift + 1, shift + 2] and f"poses: /tf, in {origin}" in capture.summary
    np.testing.assert_allclose(next(iter(capture)).world_from_camera[:3, 2], (1, 0, 0), atol=1e-9)


@pytest.mark.parametrize(("child", "first"), [("lidar", -1), (None, 3)])
def test_poses_from_a_topic_go_through_tf_from_its_child(child, first):
    bag = lidar_rig("sqlite")
    bag.link("base_link", "base", (3, 0, 0))
    bag.link("map", "base_link", (0, 0, 0))
    for ms in (-50, 120):
        bag.pose("/goal_pose", "odom", ms, (50, ms, 0))
        bag.pose("/slam", "odom", ms, (ms / 100, 0, 0), child)
    capture = open_capture(bag.save())
    assert places(capture) == [first, first + 1, None] and "poses: /slam" in capture.summary


def test_a_bag_runs_without_the_poses_that_it_cannot_use():
    bag = lidar_rig("in.bag")
    for ms in (9000, 9100):
        bag.pose("/odom", "odom", ms, (ms, 0, 0), "base")
        bag.pose("/other", "odom", ms - 9000, (ms, 0, 0), "elsewhere")
    bag.link("odom", "base", (0, 0, 0), (0, 0, 0, 0), ms=0)
    with pytest.warns(UserWarning, match="/odom.* other times"):
        assert places(open_capture(bag.save())) == [None] * 3
    Path("poses.txt").write_text("".join(f"{START // 10**9 + second} 4 0 0 0 0 0 1\n" for second in (0, 0.25)))
    assert places(open_capture("in.bag", poses="poses.txt")) == [4] * 3


@pytest.mark.parametrize("speed", [0, 10])
def test_lidars_are_merged_where_the_rig_was_at_each_stamp(speed):
    bag = lidar_rig("in.bag")
    for ms in (20, 120):
        bag.cloud("/rear", ms, [(-8, 0, 0), (0, 0, 0)], "rear")
    bag.link("base", "rear", (2, 0, 0), (0, 0, 1, 0))
    for ms in (0, 300) if speed else ():
        bag.link("odom", "base", (speed * ms / 1000, 0, 0), ms=ms)
    with pytest.warns(UserWarning, match="1 of 3 frames have no scan on /rear.* go without"):
        first, _, last = open_capture(bag.save(), depth_topic=["/points", "/rear"])
    assert (first.depth[3, 6], first.depth[3, 4]) == pytest.approx((5, 10 + speed * 0.02))
    assert (np.count_nonzero(first.depth), np.count_nonzero(last.depth)) == (2, 1)
