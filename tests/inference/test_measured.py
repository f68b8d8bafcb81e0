import numpy as np
import pytest

from depthloom import complete, denoise, to_points
from depthloom.geometry import Calibration


@pytest.mark.parametrize("size", [None, (48, 64)])
def test_a_result_holds_the_measurements_without_a_cameras_marks(size):
    depth = np.full((96, 128), 2, np.float32)
    depth[30:50, 30:50] = 0
    expected = depth.copy()
    depth[35:45, 35:45] = 65.3
    np.testing.assert_array_equal(complete(depth, model="dcga-nano", size=size, precision="float32").measured, expected)


def test_a_lone_return_before_a_wall_stays_in_the_depth_and_is_a_point_only_at_a_loose_limit():
    sparse = np.zeros((96, 128), np.float32)
    sparse[2::4, ::2] = 40
    sparse[50, 64] = 16
    result = complete(sparse, model="dcga-nano", precision="float32")
    assert result.depth[50, 64] == 16 and not denoise(result, precision="float32").valid[50, 64]
    camera = Calibration.from_fov(10, sparse.shape)
    assert [16 in to_points(result, camera, max_uncertainty=limit)[:, 2] for limit in (0.05, 1)] == [False, True]
