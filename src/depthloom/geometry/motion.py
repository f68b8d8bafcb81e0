"""Steady motion. A velocity is a rotation vector and then a translation, a second, in the moving thing's own axes."""

import numpy as np


def displacement(velocity: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
    """The 4×4 pose after `seconds`, in the frame of the start; or N of them."""
    rate = np.zeros((4, 4))
    rate[:3, :3], rate[:3, 3] = _crossing(velocity[:3]), velocity[3:]
    seconds = np.asarray(seconds, np.float64)[..., None, None]
    step = rate * seconds
    second, third = _coefficients(np.linalg.norm(velocity[:3]) * seconds)
    return np.asarray(np.eye(4) + step + second * (step @ step) + third * (step @ step @ step))


def velocity_between(world_from_first: np.ndarray, world_from_second: np.ndarray, seconds: float) -> np.ndarray:
    """The steady velocity that leads from one pose to the other."""
    from scipy.spatial.transform import Rotation

    step = np.linalg.solve(world_from_first, world_from_second)
    turn = Rotation.from_matrix(step[:3, :3]).as_rotvec()
    second, third = _coefficients(np.linalg.norm(turn))
    cross = _crossing(turn)
    return (
        np.concatenate([turn, np.linalg.solve(np.eye(3) + second * cross + third * cross @ cross, step[:3, 3])])
        / seconds
    )


def _crossing(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def _coefficients(angle: np.ndarray | np.floating) -> tuple[np.ndarray, np.ndarray]:
    """Of the square and the cube in a screw's exponential. Below 1e-4 they are at their limits."""
    size = np.maximum(np.abs(angle), 1e-4)
    return (1 - np.cos(size)) / size**2, (size - np.sin(size)) / size**3
