"""A yard of patterned boards, as a camera and a LiDAR see it. The world's axes are the camera's at the start."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.scan import Scan

SIZE, GROUND = (200, 480), 1.6
RIG = Calibration(
    np.array([[400, 0, 239.5], [0, 400, 79.5], [0, 0, 1]]),
    np.array([[0, -1, 0, 0.05], [0, 0, -1, -0.1], [1, 0, 0, -0.2]]),
    SIZE,
)


def changed(rig, degrees=(0, 0, 0), metres=(0, 0, 0)):
    change = np.eye(4)
    change[:3, :3], change[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), metres
    return replace(rig, camera_from_lidar=change @ rig.camera_from_lidar)


def error(rig, true=RIG):
    """The degrees and the metres between two rigs."""
    left = rig.camera_from_lidar @ np.linalg.inv(true.camera_from_lidar)
    return np.degrees(Rotation.from_matrix(left[:3, :3]).magnitude()), np.linalg.norm(left[:3, 3])


def cast(seed, origin, slopes):
    """Depth and shade along rays whose z is 1. Past the boards is a wall."""
    random = np.random.default_rng(seed)
    across, down = np.float32(slopes)
    shades = random.uniform(0.1, 0.9, (64, 64)).astype(np.float32)
    depth = np.minimum((GROUND - origin[1]) / np.maximum(down, 1e-3), 40 - origin[2]).astype(np.float32)
    shade = np.where(depth < 39.99 - origin[2], np.float32(0.35), np.float32(0.8))
    for distance in np.geomspace(30, 4, 22):
        middle, top = distance * random.uniform(-0.6, 0.6), GROUND - random.uniform(0.5, 1.5) * distance**0.5
        half, patch, lean = random.uniform(0.015, 0.07) * distance, random.uniform(0.03, 0.06), random.normal(0, 0.15)
        ahead = float(distance - origin[2])
        y = ahead * down + float(origin[1] - top)
        x = ahead * across + float(origin[0] - middle) + lean * y
        hit = (abs(x) < half) & (y > 0) & (ahead < depth)
        cells = (np.floor(np.stack([x[hit], y[hit]]) / (patch * distance)) + random.integers(64)).astype(int) % 64
        depth[hit], shade[hit] = ahead, shades[tuple(cells)]
    return depth, shade


def _slopes(camera):
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
    rows, columns = np.indices(camera.size)
    return (columns - cx) / fx, (rows - cy) / fy


@cache
def picture(seed, place=(0, 0, 0)):
    shade = cv2.GaussianBlur(cast(seed, place, _slopes(RIG))[1], (0, 0), 0.7)
    grey = 255 * shade + np.random.default_rng(seed).normal(0, 2, SIZE)
    return np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)


@cache
def scan(seed, place=(0, 0, 0)):
    """Taken while the camera is at `place`."""
    random = np.random.default_rng(seed)
    elevation = np.radians(np.linspace(-9, 14, 56) + random.uniform(0, 0.4))[:, None]
    azimuth = np.radians(np.arange(-36, 36, 0.2) + random.uniform(0, 0.2, elevation.shape))
    slopes = np.tan(azimuth), np.tan(elevation) / np.cos(azimuth)
    depth, shade = cast(seed, RIG.camera_from_lidar[:3, 3] + place, slopes)
    beams = np.dstack([*slopes, np.ones_like(depth)]) * (depth + random.normal(0, 0.01, depth.shape))[..., None]
    points = beams.reshape(-1, 3) @ RIG.camera_from_lidar[:3, :3]
    return Scan(points.astype(np.float32), np.float32(shade + random.normal(0, 0.02, shade.shape)).ravel())


def depth_map(seed, camera, place):
    return cast(seed, place, _slopes(camera))[0]
