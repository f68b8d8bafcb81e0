"""Make a poorer input from measured depth: fewer points, holes, or fewer pixels."""

import cv2
import numpy as np
from PIL.Image import Resampling, fromarray


def random_points(depth: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Keep `count` of the measured pixels, or all if there are fewer."""
    measured = np.flatnonzero(depth)
    keep = np.zeros(depth.size, bool)
    keep[rng.choice(measured, min(count, len(measured)), replace=False)] = True
    return depth * keep.reshape(depth.shape)


def blobs(size: tuple[int, int], share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask over `share` of the frame, in ragged patches about a twentieth of it across."""
    coarse, fine = (cv2.resize(rng.normal(size=(cells, cells)), size[::-1]) for cells in (16, 64))
    field = coarse + 0.3 * fine
    return field < np.quantile(field, share)


def pillow_resize(values: np.ndarray, size: tuple[int, int], how: Resampling = Resampling.BILINEAR) -> np.ndarray:
    """Anti-aliased, unlike OpenCV's. The benchmarks' published figures were taken with it."""
    return np.array(fromarray(values).resize(size[::-1], how))


def shrink(depth: np.ndarray, factor: float) -> np.ndarray:
    """Bicubic. A pixel that would draw on missing depth is missing."""
    size = max(round(depth.shape[0] / factor), 1), max(round(depth.shape[1] / factor), 1)
    small, measured = (pillow_resize(each, size, Resampling.BICUBIC) for each in (depth, np.sign(depth)))
    return np.where((np.abs(measured - 1) < 1e-4) & (small > 0), small, np.float32(0))
