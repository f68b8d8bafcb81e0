"""Make a poorer input from measured depth: fewer points, fewer LiDAR lines, holes, or fewer pixels."""

import cv2
import numpy as np
from PIL import Image

HIDDEN_RATIO = 1.15


def random_points(depth: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Keep `count` of the measured pixels, or all if there are fewer."""
    measured = np.flatnonzero(depth)
    keep = np.zeros(depth.size, bool)
    keep[generator.choice(measured, min(count, len(measured)), replace=False)] = True
    return depth * keep.reshape(depth.shape)


def blobs(size: tuple[int, int], share: float, generator: np.random.Generator) -> np.ndarray:
    """A mask over `share` of the frame, in ragged patches about a twentieth of it across."""
    coarse, fine = (cv2.resize(generator.normal(size=(cells, cells)), size[::-1]) for cells in (16, 64))
    field = coarse + 0.3 * fine
    return field < np.quantile(field, share)


def visible(depth: np.ndarray) -> np.ndarray:
    """Drop LiDAR points that lie well behind a neighbour: the scanner saw them past an edge, the camera did not."""
    far = np.finfo(np.float32).max / 2
    nearest = cv2.erode(np.where(depth > 0, depth, far), np.ones((7, 7), np.uint8))
    return depth * (depth < HIDDEN_RATIO * nearest)


def shrink(depth: np.ndarray, factor: float) -> np.ndarray:
    """Anti-aliased bicubic shrinking. A pixel that would draw on missing depth is missing."""
    size = (max(round(depth.shape[1] / factor), 1), max(round(depth.shape[0] / factor), 1))
    small, measured = (
        np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC))
        for plane in (depth, (depth > 0).astype(np.float32))
    )
    return np.where((np.abs(measured - 1) < 1e-4) & (small > 0), small, np.float32(0))
