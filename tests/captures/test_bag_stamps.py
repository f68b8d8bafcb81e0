"""Stamps that do not order a bag's frames."""

import numpy as np
import pytest
from recorder import MS, START, Recorder

from depthloom import InputError, open_capture


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drive(name, stamps, scans=lambda ms: ms, pictures=lambda ms: ms + 10, poses=lambda ms: ms):
    """Step n has the depth n + 1, the grey n and the place n. The functions give each topic's stamps."""
    bag = Recorder(name)
    for step, ms in enumerate(stamps):
        bag.link("odom", "optical", (step, 0, 0), ms=poses(ms))
        bag.cloud("/points", scans(ms), (0, 0, step + 1), "optical")
        if pictures(ms) is None:  # so that each step has three messages
            bag.info("/cam/camera_info", "optical")
        else:
            bag.image("/cam/image_raw", "optical", pictures(ms), np.full((6, 8), step, np.uint8), "mono8")
    bag.info("/cam/camera_info", "optical")
    return bag


def in_real_time(number):
    return 2 * START + number // 3 * 100 * MS + number % 3


def steps(capture):
    """Of the frames, once each is seen to have its own picture and pose, and a name of its own."""
    found = [(frame.depth.max() - 1, frame.image.max(), frame.world_from_camera[0, 3]) for frame in capture]
    assert len({frame.name for frame in capture}) == len(found) and np.ptp(found, axis=1).max() < 0.15
    return [int(each[0]) for each in found]


@pytest.mark.parametrize("name", ["in.bag", "mcap"])
@pytest.mark.parametrize("passes", [(2, 2), (5, 3, 15)])
def test_each_pass_of_a_clock_that_starts_again_is_paired_alone(name, passes):
    bag = drive(name, [100 * step for count in passes for step in range(count)])
    assert steps(open_capture(bag.save(in_real_time))) == list(range(sum(passes)))


def test_a_camera_info_that_changes_as_the_clock_starts_again():
    bag = Recorder("mcap")
    for fx in (10, 20):
        for ms in (0, 100, 200):
            bag.image("/cam/depth", "optical", ms, np.ones((6, 8), np.float32), "32FC1")
            bag.info("/cam/camera_info", "optical", [[fx, 0, 4], [0, fx, 3], [0, 0, 1]], ms=ms)
    assert [frame.calibration.intrinsics[0, 0] for frame in open_capture(bag.save())] == [10] * 3 + [20] * 3


def test_a_pass_without_pictures_does_not_borrow_anothers():
    bag = drive("mcap", [0, 100, 200, 300, 1, 101, 201], pictures=lambda ms: None if ms % 10 else ms)
    with pytest.warns(UserWarning, match="3 of 7 frames have no image"):
        assert steps(open_capture(bag.save(in_real_time))) == [0, 1, 2, 3]


def test_passes_whose_recording_times_start_again_too():
    bag = drive("sqlite", [0, 100, 200] * 2)
    with pytest.warns(UserWarning, match="stamps on /points repeat"):
        assert steps(open_capture(bag.save(lambda number: in_real_time(number % 9)))) == list(range(6))


@pytest.mark.parametrize("name", ["in.bag", "mcap", "sqlite"])
def test_passes_that_their_recording_times_would_mix_are_refused(name):
    stamps = [*range(0, 600, 100), *range(30, 630, 100)]
    bag = drive(name, stamps)
    with pytest.raises(InputError, match="recording times on /points start again"):
        open_capture(bag.save(lambda number: START + stamps[number // 3 % len(stamps)] * MS + number % 3))


def test_a_late_scan_keeps_its_picture():
    bag = drive("mcap", range(0, 800, 100))
    bag.messages.insert(20, bag.messages.pop(7))
    assert sorted(steps(open_capture(bag.save(in_real_time)))) == list(range(8))


@pytest.mark.parametrize("unstamped", [["scans"], ["pictures"], ["scans", "pictures"], ["scans", "pictures", "poses"]])
@pytest.mark.parametrize("stamp", [lambda ms: -START // MS, lambda ms: ms // 1000 * 1000], ids=["0", "whole seconds"])
def test_recording_times_stand_in_for_useless_stamps(unstamped, stamp):
    bag = drive("in.bag", range(500, 1500, 100), **dict.fromkeys(unstamped, stamp))
    with pytest.warns(UserWarning, match="their recording times serve"):
        assert steps(open_capture(bag.save(in_real_time))) == list(range(10))
