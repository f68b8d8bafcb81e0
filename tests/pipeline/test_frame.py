from pathlib import Path

import numpy as np
import plyfile
import pytest
from PIL import Image

from depthloom import InputError, read_points
from depthloom.io.depth import read_depth, write_depth
from depthloom.pipeline.settings import UncertaintyLimit

K = "40 0 15.5\n0 40 11.5\n0 0 1"


@pytest.fixture
def wall(process):
    """2 m away, in millimetres, with a hole."""
    depth = np.full((24, 32), 2000, np.uint16)
    depth[:4] = 0
    write_depth("d.png", depth)
    write_depth("m.npy", depth / np.float32(1000))
    Image.new("RGB", (32, 24), (9, 8, 7)).save("i.png")
    Path("K.txt").write_text(K)
    return depth


@pytest.mark.parametrize(
    ("settings", "value", "dtype"),
    [
        ({"source": "d.png", "output": "o.png"}, 2000, "uint16"),
        ({"source": "d.png", "output": "o.tif"}, 2000, "uint16"),
        ({"source": "d.png", "output": "o.png", "unit": 1 / 256}, 2000, "uint16"),
        ({"source": "d.png", "output": "o.npy", "unit": 1 / 5000}, 0.4, "float32"),
        ({"source": "d.png", "output": "o.png", "unit": 0.001, "out_unit": 1 / 256}, 512, "uint16"),
        ({"source": "m.npy", "output": "o.png"}, 2000, "uint16"),
        ({"source": "m.npy", "output": "o.tif"}, 2, "float32"),
    ],
)
def test_unit_rules(process, wall, settings, value, dtype):
    process(**settings)
    written = read_depth(settings["output"])
    np.testing.assert_allclose(written.values, value, rtol=1e-6)
    assert written.encoding == dtype


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"source": "d.png", "output": "o.npy"}, r"mm +gives 2 to 2 m\s+--unit kitti +gives 7.81"),
        ({"source": "d.png", "output": "o.png", "cloud": "c.ply", "fov": 60}, "--unit"),
        ({"source": "m.npy", "output": "o.png", "cloud": "c.ply"}, "--calib, or --fov"),
        ({"source": "m.npy", "output": "o.png", "preview": "p.png", "unit": 40}, "--out-unit"),
        ({"source": "m.npy", "output": "o.png", "max_uncertainty": UncertaintyLimit(0.1, False)}, "every pixel"),
        ({"source": "d.png", "output": "o.jpg"}, "ends in one of"),
        ({"source": "d.png", "output": "d.png"}, "also an input"),
        ({"source": "d.png", "image": "i.png", "output": "o.png", "preview": "i.png"}, "also an input"),
        ({"source": "d.png", "output": "o.png", "preview": "o.png"}, "both write"),
        ({"source": "d.png", "output": "o.mcap"}, "only from a bag"),
    ],
)
def test_a_refusal_changes_no_file(process, wall, tmp_path, settings, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        process(**settings)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_keeps_the_earlier_result(process, wall, tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr("depthloom.pipeline.sink.write_panels", fill_the_disk)
    Path("o.png").write_bytes(b"earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="no space"):
        process(source="m.npy", output="o.png", uncertainty="u.npy", preview="p.png")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("limit", [UncertaintyLimit(0.1, True), UncertaintyLimit(50, False)])
def test_uncertain_pixels_are_blanked(process, wall, limit):
    process(source="d.png", output="o.png", unit=0.001, uncertainty="u.png", max_uncertainty=limit)
    np.testing.assert_array_equal(read_depth("o.png").values, wall)
    np.testing.assert_array_equal(read_depth("u.png").values, np.where(wall, 4, 1000))


def test_the_cloud_is_metric_coloured_and_without_guessed_pixels(process, wall):
    process(source="d.png", image="i.png", calib="K.txt", unit=0.001, output="o.png", cloud="c.ply")
    points = read_points("c.ply")
    assert len(points) == np.count_nonzero(wall == 2000)
    np.testing.assert_allclose(points[[0, -1]], [[-0.775, -0.375, 2], [0.775, 0.575, 2]], atol=1e-6)
    assert set(plyfile.PlyData.read("c.ply")["vertex"]["red"]) == {9}


@pytest.mark.parametrize("intrinsics", [K, "160 0 63.5\n0 160 47.5\n0 0 1"], ids=["depth's", "image's"])
def test_bare_intrinsics_may_describe_either_size(process, wall, intrinsics):
    Path("K.txt").write_text(intrinsics)
    Image.new("RGB", (128, 96)).save("i.png")
    process("upsample", source="m.npy", image="i.png", calib="K.txt", output="o.npy", cloud="c.pcd")
    np.testing.assert_allclose(read_points("c.pcd").max(axis=0), [63.5 / 80, 47.5 / 80, 2], atol=1e-6)


def test_an_unregistered_depth_camera_moves_to_the_image(process, wall):
    wall[:] = 2000
    wall[8:16, 12:20] = 1000
    write_depth("d.png", wall)
    camera = "intrinsics: {fx: 40, fy: 40, cx: 15.5, cy: 11.5}"
    shift = "camera_from_depth: [[1, 0, 0, 0.1], [0, 1, 0, 0], [0, 0, 1, 0]]"
    Path("rig.yaml").write_text(f"{camera}\n{shift}\ndepth_camera:\n  {camera}\n")
    process(source="d.png", image="i.png", calib="rig.yaml", unit=0.001, output="o.png")
    # The wall moves 2 pixels and the box 4, which uncovers 2 that the depth camera did not see.
    assert process.frames[0].depth[10].tolist() == [0] * 2 + [2] * 12 + [0] * 2 + [1] * 8 + [2] * 8


def test_a_scan_in_millimetres_is_projected_at_the_size_asked_for(process, wall):
    np.save("scan.npy", np.array([[5000.0, -1000, 500], [-5000, 0, 0]]))
    axes = "camera_from_lidar: [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]]"
    Path("rig.yaml").write_text("intrinsics: {fx: 40, fy: 40, cx: 16.25, cy: 12.25}\n" + axes)
    process(source="scan.npy", image="i.png", calib="rig.yaml", unit=0.001, size=(48, 64), output="o.npy")
    (frame,) = process.frames
    assert frame.image.shape == (48, 64, 3)
    assert frame.depth[17, 49] == frame.depth.sum() == 5


def test_a_scan_that_is_not_in_metres_is_pointed_out(process, wall):
    np.save("scan.npy", np.array([[0, 0, 5000.0]]))
    with pytest.warns(UserWarning, match="camera's frame"), pytest.warns(UserWarning, match="--unit mm"):
        process("project", source="scan.npy", image="i.png", calib="K.txt", output="o.npy")


def test_a_small_scan_without_a_calibration_is_pointed_out(process):
    np.save("scan.npy", np.ones((300, 3)))
    with pytest.warns(UserWarning, match="if it is a scan, give --calib"):
        process(source="scan.npy", output="o.npy")


def test_a_calibration_that_denoise_could_do_without_is_blamed_when_a_cloud_needs_it(process, wall):
    Path("K.txt").write_text(K.replace("40", "nan"))
    with pytest.warns(UserWarning, match="K.txt"), pytest.raises(InputError, match=r"K\.txt"):
        process("denoise", source="m.npy", calib="K.txt", output="o.npy", cloud="c.ply")
