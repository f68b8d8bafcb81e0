"""Small, noisy depth maps. A model trained on one resampler or one kind of noise fails on the others."""

import cv2
import numpy as np
from PIL import Image

from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.textures import smooth_noise

RESAMPLERS = ("bicubic", "area", "triangle", "nearest", "aliased-linear", "aliased-cubic", "soft")


def shrink(truth: np.ndarray, size: tuple[int, int], resampler: str) -> np.ndarray:
    """`bicubic` and `triangle` are anti-aliased; `soft` is blurred further, as a phone's depth is."""
    if resampler in ("bicubic", "triangle"):
        how = Image.Resampling.BICUBIC if resampler == "bicubic" else Image.Resampling.BILINEAR
        return np.array(Image.fromarray(truth).resize(size[::-1], how))
    flags = {"nearest": cv2.INTER_NEAREST_EXACT, "aliased-linear": cv2.INTER_LINEAR, "aliased-cubic": cv2.INTER_CUBIC}
    small = cv2.resize(truth, size[::-1], interpolation=flags.get(resampler, cv2.INTER_AREA))
    return cv2.GaussianBlur(small, (0, 0), 0.65) if resampler == "soft" else small


def wobble(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Edges that wander by a fraction of a pixel, as those of a phone or a stereo camera do."""
    y, x = np.indices(values.shape, np.float32)
    amount, wavelength = rng.uniform(0.15, 0.5), rng.uniform(1, 4)
    x, y = (axis + amount * smooth_noise(rng, values.shape, wavelength) for axis in (x, y))
    return cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def as_a_phone_sees(rng: np.random.Generator, truth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A phone's map comes out of a network: smooth, with low edges soft, and all of them up to two pixels astray."""
    factor = truth.shape[0] / size[0]
    amount, wavelength, offset = log_uniform(rng, 0.12, 0.6), log_uniform(rng, 2, 12), log_uniform(rng, 0.1, 0.6)
    y, x = (
        axis + factor * (amount * smooth_noise(rng, truth.shape, factor * wavelength) + float(rng.normal(0, offset)))
        for axis in np.indices(truth.shape, np.float32)
    )
    small = shrink(cv2.remap(truth, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE), size, "area")
    if rng.random() < 0.6:
        low, high = (extreme(small, np.ones((3, 3))) for extreme in (cv2.erode, cv2.dilate))
        side = np.tanh(rng.uniform(1, 4) * (2 * small - low - high) / (high - low + 1e-6))
        tall = (10 * (1 - low / high) - 0.5).clip(0, 1)
        small = small + (0.5 * (low + high + side * (high - low)) - small) * tall
    lowest_sharp_step = log_uniform(rng, 0.02, 0.5)
    blurred = cv2.bilateralFilter(np.log(small), 7, lowest_sharp_step, rng.uniform(0.4, 1.2))
    return np.exp(blurred + np.float32(log_uniform(rng, 2e-4, 2e-3)) * smooth_noise(rng, size, rng.uniform(1, 5)))


def add_noise(rng: np.random.Generator, values: np.ndarray, kind: str, strength: float = 1.0) -> np.ndarray:
    """For values from 0 to 255. `inverse` at strength 1 is ATGV-Net's deviation of 651 / value."""
    if kind == "none":
        return values
    deviation = {
        "constant": np.float32(5.5),
        "growing": 3 * (values / values.mean()).clip(0, 3) ** rng.integers(1, 3),
        "inverse": 651 / np.maximum(values, 10),
    }[kind]
    correlated = kind != "inverse" and rng.random() < 0.12
    noise = smooth_noise(rng, values.shape, 2) if correlated else rng.standard_normal(values.shape, np.float32)
    return values + np.float32(strength) * deviation.astype(np.float32) * noise


def with_holes(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    blobs = smooth_noise(rng, values.shape, log_uniform(rng, 2, 16)) > rng.uniform(0.9, 2)
    speckle = rng.random(values.shape) < rng.choice((0, 0.02, 0.15))
    steps = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0.15 * values
    holes = blobs | speckle | (steps & (rng.random() < 0.3))
    return values if holes.mean() > 0.7 else values * ~holes
