"""A spinning LiDAR beside the camera. Seen from the camera, its far points show through near things."""

import numpy as np

from depthloom.synthetic.builder import log_uniform, rotation
from depthloom.synthetic.raycast import Pinhole, Scene, cast

FIELD = np.radians(26.8)


def scan(rng: np.random.Generator, scene: Scene, camera: Pinhole, lines: int, baseline: float) -> np.ndarray:
    """A sparse depth map of `lines` lines, cast from about `baseline` metres away from the camera."""
    origin = baseline * np.array((rng.normal(0, 0.45), -abs(rng.normal(0.3, 0.3)), rng.normal(-0.7, 0.7)))
    top = np.radians(rng.uniform(1.5, 4) if rng.random() < 0.7 else rng.uniform(4, 20))
    spacing = FIELD / lines * rng.uniform(0.8, 1.25)
    downward = spacing * (np.arange(int((top + FIELD) / spacing) + 1) + rng.random()) - top
    downward += rng.normal(0, np.radians(0.04), len(downward))
    step = max(np.radians(log_uniform(rng, 0.08, 0.4) if rng.random() < 0.3 else 0.18), 1.2 / camera.focal)
    margin = 0.06
    highest, lowest = np.arctan((np.array((0, camera.height)) - camera.centre_y) / camera.focal)
    downward = downward[(downward > min(highest, 0.7 * highest) - margin) & (downward < lowest + 2 * margin)]
    left, right = np.arctan((np.array((0, camera.width)) - camera.centre_x) / camera.focal)
    azimuth = np.arange(left - margin, right + margin, step) + step * rng.random((len(downward), 1))
    rays = np.stack(np.broadcast_arrays(np.sin(azimuth), np.tan(downward)[:, None], np.cos(azimuth)), -1)
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True) @ rotation(rng.normal(0, 0.008, 3))
    distance, hit = cast(scene, origin, rays, pulses=True)
    if rng.random() < 0.7:
        # A beam has a width, so a near thing that it grazes returns it, and things grow.
        wobble = rng.normal(0, log_uniform(rng, 0.0005, 0.002), rays.shape)
        grazing, grazed = cast(scene, origin, rays + wobble, pulses=True)
        nearer = (grazed >= 0) & ((hit < 0) | (grazing < 0.9 * distance))
        distance, hit = np.where(nearer, grazing, distance), np.where(nearer, grazed, hit)
    # Each surface returns pulses out to a range of its own; the ground, which they graze, comes first and least far.
    ranges = np.r_[rng.uniform(35, 80), rng.uniform(45, 130, len(scene.solids) - 1)]
    fading = np.clip(distance / ranges[hit], 0, 1) ** 6
    returned = (hit >= 0) & (rng.random(hit.shape) > scene.solids["dropout"][hit] + fading + 0.08 * rng.random() ** 2)
    noise = baseline * rng.uniform(0.01, 0.06)
    distance = distance + rng.normal(0, noise, hit.shape) + rng.normal(0, noise / 2, (len(hit), 1))
    points = origin + rays * distance[..., None]
    # The vehicle moves on during the sweep, and the picture is taken at one moment of it.
    points[..., 2] += baseline * rng.normal(0, 0.3) * (azimuth - rng.normal(0, 0.2))
    # The lasers are calibrated one by one, so an upright edge comes out jagged.
    points[..., 0] += points[..., 2] * rng.normal(0, 0.001 * rng.random(), (len(hit), 1)) * (baseline > 0)
    return _splat(points[returned], camera)


def _splat(points: np.ndarray, camera: Pinhole) -> np.ndarray:
    x, y, z = points[points[:, 2] > 0.1].T
    column = np.rint(camera.focal * x / z + camera.centre_x).astype(int)
    row = np.rint(camera.focal * y / z + camera.centre_y).astype(int)
    inside = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    nearest = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(nearest, (row[inside], column[inside]), z[inside].astype(np.float32))
    return np.nan_to_num(nearest, posinf=0)
