"""Synthetic skies, and simulated lens, sensor and camera-software effects on H×W×3 images with values in 0..1."""

import cv2
import numpy as np

from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.textures import smooth_noise


def painted_sky(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Return a random H×W×3 sky, from clear to overcast. Values over 1 are brighter than the camera can record."""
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
    """Spill light from overexposed pixels (over 1) onto their neighbours. This thins poles and twigs, and adds haze."""
    excess = np.maximum(light - np.float32(1), 0)
    small = cv2.resize(excess, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    veil = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2) * np.float32(0.3 * rng.random() ** 2), light.shape[1::-1])
    return np.minimum(light, 1) + np.float32(0.5 * rng.random()) * cv2.blur(excess, (3, 3)) + veil


def photograph(rng: np.random.Generator, rendering: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """Make a rendering look photographed, by adding blur, a random gamma and sensor noise."""
    image = cv2.pow(cv2.GaussianBlur(rendering, (0, 0), softness * log_uniform(rng, 0.45, 1.2)), rng.uniform(0.6, 1.3))
    grain = rng.standard_normal((*image.shape[:2], 1), np.float32)
    return image + np.float32(log_uniform(rng, 0.002, 0.025)) * grain


def recolour(rng: np.random.Generator, image: np.ndarray, natural: bool = False) -> np.ndarray:
    """Randomise exposure, white balance and saturation. Unless `natural`, sometimes also swap the colour channels."""
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.6, 1.3)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * log_uniform(rng, 0.65, 1.35)
    if saturation:
        mixing = mixing[rng.permutation(3) if rng.random() < 0.15 and not natural else slice(None)]
        mixing = mixing * rng.uniform(0.9, 1.1, (3, 1))
    return np.clip(cv2.transform(image, mixing) + np.float32(rng.normal(0, 0.03)), 0, 1)


def as_saved(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Convert to 8 bits with a random tone curve, and sometimes dim, sharpen, blur or JPEG-compress the image."""
    tones = np.linspace(0, 1, 256) ** log_uniform(rng, 0.8, 1.25) * (rng.uniform(0.4, 1) if rng.random() < 0.12 else 1)
    saved = cv2.LUT(cv2.convertScaleAbs(image, alpha=255), np.rint(255 * tones).astype(np.uint8))
    if rng.random() < 0.25:
        amount = rng.uniform(-0.7, 1.2)
        saved = cv2.addWeighted(saved, 1 + amount, cv2.blur(saved, (3, 3)), -amount, 0)
    if rng.random() < 0.2:
        _, compressed = cv2.imencode(".jpg", saved, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))))
        return np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return saved


def displace(rng: np.random.Generator, image: np.ndarray, pixels: float) -> np.ndarray:
    """Shift the image randomly by about `pixels`, to imitate a calibration error between camera and depth sensor."""
    shift = np.c_[np.eye(2), rng.normal(0, pixels, 2) * (1, 0.6)]
    return cv2.warpAffine(image, shift, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _billows(rng: np.random.Generator, shape: tuple[int, int], wavelength: float) -> np.ndarray:
    return np.sum([smooth_noise(rng, shape, wavelength / 2**octave) / 1.8**octave for octave in range(4)], 0)
