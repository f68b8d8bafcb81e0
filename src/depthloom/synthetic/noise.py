"""What sensors of dense depth do to a true map. A model trained on one resampler or one noise fails on the others.

A depth camera's noise comes in blotches and bands. Its `strength` is the relative error at the median depth.
"""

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
    """A phone's map comes out of a network: it is smooth, small steps are blurred, and edges are up to 2 pixels off."""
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


def stereo(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Matching windows make blotches, and sub-pixel matching is drawn to whole disparities, which makes ripples."""
    true = np.median(depth) / depth
    error = _blotches(rng, depth.shape) * _patchy(rng, depth.shape) * true ** rng.uniform(0, 1)
    if rng.random() < 0.6:
        phase = (true / strength + rng.uniform(0, 1) * error) / log_uniform(rng, 8, 50)
        error = error + _ripples(rng, phase)
    if rng.random() < 0.4:
        error = error + _ripples(rng, _across_bands(rng, depth.shape) + rng.uniform(0, 0.04) * error)
    disparity = np.maximum(true + strength * error, 0.5 * true)
    if rng.random() < 0.35:
        disparity = _stepped(disparity, strength * log_uniform(rng, 0.2, 2))
    return np.median(depth) / disparity


def structured_light(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Disparity in coarse steps, with ragged borders between them, and a shift for each band of columns."""
    disparity = np.median(depth) / depth
    bands = np.repeat(rng.normal(0, 0.3 * rng.integers(2), depth.shape[1]), rng.integers(8, 60))[: depth.shape[1]]
    error = log_uniform(rng, 0.2, 1) * _blotches(rng, depth.shape) + bands.astype(np.float32)
    noisy = np.maximum(disparity + strength * error, 0.5 * disparity)
    return np.median(depth) / _stepped(noisy, strength * rng.uniform(1.5, 3.5))


def time_of_flight(rng: np.random.Generator, depth: np.ndarray, image: np.ndarray, strength: float) -> np.ndarray:
    """Nearly white noise, stronger on dark things and far away."""
    white = _unit(cv2.GaussianBlur(rng.standard_normal(depth.shape, np.float32), (0, 0), log_uniform(rng, 0.2, 1)))
    darkness = (0.5 / (cv2.blur(image.mean(2), (3, 3)).clip(0, 1) + 0.1)) ** rng.uniform(0, 0.6)
    error = (white + rng.uniform(0, 0.7) * _blotches(rng, depth.shape)) * darkness
    return depth * np.exp(strength * error * (depth / np.median(depth)).clip(0.2, 4) ** rng.uniform(-0.5, 1))


CAMERAS = {"stereo": stereo, "structured-light": structured_light, "time-of-flight": time_of_flight}


def filled(
    rng: np.random.Generator, truth: np.ndarray, noisy: np.ndarray, measured: np.ndarray, strength: float
) -> np.ndarray:
    """A completion model's answer in holes: smooth, with the error of each rim carried inwards."""
    reach = rng.uniform(1.5, 4)
    error, share = (
        cv2.GaussianBlur(each.astype(np.float32), (0, 0), reach)
        for each in (np.log(noisy / truth) * measured, measured)
    )
    drift = strength * (smooth_noise(rng, truth.shape, 25) + rng.uniform(0, 0.3) * smooth_noise(rng, truth.shape, 2))
    return truth * np.exp(error / (share + 0.05) + drift * (1 - share))


def realigned(rng: np.random.Generator, depth: np.ndarray) -> np.ndarray:
    """As after registration to a colour camera with more pixels: some rows and columns repeat."""
    zoom = rng.uniform(1.05, 2.2)
    rows, columns = (((np.arange(side) + rng.uniform(0, 9)) // zoom + 0.5) * zoom for side in depth.shape)
    rows, columns = ((each - (each - np.arange(len(each))).mean()).astype(np.float32) for each in (rows, columns))
    x, y = np.meshgrid(columns, rows)
    moved = cv2.remap(depth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.where(abs(moved / depth - 1) < 0.015, moved, depth)


def _blotches(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Noise of deviation 1 in blotches of three sizes, often stretched along an axis, sometimes with sharp rims."""
    total = np.zeros(shape, np.float32)
    stretch = np.exp(rng.normal(0, 0.35))
    for low, high, least in ((0.4, 1.3, 0.05), (1.1, 3, 0.4), (3, 9, 0.15)):
        size, aspect = log_uniform(rng, low, high), stretch * np.exp(rng.normal(0, 0.25))
        field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), size * aspect, sigmaY=size / aspect)
        total += log_uniform(rng, least, 1) * _unit(field)
    if rng.random() < 0.35:
        total = cv2.medianBlur(total + 0.5 * total.std() * np.sign(smooth_noise(rng, shape, rng.uniform(3, 8))), 3)
    return _unit(total)


def _ripples(rng: np.random.Generator, phase: np.ndarray) -> np.ndarray:
    """A periodic error in `phase`, of period 1: a sine, or a sawtooth that may overshoot."""
    phase = (phase + rng.random()).astype(np.float32)
    if rng.random() < 0.25:
        return rng.uniform(0.3, 2) * np.sin(2 * np.pi * phase)
    teeth = cv2.GaussianBlur(1 - 2 * (phase % 1), (0, 0), log_uniform(rng, 0.2, 1.2)) * rng.choice((1, 1, -1))
    teeth = teeth - rng.choice((0, rng.random())) * cv2.GaussianBlur(teeth, (0, 0), log_uniform(rng, 1.5, 8))
    return log_uniform(rng, 0.8, 5) * teeth * _patchy(rng, phase.shape)


def _across_bands(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A phase that rises by 1 from each parallel band to the next. Most bands lie nearly along rows or columns."""
    angle = rng.choice((0, np.pi / 2)) + rng.normal(0, 0.1 if rng.random() < 0.7 else 1)
    y, x = np.indices(shape, np.float32)
    return (y * np.cos(angle) + x * np.sin(angle)) / log_uniform(rng, 10, 70)


def _patchy(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.exp(rng.uniform(0, 0.55) * smooth_noise(rng, shape, log_uniform(rng, 5, 80)))


def _stepped(disparity: np.ndarray, step: float) -> np.ndarray:
    return np.maximum(np.rint(disparity / step), 1) * np.float32(step)


def _unit(field: np.ndarray) -> np.ndarray:
    return field / (field.std() + np.float32(1e-12))
