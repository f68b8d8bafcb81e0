"""Boards 5 m ahead, before a wall at 20 m. Places are in the camera's frame."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from depthloom import project
from depthloom.geometry import Calibration
from depthloom.geometry.hidden import hidden_points
from depthloom.geometry.scan import Scan, merged

K, SIZE = np.array([[400, 0, 159.5], [0, 400, 99.5], [0, 0, 1]]), (200, 320)


def box(x, y):
    return (abs(x) < 1) & (abs(y) < 0.7)


def railing(x, y):
    return x % 0.1 < 0.025


def rig(origin):
    return Calibration(K, np.column_stack([np.eye(3), origin]), SIZE)


def beams(rows=60):
    y, x = np.meshgrid(np.linspace(-0.4, 0.4, rows), np.linspace(-0.6, 0.6, 301), indexing="ij")
    return np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)])


def scanned(origin, is_board):
    """In the LiDAR's frame."""
    rays = beams()
    on_board = is_board(*(origin + rays * (5 - origin[2])).T[:2])
    return rays * (np.where(on_board, 5, 20) - origin[2])[:, None]


def shares_dropped(scan, camera, is_board):
    """Of the wall's hidden returns, of those that are a pixel clear of the board, and of the board's."""
    depth, kept = project(scan, camera), project(scan, camera, drop_hidden=True)
    rows, columns = np.indices(SIZE)
    is_covered = is_board((columns - 159.5) / 80, (rows - 99.5) / 80)
    kinds = (depth > 10) & is_covered, (depth > 10) & ~binary_dilation(is_covered), (depth > 0) & (depth < 10)
    return [(kept[kind] == 0).mean() for kind in kinds]


@pytest.mark.parametrize("origin", [(0.5, 0, 0), (-0.3, -0.6, -0.5), (0.2, 0.5, 1)])
def test_the_lidars_place_tells_what_is_behind_a_board(origin):
    hidden, visible, board = shares_dropped(scanned(np.array(origin), box), rig(origin), box)
    assert hidden > 0.8 and visible < 0.001 and board == 0


def test_what_is_seen_through_a_railing_stays():
    origin = np.array([0.06, -0.08, -0.27])
    points = scanned(origin, railing)
    depth = project(points, rig(origin))
    assert hidden_points(depth)[depth > 10].mean() > 0.1
    assert shares_dropped(points, rig(origin), railing)[1] == 0


def test_a_road_is_whole_for_a_camera_far_below_the_lidar():
    rays = beams(24)[beams(24)[:, 1] > 0]
    road, camera = rays * 2 / rays[:, 1:2], rig((0, -1.7, 0))
    np.testing.assert_array_equal(project(road, camera, drop_hidden=True), project(road, camera))


def test_merged_lidars_each_look_from_their_own_place():
    left, right = np.array([[-0.6, 0.02, 0], [0.6, -0.03, 0]])
    other = Scan(scanned(right, box)).moved(rig(right - left).camera_from_lidar)
    hidden, visible, _ = shares_dropped(merged([Scan(scanned(left, box)), other]), rig(left), box)
    assert hidden > 0.8 and visible == 0


@pytest.mark.parametrize("stored_at", [(-1.5, 1.6, -1), (300, 2, -500)])
def test_a_scan_in_a_vehicles_frame_or_a_maps_is_judged_by_its_pixels(stored_at):
    origin = np.array([0.2, 0, 0])
    points, camera = scanned(origin, box) + origin - stored_at, rig(stored_at)
    depth = project(points, camera)
    assert hidden_points(depth).any()
    np.testing.assert_array_equal(project(points, camera, drop_hidden=True), depth * ~hidden_points(depth))
