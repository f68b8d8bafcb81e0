"""Real outdoor frames to train on: photographs with their sky marked, and LiDAR scans with their lines numbered."""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.evaluation import thinning
from depthloom.geometry.visibility import hidden_points
from depthloom.io.depth import read_depth
from depthloom.io.image import read_image
from depthloom.io.units import PRESETS
from depthloom.synthetic.builder import log_uniform

SKY, SOLID, UNLABELLED = 1, 0, -1
CAMVID_SKY, CAMVID_VOID = 0, 11
# The line of a point that is ground truth, and no part of the scan.
TRUTH = -1
Size = tuple[int, int]


class Photo(NamedTuple):
    image: np.ndarray  # H×W×3
    sky: np.ndarray  # H×W int8: SKY, SOLID or UNLABELLED


class Scan(NamedTuple):
    """An image, and the points that land in it, farthest first."""

    image: np.ndarray
    pixels: np.ndarray  # (row, column)
    depth: np.ndarray
    line: np.ndarray
    visible: np.ndarray  # whether the camera surely sees it too: nothing much nearer lies beside it
    surface: np.ndarray  # its depth or, if nearer points surround it, theirs


@functools.lru_cache(2048)
def read_photo(labels: Path) -> Photo:
    """`NAME.jpg` with `NAME_sky.png` (255 is sky, 0 is not, the rest unknown), or with CamVid's `NAME_labels.png`."""
    name, _, kind = labels.stem.rpartition("_")
    values = read_depth(labels).values
    if kind == "labels":
        sky = np.where(values == CAMVID_VOID, UNLABELLED, values == CAMVID_SKY)
    else:
        sky = np.where(values % 255, UNLABELLED, values == 255)
    return Photo(read_image(labels.with_name(f"{name}.jpg")), sky.astype(np.int8))


@functools.lru_cache(1024)
def read_scan(image: Path) -> Scan:
    """In KITTI's object layout, or as `NAME.jpg` with the projected scan as `NAME.png`, in metres × 256."""
    if image.parent.name == "image_2":
        points, calibration = (image.parents[1] / f"{kind}/{image.stem}" for kind in ("velodyne", "calib"))
        inputs = Inputs(points.with_suffix(".bin"), [image], calibration.with_suffix(".txt"))
    else:
        inputs = Inputs(image.with_suffix(".png"), [image], unit=PRESETS["kitti"])
    (frame,) = open_inputs(inputs, "score")
    assert frame.image is not None and frame.depth is not None
    pixels = np.argwhere(frame.depth)
    pixels = pixels[np.argsort(-frame.depth[frame.depth > 0], kind="stable")]
    at = tuple(pixels.T)
    visible = thinning.visible(frame.depth)[at] > 0
    front = cv2.erode(np.where(frame.depth > 0, frame.depth, frame.depth.max()), np.ones((7, 7), np.uint8))
    surface = np.where(hidden_points(frame.depth)[at] & ~visible, front[at], frame.depth[at])
    # Where a LiDAR's lines lie as close as pixels, pairs of rows stand for them.
    line = pixels[:, 0] // 2 if frame.lines is None else frame.lines[at]
    return Scan(frame.image, pixels.astype(np.int16), frame.depth[at], line.astype(np.int16), visible, surface)


@functools.lru_cache(256)
def read_scan_with_truth(image: Path) -> Scan:
    """`rgb.jpg`, with `sparse_depth.png` and `gt_depth.png` beside it in metres × 256."""
    maps = np.stack([read_depth(image.with_name(f"{name}_depth.png")).values / 256 for name in ("sparse", "gt")])
    order = np.argsort(-maps[maps > 0], kind="stable")
    places, depth = np.argwhere(maps)[order].astype(np.int16), maps[maps > 0][order].astype(np.float32)
    return Scan(read_image(image), places[:, 1:], depth, TRUTH * places[:, 0], np.ones(len(depth), bool), depth)


def photo_window(rng: np.random.Generator, photo: Photo, size: Size, upper_share: float = 1.0) -> Photo:
    """A window on the `upper_share` of the photograph, from all of it to a close view. Its image is from 0 to 1."""
    height, width = max(1, round(upper_share * photo.sky.shape[0])), photo.sky.shape[1]
    widest = min(height / size[0], width / size[1])
    step = log_uniform(rng, min(0.75, widest), widest)
    tall, wide = (max(1, int(step * side * rng.uniform(0.85, 1))) for side in size)
    top, left = int((height - tall) * rng.random() ** 1.5), rng.integers(width - wide + 1)
    image, sky = (layer[top : top + tall, left : left + wide] for layer in photo)
    image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if step > 1.4 else cv2.INTER_LINEAR)
    return Photo(image / np.float32(255), cv2.resize(sky, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT))


def scan_window(rng: np.random.Generator, scan: Scan, size: Size) -> Scan:
    """A window that holds some of the points, often a little zoomed and tilted. Its image is from 0 to 1."""
    zoom, tilt = (1.0, 0.0) if rng.random() < 0.4 else (log_uniform(rng, 0.7, 1.35), rng.normal(0, 1.5))
    # Most of the error is in the upper lines, which see far things, and most of the points are on the road.
    centre = min(scan.pixels[rng.integers(len(scan.pixels), size=3)].tolist()) + rng.normal(0, 0.15, 2) * size
    margin = np.minimum(np.array(size) / zoom, scan.image.shape[:2]) / 2
    row, column = np.rint(np.clip(centre, margin, scan.image.shape[:2] - margin))
    warp = cv2.getRotationMatrix2D((column, row), tilt, zoom)
    warp[:, 2] += size[1] // 2 - column, size[0] // 2 - row
    image = cv2.warpAffine(scan.image, warp, size[::-1], borderMode=cv2.BORDER_REFLECT) / np.float32(255)
    pixels = np.rint(scan.pixels[:, ::-1] @ warp[:, :2].T + warp[:, 2]).astype(np.intp)[:, ::-1]
    inside = ((pixels >= 0) & (pixels < size)).all(1)
    return Scan(image, pixels[inside], *(each[inside] for each in scan[2:]))
