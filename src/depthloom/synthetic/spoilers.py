"""Simulated sensor faults, called spoilers. Each is a function here, and a recipe's `spoilers` lists them by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from depthloom.geometry.hidden import nearest_nearby
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.pictures import displace
from depthloom.synthetic.sensors import with_outliers, wobble
from depthloom.synthetic.textures import smooth_noise

SKY, NOT_SKY, UNLABELLED = 1, 0, -1


@dataclass
class SensorFrame:
    """A scene and its simulated measurement. Maps are H×W, and a depth of 0 means unknown."""

    image: np.ndarray  # H×W×3, from 0 to 1
    depth: np.ndarray  # the model's input
    truth: np.ndarray
    sky: np.ndarray  # int8: SKY, NOT_SKY or UNLABELLED
    covered: np.ndarray  # bool: True in the sensor's field of view. The loss scores pixels outside it separately
    sensor: str  # "lidar", "points", "grid" or "camera"; or "none", to which no spoiler applies
    full_scan: bool = False  # whether a LiDAR gave 64 lines or more


# A spoiler returns the new depth. It may replace the frame's arrays but must not write into them: samples share them.
Spoiler = Callable[[np.random.Generator, SensorFrame], np.ndarray]
SPOILERS: dict[str, tuple[Spoiler, tuple[str, ...]]] = {}


def spoiler(*sensors: str) -> Callable[[Spoiler], Spoiler]:
    """Register a fault that these sensors can have. Faults are applied in the order of this file."""
    return lambda function: SPOILERS.setdefault(function.__name__, (function, sensors))[0]


def spoil(rng: np.random.Generator, frame: SensorFrame, chances: Mapping[str, float]) -> None:
    """Apply each spoiler for the frame's sensor with its probability in `chances`, unless it erases all depth."""
    for name, (function, sensors) in SPOILERS.items():
        if rng.random() < chances.get(name, 0) and frame.sensor in sensors and (depth := function(rng, frame)).any():
            frame.depth = depth


