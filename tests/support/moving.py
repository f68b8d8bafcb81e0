"""A LiDAR that sweeps a square hall while its rig speeds up and turns. Times are seconds."""

import numpy as np
from recorder import TO_OPTICAL
from scipy.spatial.transform import Rotation

HALF = 12
LIDAR, CAMERA = (1, 0, 1), (0.5, 0.2, 0.6)  # on the base


def pose(shift, turn=(0, 0, 0, 1)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(turn).as_matrix(), shift
    return matrix


def base_at(time):
    """Its place and its quaternion."""
    turn = Rotation.from_rotvec(np.multiply.outer(0.6 * time + time**2, (0.1, 0.2, 1))).as_quat()
    return np.multiply.outer(8 * time + 3 * time**2, (1, 0.1, 0)), turn


def camera_at(time):
    return pose(*base_at(time)) @ pose(CAMERA, TO_OPTICAL)


CAMERA_FROM_LIDAR = np.linalg.inv(pose(CAMERA, TO_OPTICAL)) @ pose(LIDAR)


def sweep(start, cut=np.pi, direction=-1, by_line=False, mount=LIDAR, columns=240):
    """The points in the LiDAR's frame, and their seconds after `start`."""
    share, pitch = np.meshgrid((np.arange(columns) + 0.5) / columns, np.linspace(0.1, -0.3, 6))
    share, pitch = (each.ravel("C" if by_line else "F") for each in (share, pitch))
    azimuth = cut + direction * 2 * np.pi * share
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(pitch)])
    shift, turn = base_at(start + 0.1 * share)
    origins, ways = shift + Rotation.from_quat(turn).apply(mount), Rotation.from_quat(turn).apply(rays)
    return rays * ((np.sign(ways) * HALF - origins) / ways).min(axis=1, keepdims=True), 0.1 * share


def off_the_walls(points, world_from_lidar):
    return abs(abs(points @ world_from_lidar[:3, :3].T + world_from_lidar[:3, 3]).max(axis=1) - HALF).max()
