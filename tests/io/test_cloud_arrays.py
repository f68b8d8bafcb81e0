import h5py
import numpy as np
import pytest
from scipy.io import savemat

from depthloom import InputError, read_points
from depthloom.io.cloud import holds_points
from depthloom.io.depth import read_depth

SCAN = np.random.default_rng(0).normal(0, 9, (300, 4))
POINTS, DEPTH = SCAN[:, :3], np.full((20, 30), 2.0)


@pytest.fixture(params=[".npz", ".mat", ".h5"])
def saved(request, tmp_path):
    def save(**arrays):
        path = tmp_path / f"frame{request.param}"
        if request.param == ".npz":
            np.savez(path, **arrays)
        elif request.param == ".mat":
            savemat(path, arrays)
        else:
            with h5py.File(path, "w") as file:
                file.update(arrays)
        return path

    return save


def test_a_scan_is_found_in_a_container(saved):
    for arrays in (
        {"data": SCAN, "pose": np.eye(4), "stamp": 1.5},
        {"colours": abs(POINTS), "points": POINTS},
        {"data": SCAN.T},
        dict(zip("xyzi", SCAN.T, strict=True)),
        {"data": POINTS.reshape(15, 20, 3)},
    ):
        assert holds_points(saved(**arrays), calibrated=True)
        np.testing.assert_array_equal(read_points(saved(**arrays)), POINTS)


def test_a_key_chooses_between_scans_and_maps(saved):
    path = saved(near=SCAN, far=2 * SCAN, depth=DEPTH)
    assert [holds_points(path, True, key) for key in ("far", "depth", None)] == [True, False, False]
    np.testing.assert_array_equal(read_points(path, "far"), 2 * POINTS)
    with pytest.raises(InputError, match=r"far \(300×4\).*--key"):
        read_points(path)


def test_maps_are_not_taken_for_scans(saved):
    normals = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    for grid in (abs(POINTS), normals, POINTS[:, [0, 0, 0]]):
        assert not holds_points(saved(data=grid.reshape(15, 20, 3)), calibrated=True)
    path = saved(depth=DEPTH, intrinsics=np.eye(3))
    assert not holds_points(path, calibrated=True)
    np.testing.assert_array_equal(read_depth(path).values, DEPTH)
