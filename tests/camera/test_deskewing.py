from dataclasses import replace

import numpy as np
import pytest
from moving import CAMERA_FROM_LIDAR, camera_at, off_the_walls, sweep
from recorder import K

from depthloom import InputError
from depthloom.camera import Calibration, spin
from depthloom.camera.deskewing import deskew
from depthloom.camera.motion import velocity_between
from depthloom.camera.scan import Scan

RIG = Calibration(K, CAMERA_FROM_LIDAR)
VELOCITY = velocity_between(camera_at(0), camera_at(0.1), 0.1)


@pytest.mark.parametrize(("moment", "offset"), [(0.05, 0), (0.02, 0.03)])
def test_a_steady_velocity_puts_a_sweep_on_its_walls(moment, offset):
    points, times = sweep(0)
    scan = deskew(Scan(points, times=times), replace(RIG, time_offset=offset), VELOCITY, moment)
    world_from_lidar = camera_at(0.05) @ CAMERA_FROM_LIDAR
    assert off_the_walls(points, world_from_lidar) > 0.5 and off_the_walls(scan.points, world_from_lidar) < 0.05
    np.testing.assert_allclose(scan.times, times - 0.05, atol=1e-12)
    np.testing.assert_allclose(*(np.linalg.norm(each, axis=1) for each in (scan.points - scan.origins, points)), 1e-4)


def test_a_scan_without_times_moves_as_a_whole_and_missed_beams_do_not_become_points():
    scan = deskew(Scan(np.array([[0, 0, 5.0], [0, 0, 0], [np.nan] * 3])), Calibration(K), [0, 0, 0, 0, 0, 10], 0.1)
    np.testing.assert_allclose(scan.points, [[0, 0, 4]])
    assert scan.times is None


def test_times_on_another_clock_and_a_bad_velocity_are_refused():
    points, times = sweep(0)
    with pytest.raises(InputError, match="on one clock"):
        deskew(Scan(points, times=times + 1.7e9), RIG, VELOCITY)
    with pytest.raises(InputError, match="6 finite numbers"):
        deskew(Scan(points, times=times), RIG, [1, 2, 3])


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
