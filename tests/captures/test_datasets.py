"""KITTI's recordings, TUM, ScanNet and 7-Scenes, as their makers lay them out."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trees import save

from depthloom import InputError, open_capture

CAMERA_FROM_LIDAR = "0 -1 0 0 0 -1 1 0 0"
BASELINES = {0: 0, 1: -0.5, 2: 0.1, 3: -0.4}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def picture(path, value, size=(6, 8)):
    save(Path(path), np.full((*size, 3), value, np.uint8))


def scan(path, ahead):
    write(path, np.float32([[ahead, 0, 0, 0.5]]).tobytes())


def projection(camera):
    return f"10 0 3.5 {10 * BASELINES[camera]} 0 10 2.5 0 0 0 1 0"


def drive(name="day/day_drive_0001_sync", numbers=(0, 1, 2)):
    """Heading north at a metre a frame, towards a wall 10 m ahead. The IMU is a metre behind the LiDAR."""
    cameras = [f"S_rect_0{n}: 8 6\nP_rect_0{n}: {projection(n)}\n" for n in BASELINES]
    raw = "S_02: 8 6\nK_02: 20 0 3.5 0 20 2.5 0 0 1\nD_02: 0 0 0 0 0\nR_02: 1 0 0 0 1 0 0 0 1\nT_02: 0.1 0 0\n"
    write("day/calib_cam_to_cam.txt", "calib_time: noon\nR_rect_00: 1 0 0 0 1 0 0 0 1\n" + raw + "".join(cameras))
    write("day/calib_velo_to_cam.txt", f"calib_time: noon\nR: {CAMERA_FROM_LIDAR}\nT: 0 0 0\n")
    write("day/calib_imu_to_velo.txt", "calib_time: noon\nR: 1 0 0 0 1 0 0 0 1\nT: -1 0 0\n")
    for sensor in ("velodyne_points", "image_02", "oxts"):
        write(f"{name}/{sensor}/timestamps.txt", "".join(f"2011-09-26 00:00:00.{n}00000001\r\n" for n in range(3)))
    for n in range(3):
        write(
            f"{name}/oxts/data/{n:010d}.txt", f"{49 + np.degrees(n / 6378137):.13f} 8 100 0 0 {np.pi / 2}" + " 0" * 24
        )
        for camera in (2, 3):
            picture(f"{name}/image_0{camera}/data/{n:010d}.png", 10 * camera + n)
    for n in numbers:
        scan(f"{name}/velodyne_points/data/{n:010d}.bin", 10 - n)
    return name


@pytest.mark.parametrize("root", ["day/day_drive_0001_sync", "day", "."])
def test_a_raw_drive_has_stamps_and_poses_east_north_up(root):
    drive(numbers=(0, 2))
    first, last = open_capture(root)
    assert (last.name, last.image.max(), last.depth.max(), last.nanoseconds) == (
        "0000000002",
        22,
        8,
        1316995200200000001,
    )
    np.testing.assert_allclose(first.world_from_camera[:3], [[1, 0, 0, -0.1], [0, 0, 1, 1], [0, -1, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(last.world_from_camera @ (0.1, 0, 8, 1), (0, 11, 0, 1), atol=1e-4)


def test_a_raw_drives_sweep_is_deskewed_by_azimuth_and_its_pose_brought_to_its_time():
    name = drive()
    for file, late in (("velodyne_points/timestamps", 1), ("oxts/timestamps", 1.02)):
        write(f"{name}/{file}.txt", "".join(f"2011-09-26 00:00:0{late + n / 10:.3f}\n" for n in range(3)))
    for end, late in (("start", 0.95), ("end", 1.05)):
        times = "".join(f"2011-09-26 00:00:0{late + n / 10:.3f}\n" for n in range(3))
        write(f"{name}/velodyne_points/timestamps_{end}.txt", times)
    np.array([[9, 0, 0, 0], [0, 5, 0, 0.5], [0, -5, 0, 1]], "<f4").tofile(f"{name}/velodyne_points/data/0000000001.bin")
    frame, stored = (list(open_capture(name, deskew=choice))[1] for choice in (None, False))
    # At 10 m/s, the left is swept 25 ms before the picture, and the right as long after it.
    np.testing.assert_allclose(frame.scan.points, [[9, 0, 0], [-0.25, 5, 0], [0.25, -5, 0]], atol=1e-3)
    assert frame.world_from_camera[1, 3] - stored.world_from_camera[1, 3] == pytest.approx(-0.2, abs=1e-3)


def test_a_field_of_view_replaces_only_a_drives_intrinsics():
    *_, last = open_capture(drive(), fov=90)
    assert (last.calibration.intrinsics[0, 0], last.depth.max()) == (pytest.approx(4), 8)
    np.testing.assert_allclose(last.world_from_camera @ (0.1, 0, 8, 1), (0, 11, 0, 1), atol=1e-4)


def test_each_camera_and_each_drive_has_its_own_frames():
    frames = list(open_capture(drive(), camera=[2, 3]))
    assert [(frame.name, frame.image.max()) for frame in frames[:2]] == [("2/0000000000", 20), ("3/0000000000", 30)]
    assert frames[1].world_from_camera[0, 3] == pytest.approx(0.4)
    drive("day/day_drive_0002_sync")
    assert {frame.name.partition("/")[0] for frame in open_capture("day")} == {f"day_drive_000{n}_sync" for n in (1, 2)}


def test_an_unsynchronised_drive_pairs_by_time_and_has_raw_pictures():
    name = drive("day/day_drive_0001_extract", numbers=(0,))
    write(f"{name}/velodyne_points/timestamps.txt", "2011-09-26 00:00:00.125\n")
    (frame,) = open_capture(name)
    assert (frame.image.max(), frame.calibration.intrinsics[0, 0]) == (21, 20)
    assert frame.world_from_camera[1, 3] == pytest.approx(2.25, abs=1e-4)
    for path in Path(name, "image_02/data").iterdir():
        path.unlink()
    with pytest.raises(InputError, match=r"nothing in .*image_02.data pairs"):
        open_capture(name)


def test_a_drive_names_every_file_that_shapes_a_frame():
    capture = open_capture(drive(numbers=(2,)))
    files = set(Path.cwd().rglob("*.*")) - {path.absolute() for path in capture.files_read()}
    unread = {f"image_0{camera}/data/{n:010d}.png" for camera in (2, 3) for n in range(3) if (camera, n) != (2, 2)}
    assert files == {capture.root.absolute() / name for name in (*unread, "image_02/timestamps.txt")}


def test_a_drive_says_what_it_lacks():
    name = drive()
    write(f"{name}/oxts/data/0000000001.txt", "49 8")
    with pytest.warns(UserWarning, match="0000000001.txt does not hold an OXTS record"):
        assert "no poses" in open_capture(name).summary
    Path("day/calib_cam_to_cam.txt").unlink()
    with pytest.raises(InputError, match="unpack the day's calibration"):
        open_capture(name)


@pytest.mark.parametrize(("poses", "given"), [("poses/07.txt", False), ("sequences/07/poses.txt", False), ("p", True)])
def test_an_odometry_sequence_moves_camera_0s_poses_to_its_camera(poses, given):
    rows = [f"P{n}: {projection(n)}" for n in BASELINES]
    write("sequences/07/calib.txt", "\n".join([*rows, "Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0"]))
    write("sequences/07/times.txt", "0.000000e+00\n1.036000e-01\n2.070000e-01\n")
    write(poses, "".join(f"1 0 0 0 0 1 0 0 0 0 1 {n}\n" for n in range(3)))
    for n in (1, 2):
        scan(f"sequences/07/velodyne/{n:06d}.bin", 10 - n)
        picture(f"sequences/07/image_2/{n:06d}.png", n)
    frame = next(iter(open_capture("sequences/07", poses=poses if given else None)))
    assert (frame.stamp, frame.image.max(), frame.depth.max()) == (0.1036, 1, 9)
    np.testing.assert_allclose(frame.world_from_camera[:3, 3], (-0.1, 0, 1))
    np.testing.assert_allclose(frame.trajectory.at([frame.nanoseconds])[0], frame.world_from_camera, atol=1e-9)
    assert next(iter(open_capture("sequences/07", fov=90))).depth.max() == 9
    assert "compensated already" in open_capture("sequences/07", deskew=True).summary


@pytest.mark.parametrize("by_number", [False, True])
def test_tum_pairs_by_time_and_interpolates_its_poses(by_number):
    for kind, times in (("depth", (0.115, 0.145, 0.9)), ("rgb", (0.04, 0.1, 0.133))):
        names = [f"{kind}/{n if by_number else f'{1305031102 + time:.6f}'}.png" for n, time in enumerate(times)]
        lines = [f"{1305031102 + time:.6f} {name}" for time, name in zip(times, names, strict=True)]
        write(f"desk/{kind}.txt", "\r\n".join(["\ufeff# file: 'rgbd_dataset_freiburg1_desk.bag'", *lines, ""]))
        for n, name in enumerate(names):
            save(
                Path("desk", name),
                np.full((480, 640), 10000, np.uint16) if kind == "depth" else np.full((480, 640, 3), n, np.uint8),
            )
    write("desk/groundtruth.txt", "# poses\n1305031102.1 0 0 0 0 0 0 1\n1305031102.2 1 0 0 0 0 0.70710678 0.70710678\n")
    with pytest.warns(UserWarning, match="1 of 3 frames have no image"):
        first, second, late = open_capture("desk")
    assert late.image is None
    assert (first.image.max(), second.image.max(), first.depth.max(), first.calibration.intrinsics[0, 0]) == (
        1,
        2,
        2,
        525,
    )
    assert second.world_from_camera[0, 3] == pytest.approx(0.45)
    np.testing.assert_allclose(Rotation.from_matrix(second.world_from_camera[:3, :3]).as_rotvec(True), (0, 0, 40.5))


def test_scannet_counts_its_frames_and_may_lose_track():
    write("scene/intrinsic/intrinsic_depth.txt", "10 0 3.5 0\n0 10 2.5 0\n0 0 1 0\n0 0 0 1\n")
    for n in (2, 10):
        save(Path(f"scene/depth/{n}.png"), np.full((6, 8), 1500, np.uint16))
        picture(f"scene/color/{n}.jpg", n, (24, 32))
    write("scene/pose/2.txt", "1 0 0 7\n0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    write("scene/pose/10.txt", "-inf -inf -inf -inf\n" * 4)
    first, lost = open_capture("scene")
    assert (first.name, first.world_from_camera[0, 3], lost.world_from_camera, lost.image.max()) == ("2", 7, None, 10)
    assert (first.depth.max(), first.calibration.size) == (pytest.approx(1.5), (6, 8))


@pytest.mark.parametrize(("focal", "column"), [(None, 450), (585, 450), (570, 430)])
def test_seven_scenes_picture_is_moved_onto_its_depth_and_other_cameras_are_not(focal, column):
    depth, image = np.full((480, 640), 2000, np.uint16), np.zeros((480, 640, 3), np.uint8)
    depth[:9], image[:, 430] = 65535, 255
    save(Path("seq/frame-000000.depth.png"), depth)
    save(Path("seq/frame-000000.color.png"), image)
    write("seq/frame-000000.pose.txt", "1 0 0 7\t\r\n0 1 0 0\t\r\n0 0 1 0\t\r\n0 0 0 1\t\r\n")
    if focal:
        write("camera-intrinsics.txt", f"{focal} 0 320\n0 {focal} 240\n0 0 1")
    (frame,) = open_capture("seq")
    assert (frame.image[240, :, 0].argmax(), frame.world_from_camera[0, 3]) == (column, 7)
    assert set(np.unique(frame.depth)) == {0, 2} and frame.calibration.intrinsics[0, 0] == (focal or 585)
