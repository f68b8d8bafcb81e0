import numpy as np
import pytest
from moving import sweep

from depthloom.geometry import spin


@pytest.mark.parametrize("by_line", [False, True])
@pytest.mark.parametrize(("cut", "direction"), [(np.pi, -1), (0, -1), (1.3, 1)])
def test_the_order_shows_the_direction_and_the_cut(by_line, cut, direction):
    points, times = sweep(0, cut, direction, by_line)
    rng = np.random.default_rng(0)
    kept = (rng.random(len(points)) > 0.2) & ~((points[:, 2] > 0.5) & (times < 0.03))  # with some sky
    np.testing.assert_allclose(spin.shares_by_order(points[kept]), 10 * times[kept], atol=0.01)
    assert not spin.is_in_kitti_order(points[kept])
    assert spin.shares_by_order(rng.permutation(points)) is None
    assert spin.shares_by_order(points[(times > 0.03) & (times < 0.06)]) is None


def test_kittis_order_is_not_that_of_its_times():
    points, times = sweep(0, by_line=True)
    order = np.lexsort((np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi), np.arange(len(points)) // 240))
    assert spin.is_in_kitti_order(points[order])
    np.testing.assert_allclose(spin.kitti_shares(points), 10 * times, atol=1e-9)
