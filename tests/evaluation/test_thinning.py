import numpy as np
import pytest

from depthloom import read_points
from depthloom.evaluation import protocols
from depthloom.geometry.hidden import unoccluded
from depthloom.geometry.spin import lines_by_pitch, lines_of_scan


def test_pitch_bins_follow_the_ray_and_not_the_depth():
    camera = np.array([[500.0, 0, 0], [0, 500, 0], [0, 0, 1]])
    rows = np.rint(500 * np.tan(np.linspace(0, 0.4, 65))).astype(int)
    depth = np.zeros((220, 1), np.float32)
    depth[rows, 0] = np.random.default_rng(0).uniform(2, 80, 65)
    np.testing.assert_array_equal(lines_by_pitch(depth, camera)[rows, 0], np.arange(65))


def test_lines_of_a_shuffled_scan_come_from_pitch():
    random = np.random.default_rng(0)
    line, azimuth = random.integers(32, size=5000), random.uniform(0, 6.28, 5000)
    pitch = np.radians(-25 + 0.04 * line**1.9 + 0.4 * line + random.normal(0, 0.02, 5000))
    points = np.c_[np.cos(azimuth), np.sin(azimuth), np.tan(pitch)] * random.uniform(3, 50, (5000, 1))
    np.testing.assert_array_equal(lines_of_scan(points, np.arange(5000)), line)


def test_lines_ahead_of_a_real_scanner_match_the_rings_that_it_recorded(real_data):
    path = real_data / "nuscenes/lidar_top.pcd.bin"
    points, rings = read_points(path), np.fromfile(path, "<f4")[4::5]
    ahead = np.flatnonzero((points[:, 1] > 5) & (abs(points[:, 0]) < 0.6 * points[:, 1]))
    lines = lines_of_scan(points, ahead)
    assert np.bincount((rings[ahead] - lines + 32).astype(int)).max() > 0.9 * len(ahead)


def test_points_behind_a_near_surface_are_not_visible():
    depth = np.zeros((9, 30), np.float32)
    depth[4, [2, 4, 20, 22]] = 5, 20, 20, 21
    assert unoccluded(depth)[4, [2, 4, 20, 22]].tolist() == [5, 0, 20, 21]


def test_shrinking_never_blends_a_hole_into_depth():
    depth = np.full((40, 40), 7, np.float32)
    depth[18:22, 18:22] = 0
    small = protocols.shrink(depth, 4)
    assert small.shape == (10, 10) and small[4, 4] == 0 and np.count_nonzero(small) > 50
    assert small[small > 0] == pytest.approx(7, rel=2e-4)
