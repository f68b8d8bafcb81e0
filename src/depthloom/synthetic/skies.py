"""Skies, and what their brightness does to a photograph."""

import cv2
import numpy as np

from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.textures import smooth_noise


def painted_sky(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """H×W×3, from clear to overcast. Values over 1 are brighter than the camera can record."""
    small = (size[0] // 2 + 1, size[1] // 2 + 1)
    height = np.linspace(1, 0, small[0], dtype=np.float32)[:, None, None]
    blue = rng.random() ** 0.7 * (0.35 + 0.65 * height) * np.array((0.8, rng.uniform(0.35, 0.55), 0.05), np.float32)
    glow = (1 - height) * np.array((0, 0.25, 0.55), np.float32) * (rng.random() < 0.1)
    sky = np.broadcast_to((1 - blue) * (1 - glow), (*small, 3))
    if rng.random() < 0.65:
        stretched, size_of_clouds = (small[0] * int(rng.integers(1, 4)), small[1]), log_uniform(rng, 20, 90)
        cover, shade = (cv2.resize(_billows(rng, stretched, size_of_clouds), small[::-1]) for _ in range(2))
        cover = np.clip((cover + rng.normal(0.3, 1)) * log_uniform(rng, 0.3, 2), 0, 1)[..., None]
        grey = rng.uniform(0.6, 1.1) + rng.uniform(0, 0.2) * shade[..., None]
        sky = sky + cover * (grey * np.array((rng.uniform(0.8, 1), 0.98, 1), np.float32) - sky)
    return cv2.resize(np.float32(log_uniform(rng, 0.5, 2.2)) * sky.astype(np.float32), size[::-1])


def with_glare(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    """Light beyond white spills over its neighbours, which thins poles and twigs, and veils the rest."""
    excess = np.maximum(light - np.float32(1), 0)
    small = cv2.resize(excess, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    veil = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2) * np.float32(0.3 * rng.random() ** 2), light.shape[1::-1])
    return np.minimum(light, 1) + np.float32(0.5 * rng.random()) * cv2.blur(excess, (3, 3)) + veil


def _billows(rng: np.random.Generator, shape: tuple[int, int], wavelength: float) -> np.ndarray:
    return np.sum([smooth_noise(rng, shape, wavelength / 2**octave) / 1.8**octave for octave in range(4)], 0)
