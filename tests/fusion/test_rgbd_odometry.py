"""Tracking a depth camera against its keyframes."""

import box_room as room
import cv2
import numpy as np
import pytest

from depthloom.fusion.rgbd_odometry import CameraTracker, PinholeFrame

pytest.importorskip("open3d")
CAMERA = room.CAMERA.resized((120, 160))
POSTER = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 60, 3), np.uint8), (480, 160), interpolation=0)


def wall(columns, picture=POSTER):
    """A wall at 2.4 m, from a camera that has moved 2 cm to the right for each of `columns`."""
    return PinholeFrame(np.full((120, 160), 2.4, np.float32), picture[:120, columns : columns + 160].copy(), CAMERA)


def test_texture_shows_the_motion_along_a_wall_and_a_bare_wall_is_reported():
    for picture, is_bare in ((POSTER, False), (np.full_like(POSTER, 200), True)):
        tracker = CameraTracker()
        *_, found = (tracker.track(wall(columns, picture)) for columns in (0, 3))
        assert found is None or found.may_have_slid if is_bare else not found.may_have_slid
        assert is_bare or found.pose[:3, 3] == pytest.approx((0.06, 0, 0), abs=0.015)


def test_features_find_a_camera_that_has_jumped():
    tracker = CameraTracker()
    *_, found = (tracker.track(wall(columns)) for columns in (0, 70))
    assert found.pose[:3, 3] == pytest.approx((1.4, 0, 0), abs=0.03)


def test_a_camera_that_comes_back_gets_its_old_pose():
    tracker, path = CameraTracker(), room.walk(5)
    *_, found = (tracker.track(PinholeFrame(*room.view(pose, CAMERA), CAMERA)) for pose in [*path, *path[-2::-1]])
    np.testing.assert_allclose(found.pose, np.eye(4), atol=0.01)  # half a pixel
