"""Recordings of the RealSense SDK. The .db3 is laid out as pyrealsense2 2.58.4 and 2.59.2 write it."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from recorder import MS, K, Recorder
from rosbags.rosbag2.reader import zstd
from scipy.spatial.transform import Rotation

from depthloom import open_capture

TURN, SHIFT = Rotation.from_euler("y", 0.1), np.array([0.05, 0.01, 0.002])  # colour_from_depth


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("option", "appended", "metres"), [("Depth Units", None, 2), ("Depth_Units", 0.0005, 1)])
def test_a_realsense_viewer_recording_is_registered(option, appended, metres):
    bag = Recorder("in.bag")
    streams = {
        "sensor_0/Depth_0": (np.full((6, 8), 2000, np.uint16), "mono16", 0),
        "sensor_0/Infrared_1": (np.zeros((6, 8), np.uint16), "16UC1", 0),
        "sensor_0/Infrared_2": (np.zeros((6, 8), np.uint8), "8UC1", -0.05),
        "sensor_1/Color_0": (np.full((6, 8, 2), 128, np.uint8), "YUYV", 0.2 * metres),
    }
    for stream, (pixels, encoding, shift) in streams.items():
        bag.image(f"/device_0/{stream}/image/data", "1", 0, pixels, encoding)
        bag.messages[-1][2] += struct.pack("<f", appended) if appended else b""
        blanks = {"r": np.zeros(9), "p": np.zeros(12), "model": "Inverse Brown Conrady", "d": (1e-4, 0, 0, 0, 0)}
        bag.info(f"/device_0/{stream}/info/camera_info", "", **blanks)
        bag.add(f"/device_0/{stream}/tf/0", "geometry_msgs/Transform", *bag.transform((shift, 0, 0)))
    bag.add(f"/device_0/sensor_0/option/{option}/value", "std_msgs/Float32", 0.001)
    (frame,) = open_capture(bag.save())
    assert frame.depth[0] == pytest.approx([0, 0, *[metres] * 6]) and frame.image.min() > 100


def test_the_real_viewer_recording(real_data):
    with pytest.warns(UserWarning, match="1 of 2 frames"):
        (frame,) = open_capture(real_data / "formats/bags/realsense_viewer.bag", tolerance=0.15)
    calibration = frame.calibration
    assert [round(each.intrinsics[0, 0]) for each in (calibration, calibration.depth_camera)] == [613, 390]
    assert calibration.camera_from_lidar[0, 3] == pytest.approx(0.0143, abs=1e-4)


def sdk_recording(version, is_compressed):
    """A wall at 0.5 m, in steps of 0.1 mm and then of 0.2 mm."""
    bag = Recorder("take")
    streams = {"sensor_0/Depth_0": (Rotation.identity(), np.zeros(3)), "sensor_1/Color_0": (TURN, SHIFT)}
    bag.add("/device_0/sensor_0/option/Depth_Units/value", "std_msgs/String", "0.000100")
    for stream, (turn, shift) in streams.items():
        topic, frame = f"/device_0/{stream}", stream[9:-2]
        intrinsics = "width=8;height=6;fx=10;ppx=4;fy=10;ppy=3;model=Inverse Brown Conrady;coeffs=0,0,0,0,0"
        bag.add(f"{topic}/camera_info", "std_msgs/String", intrinsics)
        numbers = [",".join(f"{value:f}" for value in each) for each in (turn.as_matrix().T.ravel(), shift)]
        bag.add(f"{topic}/tf/ref_1", "std_msgs/String", "rotation={};translation={}".format(*numbers))
        if version == 59:
            bag.info(f"{topic}/image/camera_info", frame, K)
            bag.link("ref_1", frame, -turn.inv().apply(shift), turn.inv().as_quat())
    start = len(bag.messages)
    for ms, steps in ((0, 5000), (100, 2500)):
        for topic, frame, pixels, encoding, transport in (
            ("sensor_0/Depth_0", "Depth", np.full((6, 8), steps, np.uint16), "mono16", "compressedDepth"),
            ("sensor_1/Color_0", "Color", np.full((6, 8, 3), 99, np.uint8), "rgb8", "compressed"),
        ):
            if version == 59 and is_compressed:
                content = np.r_[np.zeros(12 * (frame == "Depth"), np.uint8), cv2.imencode(".png", pixels)[1].ravel()]
                form = "16UC1; compressedDepth png" if frame == "Depth" else "rgb8; png compressed bgr8"
                fields = bag.header(frame, ms), form, content
                bag.add(f"/device_0/{topic}/image/data/{transport}", "sensor_msgs/CompressedImage", *fields)
            else:
                bag.image(f"/device_0/{topic}/image/data", frame, ms, pixels, encoding)
        metadata = f"Frame number=1;timestamp_domain=System Time;depth_units={0.5 / steps:f};"
        bag.add("/device_0/sensor_0/Depth_0/image/metadata", "std_msgs/String", metadata)
    for message in bag.messages if version == 58 and is_compressed else ():
        message[2] = zstd.compress(message[2])
    bag.save(lambda number: max(number - start, 0) // 3 * 100 * MS)
    return Path("take/take.db3")


@pytest.mark.parametrize("version", [58, 59])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_db3_has_its_unit_and_is_registered(version, is_compressed):
    path = sdk_recording(version, is_compressed)
    assert [frame.depth.max() for frame in open_capture(path, image_topic="none")] == pytest.approx([0.5, 0.5])
    frame = list(open_capture(path))[1]
    mount = frame.calibration.camera_from_lidar
    np.testing.assert_allclose(mount[:3], np.column_stack([TURN.as_matrix(), SHIFT]), atol=1e-5)
    assert frame.depth[3, 6] == pytest.approx(0.4995, abs=1e-4) and (frame.image == 99).all()