@spoiler("lidar", "camera")
def poles(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Add thin poles to the depth, image and truth, so the model learns that such obstacles are not outliers."""
    depth, (height, width) = frame.depth, frame.depth.shape
    y, x = np.indices((height, width), np.float32, sparse=True)
    for _ in range(rng.integers(1, 4)):
        row, column = int(rng.uniform(0.4, 1) * height), int(rng.integers(width))  # the pole's base
        aside = np.abs(x - column - np.float32(rng.normal(0, rng.choice((0, 0.02, 0.1)))) * (y - row))
        standing = (y <= row) & (y >= row - log_uniform(rng, 0.2, 1.5) * height)
        cover = np.clip(np.float32(log_uniform(rng, 1, 6) / 2 + 0.5) - aside, 0, 1) * standing
        around = frame.truth[max(row - 8, 0) : row + 8, max(column - 8, 0) : column + 8]
        if not around.any():
            continue
        distance = np.float32(around[around > 0].min() * min(log_uniform(rng, 0.25, 2), 1))
        cover = cover * ((frame.truth == 0) | (frame.truth > distance))
        colour = rng.uniform(0.8, 1.2, 3).astype(np.float32) * np.float32(log_uniform(rng, 0.05, 0.9))
        frame.image = frame.image + (cover * np.float32(min(rng.uniform(0, 3), 1)))[..., None] * (colour - frame.image)
        pole = (cover >= 0.5) & ((frame.truth > 0) | (depth > 0) | (frame.sky == SKY))
        depth = np.where(pole & (depth > 0), distance, depth)
        frame.truth, frame.sky = np.where(pole, distance, frame.truth), np.where(pole, np.int8(NOT_SKY), frame.sky)
    return depth


@spoiler("camera")
def vanished(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Erase the depth of some foreground objects and a margin around them, as if the camera could not measure them."""
    truth = frame.truth
    widest, narrowest = int(log_uniform(rng, 41, 171)) | 1, rng.choice((3, 5, 7, 9))  # object widths, in pixels
    behind = cv2.morphologyEx(truth, cv2.MORPH_CLOSE, np.ones((widest, widest)))
    front = (truth > 0) & (behind > log_uniform(rng, 1.06, 1.25) * truth)
    opened = cv2.morphologyEx(front.astype(np.uint8), cv2.MORPH_OPEN, np.ones((narrowest, narrowest)))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    area = stats[:, cv2.CC_STAT_AREA]
    chosen = (np.arange(count) > 0) & (area > 60) & (area < 0.45 * truth.size) & (rng.random(count) < 0.85)
    outside = cv2.distanceTransform((~chosen[np.asarray(labels, np.intp)]).astype(np.uint8), cv2.DIST_L2, 3)
    wander = 1 + rng.choice((0, 0.4)) * smooth_noise(rng, truth.shape, 12)
    things = outside <= rng.uniform(1, 8) * np.maximum(wander, 0)
    return (truth if things.any() and rng.random() < 0.5 else frame.depth) * ~things


@spoiler("camera")
def ragged(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Widen near objects and make their outlines wavy, as a stereo matcher's window does."""
    widened = nearest_nearby(frame.depth, rng.choice((1, 3, 3, 5, 7))) * (frame.depth > 0)
    return wobble(rng, widened, log_uniform(rng, 0.7, 3.5), log_uniform(rng, 5, 25), blend=False)


@spoiler("camera")
def ghosts(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Add small patches of much too near or far depth in and beside holes, like false stereo matches."""
    depth = frame.depth.copy()
    if rng.random() < 0.3:  # first cut holes at the brightest pixels, where glare would blind the camera
        grey = cv2.blur(frame.image[..., 1], (7, 7))
        depth[grey > np.quantile(grey, rng.uniform(0.85, 0.99))] = 0
    if not len(holes := np.flatnonzero((depth == 0) & (frame.truth > 0))):
        return frame.depth
    for at in rng.choice(holes, rng.integers(1, 10)):
        y, x = divmod(int(at), depth.shape[1])
        ratio = log_uniform(rng, *((0.05, 0.7), (1.4, 5), (5, 60))[rng.choice(3, p=(0.5, 0.3, 0.2))])
        tall, wide = (int(log_uniform(rng, 1, 22 if ratio > 5 else 9)) for _ in range(2))
        patch = depth[max(y - tall, 0) : y + tall, max(x - wide, 0) : x + wide]
        blob = smooth_noise(rng, patch.shape, 7) + 2 * (patch == 0) > 1.5
        false = frame.truth[y, x] * ratio * np.exp(rng.choice((0, 0.02, 0.2)) * smooth_noise(rng, patch.shape, 8))
        patch[blob] = false[blob]
    return depth


@spoiler("camera")
def rims(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Imitate resampling with interpolation, which blends the zeros of holes into the depths around them."""
    if rng.random() < 0.3:
        return cv2.blur(frame.depth, (int(rng.integers(2, 5)),) * 2)
    grid: np.ndarray = np.indices(frame.depth.shape, np.float32)[::-1]
    x, y = (along + (along * np.float32(rng.uniform(0, 1)) + np.float32(rng.random())) % 1 - 0.5 for along in grid)
    return cv2.remap(frame.depth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@spoiler("lidar")
def low(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Erase the upper part of the scan, as if the LiDAR saw only the bottom of the image."""
    rows = np.indices(frame.depth.shape)[0]
    return _out_of_view(frame, rows < np.quantile(rows[frame.depth > 0], rng.uniform(0.2, 0.8)))


@spoiler("lidar", "points", "grid", "camera")
def band(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Erase one horizontal or vertical stripe of the depth, often at the frame's border."""
    axis = rng.integers(2)
    position = np.indices(frame.depth.shape)[axis] / frame.depth.shape[axis]
    return _out_of_view(frame, np.abs(position - rng.choice((0, 1, rng.random()))) <= rng.uniform(0.08, 0.4))


@spoiler("lidar")
def dust(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Some pulses return early, from dust, rain or exhaust: all over the frame, or in clouds."""
    depth = frame.depth
    chance = log_uniform(rng, 0.003, 0.1) * np.exp(rng.choice((0, 0, 1)) * smooth_noise(rng, depth.shape, 50))
    reach = np.quantile(depth[depth > 0], 0.2) * log_uniform(rng, 0.12, 0.9)
    early = (reach * rng.uniform(rng.uniform(0.1, 0.6), 1, depth.shape)).astype(np.float32)
    return np.where((rng.random(depth.shape) < chance) & (early < 0.8 * depth), early, depth)


@spoiler("points", "grid", "camera")
def outliers(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    return with_outliers(rng, frame.depth, log_uniform(rng, 0.005, 0.05))


@spoiler("lidar")
def displaced(rng: np.random.Generator, frame: SensorFrame) -> np.ndarray:
    """Shift the image, as if taken a moment later. Dense scans get larger shifts, so the model trusts their edges."""
    frame.image = displace(rng, frame.image, log_uniform(rng, *((1, 5) if frame.full_scan else (0.4, 2))))
    if frame.full_scan:
        frame.image = cv2.GaussianBlur(frame.image, (0, 0), log_uniform(rng, 0.3, 1))
    return frame.depth


def _out_of_view(frame: SensorFrame, where: np.ndarray) -> np.ndarray:
    if frame.depth[~where].any():
        frame.covered = frame.covered & ~where
    return frame.depth * ~where
