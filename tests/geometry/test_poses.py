import numpy as np
import pytest
from scipy.linalg import expm

from depthloom.geometry.poses import (
    Trajectory,
    apply,
    displacement,
    from_quaternion,
    invert,
    rotation_angle,
    velocity_between,
)

VELOCITY = np.array([0.3, -0.9, 0.2, 1.0, -0.5, 12.0])


@pytest.mark.parametrize("turning", [0, 1e-7, 1e-3, 1])
def test_displacement_is_the_exponential_and_velocity_between_undoes_it(turning):
    velocity = VELOCITY * np.repeat([turning, 1], 3)
    rate = np.zeros((4, 4))
    rate[:3, :3], rate[:3, 3] = np.cross(np.eye(3), velocity[:3]), velocity[3:]
    poses = displacement(velocity, np.array([-0.4, 0, 1.5]))
    np.testing.assert_allclose(poses, [expm(rate * seconds) for seconds in (-0.4, 0, 1.5)], atol=1e-9)
    np.testing.assert_allclose(velocity_between(poses[0], poses[2], 1.9), velocity, atol=1e-9)


def test_the_helpers_agree_with_plain_matrix_algebra():
    quarter = from_quaternion(np.array([0, 0, 1, 1]), np.array([1, 2, 3]))
    np.testing.assert_allclose(apply(quarter, np.array([[1, 0, 0]])), [[1, 3, 3]])
    poses = displacement(VELOCITY, np.array([0.5, 2]))
    np.testing.assert_allclose(invert(poses), np.linalg.inv(poses), atol=1e-12)
    np.testing.assert_allclose(rotation_angle(poses), np.linalg.norm(VELOCITY[:3]) * np.array([0.5, 2]))


def test_a_trajectory_interpolates_close_poses_and_takes_the_nearest_within_a_tolerance():
    def steady(ms):
        return displacement(np.array([0, 0, 1, 0, 0, 5.0]), np.array(ms) / 1000)

    def stamps(ms):
        return 1_700_000_000 * 10**9 + np.array(ms) * 10**6

    given = [400, 0, 200, 2000, 400]
    poses = steady(given)
    poses[2], poses[4] = np.nan, np.eye(4)  # a lost pose, and a repeated stamp
    trajectory = Trajectory(stamps(given), poses)
    found = trajectory.at(stamps([100, 400, -30, 1960, 1000, 2060]), tolerance=0.05)
    np.testing.assert_allclose(found[:4], steady([100, 400, 0, 2000]), atol=1e-12)
    assert np.isnan(found[4:]).all()
    np.testing.assert_allclose(trajectory.at(stamps([1000]), max_gap=2), steady([1000]), atol=1e-12)
    np.testing.assert_allclose(trajectory.around(stamps(0), np.array([-0.2, 0.6])), steady([-200, 600]), atol=1e-9)
