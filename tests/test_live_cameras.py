"""A calibration as a live loop has it: a matrix, or a camera SDK's object."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import depthloom
from depthloom import InputError, Result
from depthloom.geometry.calibration import Calibration, as_calibration

MATRIX = np.array([[90, 0, 63.5], [0, 95, 47], [0, 0, 1]])
NAMED = {"fx": 90, "fy": 95, "cx": 63.5, "cy": 47}
WALL = Result(np.full((96, 128), 2, np.float32))


@pytest.mark.parametrize(
    "given",
    [
        MATRIX,
        MATRIX.tolist(),
        torch.tensor(MATRIX),
        SimpleNamespace(**NAMED),
        SimpleNamespace(fx=180, fy=190, cx=127.5, cy=94.5, width=256, height=192),
        SimpleNamespace(**NAMED, disto=[0.0] * 12, image_size=SimpleNamespace(width=128, height=96)),
        SimpleNamespace(intrinsic_matrix=MATRIX, width=128, height=96),
    ],
)
def test_a_matrix_or_an_object_serves_wherever_a_calibration_does(given):
    points = depthloom.to_points(WALL, given)
    np.testing.assert_allclose(points, depthloom.to_points(WALL, Calibration(MATRIX)), atol=1e-6)
    np.testing.assert_allclose(depthloom.project(points, given, (96, 128)), WALL.depth)
    assert isinstance(depthloom.Stream(given).calibration, Calibration)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (MATRIX.T, "Transpose"),
        (np.eye(4), "3×3"),
        ("calib.txt", "read_calibration"),
        (SimpleNamespace(fx=90, fy=95), "cx and cy"),
        (SimpleNamespace(**NAMED, k1=0.1), "k1 may describe a lens"),
        (SimpleNamespace(**NAMED, disto=np.array([0, 0.1, 0, 0, 0])), "disto may describe a lens"),
        (SimpleNamespace(**NAMED, coeffs=[0.9, 0, 0, 0, 0], model="distortion.ftheta"), "not supported"),
    ],
)
def test_what_would_be_misread_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        depthloom.to_points(WALL, given)


def intrinsics(rs, model="none", coefficients=(0,) * 5):
    made = rs.intrinsics()
    made.width, made.height, made.fx, made.fy, made.ppx, made.ppy = 128, 96, *NAMED.values()
    made.model, made.coeffs = getattr(rs.distortion, model), list(coefficients)
    return made


@pytest.mark.parametrize(
    "model", ["brown_conrady", "inverse_brown_conrady", "modified_brown_conrady", "kannala_brandt4"]
)
def test_a_realsense_lens_bends_rays_as_its_sdk_does(model):
    rs = pytest.importorskip("pyrealsense2")
    given = intrinsics(rs, model, (-0.056, 0.068, -0.0006, 0.0007, -0.022 * model.endswith("conrady")))
    rays = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))
    ours = as_calibration(given).lens.distort(rays) * (90, 95) + (63.5, 47)
    np.testing.assert_allclose(ours, [rs.rs2_project_point_to_pixel(given, [*ray, 1]) for ray in rays], atol=0.01)


def test_the_example_goes_from_the_sdks_frames_to_a_valid_cloud():
    rs = pytest.importorskip("pyrealsense2")
    depth = np.full((96, 128), 8000, np.uint16)
    depth[30:60, 40:80], depth[70:76, 100:106] = 4000, 0
    image = np.uint8(np.where(depth[..., None] == 4000, (200, 40, 40), (90, 90, 90)))
    device, syncer, streams = rs.software_device(), rs.syncer(10), []
    for kind, layout, pixels in ((rs.stream.depth, rs.format.z16, depth), (rs.stream.color, rs.format.rgb8, image)):
        sensor, stream = device.add_sensor(kind.name), rs.video_stream()
        stream.type, stream.fmt, stream.uid, stream.fps, stream.intrinsics = (
            kind,
            layout,
            len(streams),
            30,
            intrinsics(rs),
        )
        stream.width, stream.height, stream.bpp = 128, 96, pixels[0, 0].nbytes
        streams.append((sensor, sensor.add_video_stream(stream).as_video_stream_profile(), pixels))
    streams[0][0].add_read_only_option(rs.option.depth_units, 0.00025)
    baseline = rs.extrinsics()
    baseline.rotation, baseline.translation = np.eye(3).ravel().tolist(), [0, 0, 0]
    streams[0][1].register_extrinsics_to(streams[1][1], baseline)
    device.create_matcher(rs.matchers.default)
    for sensor, profile, _ in streams:
        sensor.open(profile)
        sensor.start(syncer)

    def wait_for_frames():
        for number in range(1, 20):  # the first frames come alone, until the SDK has seen both streams
            for sensor, profile, pixels in streams:
                frame = rs.software_video_frame()
                frame.pixels, frame.bpp, frame.stride = pixels, pixels[0, 0].nbytes, pixels[0].nbytes
                frame.profile, frame.frame_number, frame.timestamp, frame.depth_units = (
                    profile,
                    number,
                    33.0 * number,
                    0.00025,
                )
                sensor.on_video_frame(frame)
            if len(frames := syncer.wait_for_frames()) == 2:
                return frames

    clouds = runpy.run_path(Path(__file__).parents[1] / "examples" / "realsense.py")["clouds"]
    cloud = next(clouds(SimpleNamespace(wait_for_frames=wait_for_frames)))
    is_box = cloud.points[:, 2] < 1.5
    assert len(cloud) > 0.8 * depth.size and not cloud.is_measured.all()
    assert abs(cloud.points[:, 2] - np.where(is_box, 1, 2)).max() < 0.02
    assert np.ptp(cloud.points[is_box, 0]) == pytest.approx(40 / 90, abs=0.05)
    assert (cloud.colours[is_box] == (200, 40, 40)).all(1).mean() > 0.95
