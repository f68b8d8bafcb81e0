"""Sweeps from a moving rig must lie on the hall's walls, as seen from where the camera was at its picture."""

import json
from pathlib import Path

import numpy as np
import pytest
from moving import CAMERA, CAMERA_FROM_LIDAR, HALF, LIDAR, base_at, camera_at, off_the_walls, pose, sweep
from PIL import Image
from recorder import MS, START, TO_OPTICAL, K, Recorder
from scipy.spatial.transform import Rotation

from depthloom import InputError, open_capture
from depthloom.geometry.poses import Trajectory, velocity_between
from depthloom.geometry.scan import Scan

STARTS, LATE = (0, 100, 200), 30  # ms: of the sweeps, and from a sweep's stamp to its picture
CODES = {"<u4": 6, "<f4": 7, "<f8": 8}
# The field, its type, the ms from the sweep's start to its stamp, and the values from that start and the seconds since.
DRIVERS = {
    "velodyne": ("time", "<f4", 100, lambda start, times: times - 0.1),
    "ouster": ("t", "<u4", 0, lambda start, times: times * 1e9),
    "hesai": ("timestamp", "<f8", 0, lambda start, times: start / 1e9 + times),
    "robosense": ("timestamp", "<f8", 100, lambda start, times: start / 1e9 + times),
    "livox": ("timestamp", "<f8", 0, lambda start, times: start + times * 1e9),
    "own clock": ("timestamp", "<f8", 0, lambda start, times: 5000 + times),
    "shares": ("t", "<f4", 0, lambda start, times: times / 0.1),
    "none": ("ring", "<f4", 0, lambda start, times: 0),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def records_of(points, times, driver, start):
    name, kind, _, values = DRIVERS[driver]
    records = np.zeros(len(points), [*((axis, "<f4") for axis in ("x", "y", "z", "intensity")), (name, kind)])
    records["x"], records["y"], records["z"] = points.T
    records["intensity"], records[name] = np.arange(len(points)), values(START + start * MS, times)
    return records


def add_sweep(bag, topic, frame, driver, start, points, times):
    records = records_of(points, times, driver, start)
    fields = [
        bag.make("sensor_msgs/PointField", name, offset, CODES[kind.str], 1)
        for name, (kind, offset) in records.dtype.fields.items()
    ]
    layout = 1, len(records), fields, False, records.itemsize, records.nbytes
    header = bag.header(frame, start + DRIVERS[driver][2])
    bag.add(topic, "sensor_msgs/PointCloud2", header, *layout, records.view(np.uint8), True)


def rig(driver=None, odometry=range(-20, 400, 10)):
    bag, stamped = Recorder("in.bag"), DRIVERS[driver or "none"][2]
    for start in STARTS:
        if driver:
            add_sweep(bag, "/points", "lidar", driver, start, *sweep(start / 1000))
        bag.image("/cam/image_raw", "optical", start + stamped + LATE, np.zeros((6, 8), np.uint8), "mono8")
    bag.info("/cam/camera_info", "optical")
    bag.link("base", "lidar", LIDAR)
    bag.link("base", "optical", CAMERA, TO_OPTICAL)
    for ms in odometry:
        bag.link("odom", "base", *base_at(ms / 1000), ms)
    return bag


def error(frame, ms):
    """Metres from the walls, with the true pose at that moment."""
    return off_the_walls(frame.scan.points, camera_at(ms / 1000) @ frame.calibration.camera_from_lidar)


@pytest.mark.parametrize("driver", ["velodyne", "ouster", "hesai", "robosense", "livox"])
def test_each_drivers_times_bring_the_sweep_and_the_pose_to_the_picture(driver):
    capture = open_capture(rig(driver).save())
    assert "sweeps: deskewed by the points' times" in capture.summary
    for start, frame in zip(STARTS, capture, strict=True):
        ms = start + DRIVERS[driver][2] + LATE
        assert error(frame, ms) < 0.003
        np.testing.assert_allclose(frame.world_from_camera, camera_at(ms / 1000), atol=1e-3)
        expected = velocity_between(camera_at(ms / 1000 - 1e-3), camera_at(ms / 1000 + 1e-3), 2e-3)
        np.testing.assert_allclose(frame.velocity, expected, atol=0.06)
        np.testing.assert_array_equal(frame.scan.intensity, np.arange(1440))


def test_no_deskew_leaves_the_points_as_stored():
    capture = open_capture(rig("ouster").save(), deskew=False)
    frame = next(iter(capture))
    np.testing.assert_array_equal(frame.scan.points, sweep(0)[0].astype(np.float32))
    assert error(frame, LATE) > 0.5 and frame.velocity is None and "not deskewed" in capture.summary


@pytest.mark.parametrize(
    ("driver", "reason"),
    [("none", "have no times"), ("own clock", "not on the stamps' clock"), ("shares", "from 0 to 1")],
)
def test_times_that_need_a_guess_are_used_only_when_asked_for(driver, reason):
    path = rig(driver).save()
    assert reason in open_capture(path).summary and error(list(open_capture(path))[1], 100 + LATE) > 0.5
    capture = open_capture(path, deskew=True)
    assert "the stamp as the sweep's start" in capture.summary and error(list(capture)[1], 100 + LATE) < 0.01


def test_a_stamp_just_before_the_recording_is_the_sweeps_end():
    bag = rig()
    for start in STARTS:
        bag.image("/cam/image_raw", "optical", start + 100 + LATE, np.zeros((6, 8), np.uint8), "mono8")
    for start in STARTS:
        bag.cloud("/points", start + 100, sweep(start / 1000)[0])
    first = len(bag.messages) - 3
    path = bag.save(lambda number: START + (max(number - first, -1) * 100 + 105) * MS)
    assert error(next(iter(open_capture(path, deskew=True))), 100 + LATE) < 0.01


def test_what_is_missing_is_named():
    with pytest.raises(InputError, match="no poses to tell the motion"):
        open_capture(rig("ouster", odometry=()).save(), deskew=True)
    np.save("map.npy", np.ones((20, 20), np.float32))
    with pytest.raises(InputError, match="--deskew does not apply"):
        open_capture("map.npy", deskew=True)


def test_a_sweep_beyond_the_poses_is_left_with_a_warning_or_refused():
    path = rig("ouster", odometry=range(-300, 21, 40)).save()
    with pytest.warns(UserWarning, match="some sweeps are not deskewed"):
        first, _, last = open_capture(path)
    assert error(first, LATE) < 0.2 and last.scan.origins is None
    with pytest.raises(InputError, match="apart cover the sweep"):
        list(open_capture(path, deskew=True))


def test_a_jump_of_the_map_does_not_bend_a_sweep():
    bag = rig("ouster")
    for ms in range(-20, 360, 10):
        bag.link("map", "odom", (0.25 * (ms > 150), 0, 0), ms=ms)
    assert error(list(open_capture(bag.save()))[1], 100 + LATE) < 0.003


@pytest.mark.parametrize(("topic", "frame_id"), [("/points", "odom"), ("/points_deskewed", "lidar")])
def test_a_compensated_cloud_is_only_moved_to_the_picture(topic, frame_id):
    bag = rig()
    for start in STARTS:
        points, times = sweep(start / 1000)
        shift, turn = base_at(start / 1000 + times)
        points = Rotation.from_quat(turn).apply(points + LIDAR) + shift
        own = np.eye(4) if frame_id == "odom" else pose(*base_at(start / 1000)) @ pose(LIDAR)
        add_sweep(bag, topic, frame_id, "ouster", start, (points - own[:3, 3]) @ own[:3, :3], times)
    capture = open_capture(bag.save(), deskew=True)
    frame = list(capture)[1]
    assert "compensated already" in capture.summary and error(frame, 100 + LATE) < 0.003
    assert frame_id != "odom" or off_the_walls(frame.scan.points, np.eye(4)) < 1e-4


@pytest.mark.parametrize(("driver", "point"), [("ouster", 0), ("ouster", -1), ("hesai", -1)])
def test_a_compensated_cloud_that_does_not_say_so_is_not_deskewed_twice(driver, point):
    bag = rig()
    for start in STARTS:
        points, times = sweep(start / 1000)
        shift, turn = base_at(start / 1000 + times)
        own = pose(*base_at(start / 1000 + times[point])) @ pose(LIDAR)
        points = (Rotation.from_quat(turn).apply(points + LIDAR) + shift - own[:3, 3]) @ own[:3, :3]
        add_sweep(bag, "/points", "lidar", driver, start, points, times)
    with pytest.warns(UserWarning, match="deskewed already"):
        frame = list(open_capture(bag.save()))[1]
    assert error(frame, 100 + DRIVERS[driver][2] + LATE) < 0.003


@pytest.mark.parametrize(("driver", "stray"), [("ouster", 3.6), ("ouster", 0.9), ("hesai", 3.6), ("livox", -3.6)])
def test_a_few_stray_times_are_left_out_and_the_rest_is_deskewed(driver, stray):
    bag = rig()
    for start in STARTS:
        points, times = sweep(start / 1000)
        times[[5, 6, 700, 1439]] = stray if start else times[[5, 6, 700, 1439]]
        add_sweep(bag, "/points", "lidar", driver, start, points, times)
    frame = list(open_capture(bag.save()))[1]
    assert len(frame.scan) == 1436 and error(frame, 100 + DRIVERS[driver][2] + LATE) < 0.003


def test_a_sweep_whose_times_are_mostly_wrong_says_that_it_is_not_deskewed():
    bag = rig()
    for start in STARTS:
        points, times = sweep(start / 1000)
        add_sweep(bag, "/points", "lidar", "ouster", start, points, times * (40 if start else 1))
    with pytest.warns(UserWarning, match="some sweeps are not deskewed: the points' times span over 2 s"):
        list(open_capture(bag.save()))


def test_many_times_that_are_no_numbers_cost_no_points():
    points, times = sweep(0)
    times[::5] = np.nan
    assert len(Scan(points, times=times).without_stray_times()) == len(points)


def rosette(start, count=4000):
    """A Livox's pattern, which crosses its view many times a sweep: the points in the hall, and their times."""
    times = np.arange(count) / count * 0.1
    spot = 0.3 * (np.exp(2j * np.pi * 121.6 * times) + np.exp(-2j * np.pi * 77.7 * times))
    shift, turn = base_at(start + times)
    origins = shift + Rotation.from_quat(turn).apply(LIDAR)
    ways = Rotation.from_quat(turn).apply(np.column_stack([np.ones(count), spot.real, spot.imag]))
    reach = ((np.sign(ways) * HALF - origins) / ways).min(axis=1, keepdims=True)
    return origins + ways * (reach + np.random.default_rng(0).normal(0, 0.01, reach.shape)), times


@pytest.mark.parametrize("is_compensated", [False, True])
def test_a_livox_sweep_is_deskewed_only_if_its_passes_then_agree_better(is_compensated, recwarn):
    bag = rig()
    for start in STARTS:
        points, times = rosette(start / 1000)
        shift, turn = base_at(start / 1000 + times * (not is_compensated))
        points = Rotation.from_quat(turn).inv().apply(points - shift) - LIDAR
        add_sweep(bag, "/points", "lidar", "livox", start, points, times)
    for start, frame in zip(STARTS, open_capture(bag.save()), strict=True):
        assert error(frame, start + LATE) < 0.06
    assert any("deskewed already" in str(each.message) for each in recwarn) == is_compensated


def test_merged_lidars_are_each_deskewed_from_their_own_place():
    bag, rear = rig("ouster"), (-2, 0.5, 1)
    bag.link("base", "rear", rear)
    for start in (40, 140, 240):
        add_sweep(bag, "/rear", "rear", "hesai", start, *sweep(start / 1000, mount=rear))
    frame = list(open_capture(bag.save(), depth_topic=["/points", "/rear"]))[1]
    assert len(frame.scan) == 2880 and error(frame, 100 + LATE) < 0.003
    lidar_from_world = np.linalg.inv(camera_at(0.13) @ CAMERA_FROM_LIDAR)
    for index in (1440, -1):
        place = lidar_from_world @ pose(*base_at(0.13 + frame.scan.times[index])) @ (*rear, 1)
        np.testing.assert_allclose(frame.scan.origins[index], place[:3], atol=0.003)


def folder(named, late, driver="ouster", **rig_keys):
    for name in ("scans", "images"):
        Path(name).mkdir()
    for start in STARTS:
        np.save(f"scans/{named(start)}.npy", records_of(*sweep(start / 1000), driver, start))
        Image.new("RGB", (8, 6)).save(f"images/{named(start + late)}.png")
    rig_keys |= {"intrinsics": K.tolist(), "camera_from_lidar": CAMERA_FROM_LIDAR.tolist()}
    Path("rig.json").write_text(json.dumps(rig_keys))
    rows = [
        [
            f"{START // 10**9 + ms / 1000:.3f}",
            *(at := camera_at(ms / 1000))[:3, 3],
            *Rotation.from_matrix(at[:3, :3]).as_quat(),
        ]
        for ms in range(0, 320, 10)
    ]
    Path("poses.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    return {"image": "images", "calib": "rig.json", "poses": "poses.txt"}


def stamp_name(ms):
    return START + ms * MS


@pytest.mark.parametrize(("driver", "late", "offset"), [("ouster", LATE, 0), ("hesai", 0, 0.03), ("livox", 40, -0.01)])
def test_files_are_deskewed_by_given_poses_and_the_rigs_time_offset(driver, late, offset):
    frame = list(open_capture("scans", **folder(stamp_name, late, driver, time_offset=offset)))[1]
    assert error(frame, 100 + LATE) < 0.003
    np.testing.assert_allclose(frame.world_from_camera, camera_at(0.13), atol=1e-3)


def test_a_time_offset_moves_a_scan_without_times_and_warns_where_it_cannot():
    options = folder(stamp_name, 0, "none", time_offset=0.03)
    frame = list(open_capture("scans", **options))[1]
    seen, stored = camera_at(0.13) @ CAMERA_FROM_LIDAR, camera_at(0.1) @ CAMERA_FROM_LIDAR
    np.testing.assert_allclose(
        frame.scan.points @ seen[:3, :3].T + seen[:3, 3], sweep(0.1)[0] @ stored[:3, :3].T + stored[:3, 3], atol=1e-3
    )
    with pytest.warns(UserWarning, match="time_offset is not applied"):
        list(open_capture("scans", **options | {"poses": None}))


def test_frames_without_stamps_have_no_motion():
    options = folder(lambda ms: ms // 100, 0)
    Path("poses.txt").write_text("".join(" ".join(map(str, camera_at(ms / 1000)[:3].ravel())) + "\n" for ms in STARTS))
    assert "not deskewed (the frames have no stamps)" in open_capture("scans", **options).summary
    with pytest.raises(InputError, match="Name the scans by their times"):
        open_capture("scans", **options, deskew=True)


def test_a_trajectory_is_not_drawn_through_a_leap_or_a_gap():
    times = np.array([0, 0.1, 0.2, 0.3, 0.4, 2, 2.1])
    poses = np.array([pose((2 * time + 50 * (time > 0.25), 0, 0)) for time in times])
    trajectory = Trajectory((times * 1e9).astype(np.int64), poses)
    for stamp in (0.2, 0.3, 2):
        np.testing.assert_allclose(trajectory.velocity(int(stamp * 1e9)), [0, 0, 0, 2, 0, 0], atol=1e-6)
    assert trajectory.velocity(10**9) is None


def test_given_poses_are_the_first_cameras_and_the_rig_places_the_other():
    options = folder(stamp_name, LATE)
    back = pose((0.3, 0, -2), (0, 1, 0, 0)) @ CAMERA_FROM_LIDAR
    mounts = {"front": CAMERA_FROM_LIDAR, "back": back}
    cameras = {name: {"intrinsics": K.tolist(), "camera_from_lidar": each.tolist()} for name, each in mounts.items()}
    Path("rig.json").write_text(json.dumps(cameras))
    frame = list(open_capture("scans", **options | {"image": ["images"] * 2}, camera=list(mounts)))[3]
    assert frame.name.startswith("back/")
    np.testing.assert_allclose(frame.world_from_camera @ back, camera_at(0.13) @ CAMERA_FROM_LIDAR, atol=1e-3)
    assert off_the_walls(frame.scan.points, frame.world_from_camera @ back) < 0.003


def test_a_time_offset_says_that_it_leaves_a_map_alone():
    np.save("map.npy", np.ones((20, 20), np.float32))
    rig = {"intrinsics": np.diag([20, 20, 1]).tolist(), "camera_from_lidar": np.eye(4).tolist(), "time_offset": 0.02}
    rig["intrinsics"][0][2] = rig["intrinsics"][1][2] = 9.5
    Path("rig.json").write_text(json.dumps(rig))
    with pytest.warns(UserWarning, match="time_offset is not applied"):
        list(open_capture("map.npy", calib="rig.json"))
