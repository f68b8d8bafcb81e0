import numpy as np
import pytest
from scipy.linalg import expm

from depthloom.geometry.poses import displacement, velocity_between

VELOCITY = np.array([0.3, -0.9, 0.2, 1.0, -0.5, 12.0])


@pytest.mark.parametrize("turning", [0, 1e-7, 1e-3, 1])
def test_displacement_is_the_exponential_and_velocity_between_undoes_it(turning):
    velocity = VELOCITY * np.repeat([turning, 1], 3)
    rate = np.zeros((4, 4))
    rate[:3, :3], rate[:3, 3] = np.cross(np.eye(3), velocity[:3]), velocity[3:]
    poses = displacement(velocity, np.array([-0.4, 0, 1.5]))
    np.testing.assert_allclose(poses, [expm(rate * seconds) for seconds in (-0.4, 0, 1.5)], atol=1e-9)
    np.testing.assert_allclose(velocity_between(poses[0], poses[2], 1.9), velocity, atol=1e-9)
