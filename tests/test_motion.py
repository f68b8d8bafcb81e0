from types import SimpleNamespace

import cv2
import journeys
import numpy as np
import pytest

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import unproject
from depthloom.inference.arrays import Viewpoint
from depthloom.inference.stream.ego_motion import given_step, match_planes, refined, track_corners
from depthloom.motion import MAP_POINTS, register_scan
from depthloom.synthetic.raycast import Pinhole

INTRINSICS = [[200, 0, 119.5], [0, 200, 89.5], [0, 0, 1]]


def difference(step, truth):
    """In degrees and metres."""
    rest = np.linalg.solve(truth, step)
    return np.degrees(np.linalg.norm(cv2.Rodrigues(rest[:3, :3])[0])), np.linalg.norm(rest[:3, 3])


def as_frame(shot, error, points=None):
    """What the fits read of a `StreamFrame`, with a cell for each pixel."""
    camera = Calibration(INTRINSICS, size=(180, 240))
    rays = unproject(np.ones_like(shot.depth), camera).T.reshape(3, 180, 240)
    grid = SimpleNamespace(camera=camera, cell_camera=camera, rays=rays, on_cells=np.asarray)
    state = SimpleNamespace(depth=shot.depth.clip(0.1), error=np.full_like(shot.depth, error))
    return SimpleNamespace(grid=grid, state=state, colours=shot.image, lifted=lambda most: points)


def test_scans_give_the_cameras_steps_through_a_turn_in_traffic():
    pytest.importorskip("kiss_icp")
    rng = np.random.default_rng(0)
    journey, scan_map = journeys.drive(rng), None
    camera_from_lidar = np.array([[0, -1, 0, 0], [0, 0, -1, -0.1], [1, 0, 0, -0.3], [0, 0, 0, 1]])
    level = np.eye(4)
    level[:3, 3] = camera_from_lidar[:3, 3]
    for time in 1.1 + journeys.INTERVAL * np.arange(4):
        scan = journey.sweep(rng, time, level).reshape(-1, 3) @ camera_from_lidar[:3, :3]
        scan_map = register_scan(scan_map, scan)
    viewpoint, state = Viewpoint(Calibration(INTRINSICS, camera_from_lidar)), SimpleNamespace(depth=np.ones((1, 1)))
    frame = SimpleNamespace(viewpoint=viewpoint, scan_map=scan_map, state=state)
    step = given_step(frame, frame)
    turn, shift = difference(step, np.linalg.solve(journey.pose_at(time), journey.pose_at(time - journeys.INTERVAL)))
    assert turn < 0.3  # of some 2.5°
    assert shift < 0.15  # of 0.8 m
    assert len(scan_map.points) <= MAP_POINTS


def test_a_scan_with_next_to_no_points_gives_no_step():
    pytest.importorskip("kiss_icp")
    assert register_scan(None, np.r_[np.ones((5, 3)), np.zeros((100, 3)), np.full((100, 3), np.nan)]) is None


def test_pictures_give_a_step_and_leave_a_right_one_alone():
    rng = np.random.default_rng(1)
    old, new = journeys.walk(rng).shots(rng, Pinhole(180, 240, 200, 119.5, 89.5), 2)
    frames = as_frame(old, 0.01), as_frame(new, 0.01)
    truth = np.linalg.solve(new.world_from_camera, old.world_from_camera)
    tracks, depth = track_corners(*frames, np.eye(4)), np.median(old.depth)
    step = refined(np.eye(4), [tracks], depth, is_guess=True)
    assert tracks.prefer(step, np.eye(4))
    turn, shift = difference(step, truth)
    assert turn < 0.15  # of 1.5°
    assert shift < 0.01  # of 4 cm
    tracks = track_corners(*frames, truth)
    assert not tracks.prefer(refined(truth, [tracks], depth, is_guess=False), truth)


def test_new_points_on_the_old_surfaces_give_a_step():
    rng, camera = np.random.default_rng(1), Calibration(INTRINSICS, size=(180, 240))
    old, new = journeys.walk(rng).shots(rng, Pinhole(180, 240, 200, 119.5, 89.5), 2)
    points = rng.choice(unproject(new.depth, camera), 500)
    matches = match_planes(as_frame(old, 0), as_frame(new, 0, points), np.eye(4))
    step = refined(np.eye(4), [matches], np.median(old.depth), is_guess=True)
    turn, shift = difference(step, np.linalg.solve(new.world_from_camera, old.world_from_camera))
    assert turn < 0.15  # of 1.5°
    assert shift < 0.01  # of 4 cm


def test_rings_on_the_ground_do_not_hold_the_sensor_still():
    pytest.importorskip("kiss_icp")
    rng, scan_map = np.random.default_rng(11), None
    journey = journeys.drive(rng)
    for time in (0, 0.1, 0.2):
        scan_map = register_scan(scan_map, journey.sweep(rng, time, np.eye(4))[1::4].reshape(-1, 3))
    assert difference(scan_map.step, np.linalg.solve(journey.pose_at(0.1), journey.pose_at(0.2)))[1] < 0.15  # of 0.8 m
