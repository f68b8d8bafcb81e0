import numpy as np

from depthloom.geometry.validity import flying_pixels

FOCAL = 700


def test_a_road_does_not_fly():
    road = np.repeat(FOCAL * 1.65 / (np.arange(80, dtype=np.float32)[:, None] + 20), 60, axis=1)
    assert not flying_pixels(road, FOCAL).any()


def test_only_the_pixels_between_two_surfaces_fly():
    profile = np.array([2.0] * 30 + [2.06, 2.12, 2.18] + [2.24] * 30, np.float32)
    depth = np.tile(profile, (20, 1))
    expected = (depth > 2.01) & (depth < 2.23)
    np.testing.assert_array_equal(flying_pixels(depth, FOCAL), expected)
    np.testing.assert_array_equal(flying_pixels(depth.T, FOCAL), expected.T)
