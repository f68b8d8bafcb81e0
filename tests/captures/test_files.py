import numpy as np
import pytest
from PIL import Image

from depthloom import open_capture

DEPTH = np.random.default_rng(0).uniform(1, 9, (12, 16)).astype(np.float32)


@pytest.mark.parametrize("source", ["", "depth", "depth/0.tif"])
def test_a_turned_tiff_is_left_as_stored(tmp_path, source):
    (tmp_path / "depth").mkdir()
    Image.fromarray(DEPTH).save(tmp_path / "depth/0.tif", tiffinfo={274: 3})
    (frame,) = open_capture(tmp_path / source, exif="ignore")
    np.testing.assert_array_equal(frame.depth, DEPTH)


def test_a_mask_of_booleans_applies(tmp_path):
    np.save(tmp_path / "depth.npy", DEPTH)
    Image.fromarray(DEPTH > 5).save(tmp_path / "mask.bmp")
    (frame,) = open_capture(tmp_path / "depth.npy", confidence=tmp_path / "mask.bmp")
    np.testing.assert_array_equal(frame.depth, np.where(DEPTH > 5, DEPTH, 0))


def test_a_key_chooses_a_scan(tmp_path):
    points = np.tile([0.0, 0, 4], (9, 1))
    np.savez(tmp_path / "scans.npz", near=points, far=2 * points)
    (tmp_path / "rig.yaml").write_text("{width: 16, height: 12, intrinsics: {fx: 9, fy: 9, cx: 8, cy: 6}}")
    (frame,) = open_capture(tmp_path / "scans.npz", calib=tmp_path / "rig.yaml", key="far")
    assert frame.depth[6, 8] == 8
