from dataclasses import replace

import numpy as np
import pytest
from yards import RIG, changed

from depthloom import read_calibration
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.io.calibration import encode_rig, is_written_rig

TURNED = changed(RIG, (1e-5, 2, -3), (1e-7, 0, 0))


@pytest.mark.parametrize(
    "rig",
    [
        TURNED,
        replace(TURNED, lens=Lens("plumb_bob", (-0.3, 0.1, 1e-5, -2e-5, 0.01)), time_offset=-0.025),
        replace(TURNED, lens=Lens("rational_polynomial", (0.5, 0.1, 0, 0, 0.01, 0.7, 0.2, 0.03))),
        replace(TURNED, lens=Lens("equidistant", (0.02, -0.01, 0.003, 0)), size=None),
        replace(TURNED, intrinsics=np.array([[400, 0.4, 240], [0, 401, 80], [0, 0, 1]])),
        replace(TURNED, depth_camera=Calibration.from_fov(80, (48, 64))),
    ],
    ids=["pinhole", "distorted and late", "rational", "fisheye", "skewed", "depth camera"],
)
def test_a_rig_is_read_back_whole(tmp_path, rig):
    path = tmp_path / "rig.yaml"
    path.write_bytes(encode_rig(rig, ["turned by 1.5° ± 0.1°: fine", "two\nlines"]))
    read = read_calibration(path)
    np.testing.assert_allclose(read.camera_from_lidar, rig.camera_from_lidar, rtol=0, atol=1e-11)
    assert read.time_offset == rig.time_offset
    for first, second in [(read, rig), *[(read.depth_camera, rig.depth_camera)] * bool(rig.depth_camera)]:
        np.testing.assert_allclose(first.intrinsics, second.intrinsics)
        assert (first.size, first.lens) == (second.size, second.lens)


def test_an_edit_makes_the_file_the_users(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_bytes(encode_rig(RIG))
    assert is_written_rig(path)
    path.write_bytes(path.read_bytes().replace(b"400", b"401"))
    assert not is_written_rig(path)
