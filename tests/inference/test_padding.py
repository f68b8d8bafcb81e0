"""RealSense's decimation pads a map with zeros to multiples of 4."""

import numpy as np
import pytest
from trees import save

import depthloom
from depthloom.geometry.maps import find_content


def decimated(factor, view=(120, 160), step=144):
    full = np.where(np.arange(view[1]) < step, 1000, 2000).astype(np.uint16) * np.ones((view[0], 1), np.uint16)
    small = full[: view[0] // factor * factor : factor, : view[1] // factor * factor : factor]
    return np.pad(small, [(0, -side % 4) for side in small.shape])


def step_in(depth):
    return int(np.median((depth > 1500).argmax(1)))


@pytest.mark.parametrize("factor", [3, 6])
@pytest.mark.parametrize(
    "options", [{"size": (120, 160)}, {"image": np.zeros((120, 160, 3), np.uint8)}], ids=["size", "image"]
)
def test_a_step_stays_where_it_was(factor, options):
    whole = depthloom.upsample(decimated(factor)[:, : 160 // factor], scale=factor).depth
    assert step_in(depthloom.upsample(decimated(factor), **options).depth) == step_in(whole)
    result = depthloom.complete(decimated(factor), **options | {"size": (120, 160)})
    assert abs(step_in(result.depth) - 144) <= 1 + factor / 2 and result.rejected.shape == decimated(factor).shape


def test_under_a_picture_of_another_size_the_aspect_ratio_tells():
    assert find_content(decimated(3), (300, 400)) == ((40, 53), (300, 400))


def test_holes_at_the_border_are_no_padding():
    depth = np.ones((40, 56))
    assert find_content(depth, (120, 160)) is None
    depth[:, -3:] = depth[-1] = 0
    assert find_content(depth, (120, 168)) is None


@pytest.mark.filterwarnings("error")
def test_a_stream_keeps_earlier_points_out_of_the_padding():
    size = 480, 848
    camera = depthloom.geometry.Calibration.from_fov(70, size)
    rays = (np.arange(size[1]) - camera.intrinsics[0, 2]) / camera.intrinsics[0, 0]
    stream, pose = depthloom.Stream(camera), np.eye(4)
    for shift in np.arange(4) * 0.012:
        pose[0, 3], wall = shift, (2 + 0.8 * shift) / (1 - 0.8 * rays)
        small = np.pad(np.tile(wall.reshape(-1, 8).mean(1), (60, 1)), ((0, 0), (0, 2)))
        result = stream.complete(small, size=size, world_from_camera=pose.copy())
        assert np.abs(result.depth / wall - 1).mean() < 0.003 and result.measured.shape == (60, 106)
    assert stream.frames == 4


def test_a_frames_calibration_leaves_the_padding_out(tmp_path):
    save(tmp_path / "depth.png", decimated(3))
    save(tmp_path / "rgb.png", np.zeros((120, 160, 3), np.uint8))
    (frame,) = depthloom.open_capture(tmp_path, fov=90)
    assert frame.calibration.size == (40, 56)
    np.testing.assert_allclose(frame.calibration.intrinsics[0], (80 / 3, 0, 79.5 / 3 - 1 / 3), atol=0.2)
