"""What LiDARs, point sensors and depth cameras measure of a scene. In every map, 0 is unmeasured."""

import cv2
import numpy as np

from depthloom.synthetic.builder import log_uniform, rotation
from depthloom.synthetic.raycast import Pinhole, Scene, cast
from depthloom.synthetic.textures import smooth_noise

LIDAR_FIELD = np.radians(26.8)  # from its highest line to its lowest, as KITTI's


def lidar_scan(rng: np.random.Generator, scene: Scene, camera: Pinhole, lines: int, baseline: float) -> np.ndarray:
    """A spinning LiDAR about `baseline` metres from the camera, so that its far points show through near things."""
    origin = baseline * np.array((rng.normal(0, 0.45), -abs(rng.normal(0.3, 0.3)), rng.normal(-0.7, 0.7)))
    top = np.radians(rng.uniform(1.5, 4) if rng.random() < 0.7 else rng.uniform(4, 20))
    spacing = LIDAR_FIELD / lines * rng.uniform(0.8, 1.25)
    downward = spacing * (np.arange(int((top + LIDAR_FIELD) / spacing) + 1) + rng.random()) - top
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
    # Each solid returns pulses out to a range of its own. The first is the ground, which they graze, so it fades first.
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
    return _projected(points[returned], camera)


def random_points(rng: np.random.Generator, truth: np.ndarray, density: float) -> np.ndarray:
    return _keep(truth, rng.integers(0, truth.size, max(1, round(density * truth.size))))


def points(
    rng: np.random.Generator, truth: np.ndarray, image: np.ndarray, density: float, corner_share: float
) -> np.ndarray:
    """At random pixels or, with the chance `corner_share`, where a feature tracker would put them."""
    if rng.random() < corner_share:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        corners = cv2.goodFeaturesToTrack(grey, max(1, round(density * truth.size)), 0.003, rng.uniform(2, 8))
        if corners is not None:
            x, y = corners[:, 0].astype(int).T
            return _keep(truth, y * truth.shape[1] + x)
    return random_points(rng, truth, density)


def grid_points(rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    """A spot sensor's lattice, a coarser camera's pixels, or scan lines."""
    down = log_uniform(rng, 1.3, 40)
    across = down if rng.random() < 0.6 else rng.uniform(1, 3)
    rows = np.arange(rng.uniform(0, down), truth.shape[0], down)[:, None]
    columns = np.arange(rng.uniform(0, across), truth.shape[1], across)
    if rng.random() < 0.15 and len(rows):
        rows, columns = rows[[rng.integers(len(rows))]], np.arange(truth.shape[1])
    rows = rows + rng.normal(0, 0.03) * rng.integers(2) * (columns - truth.shape[1] / 2)
    chosen = rows.astype(int) * truth.shape[1] + columns.astype(int)
    return _keep(truth, chosen[(rows >= 0) & (rows < truth.shape[0])])


def camera_holes(rng: np.random.Generator, truth: np.ndarray, image: np.ndarray) -> np.ndarray:
    """A dense map with holes: blobs, streaks, shadows beside edges, surfaces of one shade, and a band at the border."""
    shape = truth.shape
    ragged = smooth_noise(rng, shape, rng.uniform(3, 10))
    holes = np.zeros(shape, bool)
    for _ in range(rng.integers(1, 3)):
        field = smooth_noise(rng, shape, log_uniform(rng, 12, 110))
        holes |= field + rng.uniform(0, 0.25) * ragged > rng.uniform(0.6, 1.9)
    if rng.random() < 0.6:  # streaks, like the shadows of edges that this scene does not have
        outline = np.abs(smooth_noise(rng, shape, rng.uniform(40, 120))) < rng.uniform(0.02, 0.15) * (1 + 0.5 * ragged)
        holes |= outline & (smooth_noise(rng, shape, 60) > 0)
    if rng.random() < 0.5:
        log_depth = np.log(np.maximum(truth, 1e-6))
        edges = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3))) > log_uniform(rng, 0.04, 0.2)
        wide = int(rng.integers(2, 16))
        kernel = np.ones((int(rng.integers(1, 5)), wide))
        shadows = cv2.dilate(edges.astype(np.uint8), kernel, anchor=(int(rng.integers(wide)), 0))
        holes |= (shadows > 0) & (ragged > rng.uniform(-2, 0))
    if rng.random() < 0.25:
        grey = cv2.blur(image.mean(2), (5, 5))
        holes |= np.abs(grey - rng.choice(grey.ravel())) < rng.uniform(0.01, 0.06) * (1 + 0.3 * ragged)
    if rng.random() < 0.4:
        holes |= np.arange(shape[1]) + 2 * ragged < rng.uniform(4, 60)
    return truth * ~holes


def with_noise(rng: np.random.Generator, depth: np.ndarray, relative: float) -> np.ndarray:
    return depth * np.exp(np.float32(relative) * smooth_noise(rng, depth.shape, rng.choice((1, 1, 3, 6))))


def with_outliers(rng: np.random.Generator, depth: np.ndarray, share: float) -> np.ndarray:
    """Some measurements take a random depth, mostly from within the frame's own range."""
    measured = np.flatnonzero(depth)
    wrong = rng.permutation(measured)[: rng.binomial(len(measured), share)]
    spoiled = depth.copy()
    if len(wrong):
        low, high = depth.flat[measured].min(), depth.flat[measured].max()
        stretch = rng.choice((1, 1, 2, 5))
        spoiled.flat[wrong] = rng.uniform(low / stretch, high * stretch**0.7, len(wrong))
    return spoiled


def quantised(depth: np.ndarray, levels: float) -> np.ndarray:
    step = np.float32(max(depth.max(), 1e-6) / levels)
    return (np.floor(depth / step) + np.float32(0.5)) * step * (depth > 0)


def _keep(truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    sparse = np.zeros_like(truth)
    sparse.flat[chosen] = truth.flat[chosen]
    return sparse


def _projected(points: np.ndarray, camera: Pinhole) -> np.ndarray:
    x, y, z = points[points[:, 2] > 0.1].T
    column = np.rint(camera.focal * x / z + camera.centre_x).astype(int)
    row = np.rint(camera.focal * y / z + camera.centre_y).astype(int)
    inside = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    nearest = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(nearest, (row[inside], column[inside]), z[inside].astype(np.float32))
    return np.nan_to_num(nearest, posinf=0)
