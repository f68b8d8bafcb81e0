from dataclasses import replace

import numpy as np
import plyfile
import pypcd4
import pytest

from depthloom import InputError, read_points
from depthloom.geometry.point_cloud import Cloud
from depthloom.io.cloud_writer import write_cloud

RANDOM = np.random.default_rng(0)
POINTS, NORMALS = RANDOM.normal(0, 5, (2, 20, 3)).astype(np.float32)
CLOUD = Cloud(POINTS, np.zeros(20, bool), RANDOM.integers(0, 256, (20, 3), np.uint8), None, RANDOM.random(20))


@pytest.mark.parametrize("normals", [None, NORMALS])
@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_written_clouds_open_in_other_libraries_and_absurd_counts_are_refused(tmp_path, suffix, normals):
    path = tmp_path / f"c{suffix}"
    write_cloud(path, replace(CLOUD, normals=normals))
    np.testing.assert_array_equal(read_points(path), POINTS)
    if suffix == ".ply":
        records, prefix = plyfile.PlyData.read(path, mmap=False)["vertex"].data, "n"
        found = np.column_stack([records[name] for name in ("red", "green", "blue")])
    else:
        records, prefix = pypcd4.PointCloud.from_path(path).pc_data, "normal_"
        found = pypcd4.PointCloud.decode_rgb(records["rgb"])
    np.testing.assert_array_equal(found, CLOUD.colours)
    if normals is not None:
        np.testing.assert_array_equal(np.column_stack([records[prefix + axis] for axis in "xyz"]), normals)
    path.write_bytes(path.read_bytes().replace(b" 20\n", b" 99000000000\n"))
    with pytest.raises(InputError, match="over the limit"):
        read_points(path)


def test_a_bin_has_kittis_four_floats(tmp_path):
    write_cloud(tmp_path / "c.BIN", CLOUD)
    expected = np.column_stack([POINTS, CLOUD.reflectance]).astype("<f4")
    assert (tmp_path / "c.BIN").read_bytes() == expected.tobytes()


def test_a_cloud_on_a_map_grid_keeps_its_precision_or_says_that_it_cannot(tmp_path):
    far = replace(CLOUD, points=POINTS + np.array([5e5, 5e6, 0]))
    write_cloud(tmp_path / "c.ply", far)
    np.testing.assert_array_equal(read_points(tmp_path / "c.ply"), far.points)
    with pytest.warns(UserWarning, match="float32"):
        write_cloud(tmp_path / "c.pcd", far)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".bin"])
def test_an_empty_cloud_is_written(tmp_path, suffix):
    write_cloud(tmp_path / f"c{suffix}", Cloud(POINTS[:0], CLOUD.is_measured[:0], CLOUD.colours[:0]))
    assert (tmp_path / f"c{suffix}").read_bytes().endswith(b"" if suffix == ".bin" else (b"header\n", b"binary\n"))
