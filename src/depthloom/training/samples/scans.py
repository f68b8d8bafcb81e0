"""Real LiDAR scans. Most have no truth, so a sample shows the model some of the points and scores it on the rest."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.geometry.hidden import hidden_points, nearest_nearby, unoccluded
from depthloom.geometry.maps import Size
from depthloom.io.depth import read_depth
from depthloom.io.image import read_image
from depthloom.io.units import PRESETS
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.spoilers import NOT_SKY, UNLABELLED, SensorFrame
from depthloom.training.recipe import Recipe

TRUTH = -1  # the `line` value that marks a ground-truth point, as opposed to a scanned one


class ProjectedScan(NamedTuple):
    """An image, and the N points that land in it, farthest first."""

    image: np.ndarray
    pixels: np.ndarray  # N×2: row and column
    depth: np.ndarray
    line: np.ndarray
    visible: np.ndarray  # True if no much nearer point lies beside this one, so the camera surely sees it
    surface: np.ndarray  # the point's depth or, if a nearer object hides it from the camera, that object's depth


@lru_cache(1024)
def read_scan(image: Path) -> ProjectedScan:
    """Read the scan of `image`: from KITTI's object layout, or from `NAME.png` (metres × 256) beside `NAME.jpg`."""
    if image.parent.name == "image_2":
        points, calibration = (image.parents[1] / f"{kind}/{image.stem}" for kind in ("velodyne", "calib"))
        inputs = Inputs(points.with_suffix(".bin"), [image], calibration.with_suffix(".txt"))
    else:
        inputs = Inputs(image.with_suffix(".png"), [image], unit=PRESETS["kitti"])
    (frame,) = open_inputs(inputs, "score")
    depth = frame.measured
    assert frame.image is not None
    pixels = _farthest_first(depth, image)
    at = tuple(pixels.T)
    visible = unoccluded(depth)[at] > 0
    surface = np.where(hidden_points(depth)[at] & ~visible, nearest_nearby(depth)[at], depth[at])
    # If the frame has no scan line numbers, treat each pair of image rows as one line.
    line = pixels[:, 0] // 2 if frame.lines is None else frame.lines[at]
    return ProjectedScan(frame.image, pixels, depth[at], line.astype(np.int16), visible, surface)


@lru_cache(256)
def read_scan_with_truth(image: Path) -> ProjectedScan:
    """Read `rgb.jpg`, and the `sparse_depth.png` and `gt_depth.png` beside it (metres × 256)."""
    maps = np.stack([read_depth(image.with_name(f"{name}_depth.png")).values / 256 for name in ("sparse", "gt")])
    places = _farthest_first(maps, image)
    depth = maps[tuple(places.T)].astype(np.float32)
    return ProjectedScan(read_image(image), places[:, 1:], depth, TRUTH * places[:, 0], depth > 0, depth)


def _farthest_first(depth: np.ndarray, image: Path) -> np.ndarray:
    """Return the measured pixels' indices, farthest first, so the nearest is written last if points share a pixel."""
    if not depth.any():
        raise InputError(f"the scan of {image} has no point in the image; remove that frame.")
    return np.argwhere(depth)[np.argsort(-depth[depth > 0], kind="stable")].astype(np.int16)


def scan_window(rng: np.random.Generator, scan: ProjectedScan, size: Size) -> ProjectedScan:
    """Take a random crop around some of the points, often slightly zoomed and rotated. Its image is scaled to 0..1."""
    zoom, tilt = (1.0, 0.0) if rng.random() < 0.4 else (log_uniform(rng, 0.7, 1.35), rng.normal(0, 1.5))
    # Centre on the topmost of three random points: most points are on the road, but most error is on objects above it.
    centre = min(scan.pixels[rng.integers(len(scan.pixels), size=3)].tolist()) + rng.normal(0, 0.15, 2) * size
    margin = np.minimum(np.array(size) / zoom, scan.image.shape[:2]) / 2
    row, column = np.rint(np.clip(centre, margin, scan.image.shape[:2] - margin))
    warp = cv2.getRotationMatrix2D((column, row), tilt, zoom)
    warp[:, 2] += size[1] // 2 - column, size[0] // 2 - row
    image = cv2.warpAffine(scan.image, warp, size[::-1], borderMode=cv2.BORDER_REFLECT) / np.float32(255)
    pixels = np.rint(scan.pixels[:, ::-1] @ warp[:, :2].T + warp[:, 2]).astype(np.intp)[:, ::-1]
    inside = ((pixels >= 0) & (pixels < size)).all(1)
    return ProjectedScan(image, pixels[inside], *(each[inside] for each in scan[2:]))


def split_scan(rng: np.random.Generator, scan: ProjectedScan, line_step: int, recipe: Recipe) -> SensorFrame:
    """Divide the scan's points into an input and a truth. `line_step` is its lines per line of a 64-line LiDAR."""
    sensor, full_scan = "lidar", True
    if (scan.line == TRUTH).any():
        shown, scored = scan.line != TRUTH, scan.line == TRUTH
    elif recipe.full_scans and rng.random() < recipe.full_scans:
        period = rng.integers(4, 9)
        shown = scan.line // line_step % period != rng.integers(period)
        shown &= rng.random(len(shown)) > rng.uniform(0, 0.1)
        # Score every point: `visible` omits the background beside objects, so the model would learn to widen them.
        scored = np.ones_like(shown)
    else:
        (shown, sensor), full_scan = _thinned(rng, scan, line_step), False
        scored = scan.visible | (shown & (scan.surface < scan.depth) & recipe.see_through)
    depth, truth = np.zeros((2, *scan.image.shape[:2]), np.float32)
    depth[tuple(scan.pixels[shown].T)] = scan.depth[shown]
    truth[tuple(scan.pixels[scored].T)] = scan.surface[scored]
    sky = np.where(truth > 0, NOT_SKY, UNLABELLED).astype(np.int8)
    return SensorFrame(scan.image, depth, truth, sky, np.ones(sky.shape, bool), sensor, full_scan)


def _thinned(rng: np.random.Generator, scan: ProjectedScan, line_step: int) -> tuple[np.ndarray, str]:
    """Imitate a sparser sensor. Returns a mask of the points to keep, and the sensor's kind ("lidar" or "points")."""
    pattern = rng.random()
    period = rng.choice((2, 3, 4, 6, 8, 16), p=(0.13, 0.1, 0.55, 0.06, 0.08, 0.08)) * line_step
    lines = scan.line % period == rng.integers(period)
    if pattern < 0.12:
        return ~lines if rng.random() < 0.4 else rng.random(len(lines)) < rng.uniform(0.7, 0.92), "lidar"
    if pattern < 0.35:
        return scan.visible & (rng.random(len(lines)) < log_uniform(rng, 0.003, 0.08)), "points"
    return lines & scan.visible if pattern < 0.45 else lines, "lidar"
