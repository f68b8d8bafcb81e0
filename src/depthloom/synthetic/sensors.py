"""What point sensors and depth cameras leave of a true depth map. In every map, 0 is unmeasured."""

import cv2
import numpy as np

from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.textures import smooth_noise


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
    """A dense map less shadows beside edges, unlit surfaces, blobs, streaks and bands at the border."""
    shape = truth.shape
    ragged = smooth_noise(rng, shape, rng.uniform(3, 10))
    holes = np.zeros(shape, bool)
    for _ in range(rng.integers(1, 3)):
        field = smooth_noise(rng, shape, log_uniform(rng, 12, 110))
        holes |= field + rng.uniform(0, 0.25) * ragged > rng.uniform(0.6, 1.9)
    if rng.random() < 0.6:  # the outlines of things that are not in this frame's truth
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
