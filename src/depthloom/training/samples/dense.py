"""Samples whose input is a dense map: a small one to upsample, or a depth camera's to denoise."""

import cv2
import numpy as np

from depthloom.geometry.maps import Size
from depthloom.models.atgv import AtgvConfig
from depthloom.synthetic import sensors
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.pictures import displace, photograph, recolour
from depthloom.training.samples import Sample, as_sample
from depthloom.training.samples.sources import SCENES, Pair, SourceSamples, crop, off_centre

# For upsampling, a recipe's "sensors" are the kinds of noise in `sensors.add_noise`. These are their default shares.
NYU_NOISES = {"none": 0.82, "constant": 0.06, "growing": 0.09, "inverse": 0.03}
OTHER_NOISES = {"none": 0.2, "constant": 0.34, "growing": 0.07, "inverse": 0.39}
NOISES = {"nyu": NYU_NOISES} | dict.fromkeys(("middlebury", "blocks", "clutter", "rooms"), OTHER_NOISES)
CAMERA_SHARES = {"stereo": 0.76, "structured-light": 0.11, "time-of-flight": 0.13}


class UpsamplingSamples(SourceSamples):
    """`depth` (1×h×w), `image` (3×H×W; black for none) and `truth` (1×H×W). Depth is 0 to 255, as in ATGV-Net."""

    sensors = NOISES

    def __call__(self, step: int, slot: int) -> Sample:
        rng, source, phones = self.generator(step, slot), self.source_at(step, slot), self.recipe.phones
        small, size = self._sizes(self.generator(step, 0, 1))
        factor = size[0] / small[0]
        # NYU's depth edges are blurred over a few pixels, so at small upsampling factors mostly use rendered scenes.
        if source == "nyu" and factor < 5 and rng.random() < 0.85:
            source = "clutter"
        # Most error is at depth edges, so draw a few crops of real frames and keep the one with the strongest edges.
        windows = [self.window(rng, source, size) for _ in range(1 if source in SCENES else rng.integers(1, 5))]
        image, truth = max(windows, key=lambda window: np.square(cv2.Laplacian(window[1], -1)).sum())
        # Skip NYU for phone samples: its depth edges are misaligned too, so it cannot teach the model to align them.
        if phones and source != "nyu" and 2.5 < factor < 12 and rng.random() < phones:
            depth = sensors.as_a_phone_sees(rng, np.maximum(truth, 1), small)
            return _flipped(rng, image=recolour(rng, image), depth=depth, truth=truth)
        depth = _shrunk(rng, truth, small, self.any_sensor(rng, source), source == "nyu")
        if source in SCENES and rng.random() < 0.3:
            image = displace(rng, image, log_uniform(rng, 0.3, 1.5))
        guided = rng.random() < (0.88 if factor > 5 else 0.6 if factor > 2.5 else 0.35)
        return _flipped(rng, image=recolour(rng, image) * guided, depth=depth, truth=truth)

    def window(self, rng: np.random.Generator, source: str, size: Size) -> Pair:
        if source == "nyu":
            image, depth = crop(rng, self.any_frame(rng, source), size, 1, blend_depth=True)
            return image, depth * 255
        if source == "middlebury":
            zoom = 1.0 if rng.random() < 0.5 else rng.uniform(1.5, 3)
            image, disparity = crop(rng, self.any_frame(rng, source), size, zoom)
            # Nearest-neighbour enlargement leaves jagged edges, which a median filter straightens.
            for _ in range(int(zoom - 0.3)):
                disparity = cv2.medianBlur(disparity, 5)
            disparity = cv2.bilateralFilter(disparity, 5, 1.5, 2) if zoom > 1.3 else disparity
            return image, np.maximum(disparity * np.float32(rng.uniform(0.7, 1.1)), 5)
        *_, image, depth = self.any_scene(rng, source, off_centre(rng, size, log_uniform(rng, 280, 1100), 0.33))
        depth = np.where(depth > 0, depth, depth.max() + 1e-3)
        values = 1 / depth if rng.random() < 0.75 else depth
        top = np.float32(rng.uniform(90, 235))
        # Sometimes compress the range towards its maximum, as the constant offset in stereo disparity maps does.
        flattening = np.float32(rng.choice((1, rng.uniform(0.2, 1))))
        return photograph(rng, image), np.maximum(top * (1 + flattening * (values / values.max() - 1)), 5)

    def _sizes(self, rng: np.random.Generator) -> tuple[Size, Size]:
        """Draw a batch's input and output sizes. The output grows with the factor, so the input is never too tiny."""
        usual = rng.choice((1, 2, 3, 4, 8, 16), p=(0.03, 0.13, 0.03, 0.28, 0.26, 0.27))
        down = usual if rng.random() < 0.8 else log_uniform(rng, 1, 16)
        across = down if rng.random() < 0.94 else np.clip(down * log_uniform(rng, 0.5, 2), 1, 16)
        tall, wide = (round(side * (down / 4) ** 0.4 / 16) * 16 or 16 for side in self.recipe.crop)
        return (max(1, round(tall / down)), max(1, round(wide / across))), (tall, wide)


class AtgvSamples(UpsamplingSamples):
    """ATGV-Net's samples: anti-aliased bicubic downsampling, noise of deviation 651 / value, and no image."""

    sensors = {source: {} for source in NOISES}  # noqa: RUF012

    def __call__(self, step: int, slot: int) -> Sample:
        rng, factor = self.generator(step, slot), self.recipe.config.get("factor", AtgvConfig.factor)
        _, truth = self.window(rng, self.source_at(step, slot), self.recipe.crop)
        small = sensors.shrink(truth, (truth.shape[0] // factor, truth.shape[1] // factor), "bicubic")
        return _flipped(rng, depth=sensors.add_noise(rng, small, "inverse").clip(1, 255), truth=truth)


class DenoisingSamples(SourceSamples):
    """`image` (3×H×W; black for none); `depth` (holes already filled), `truth`, `measured` and `weight` (1×H×W)."""

    sensors = dict.fromkeys(("middlebury", "clutter", "rooms"), CAMERA_SHARES)

    def __call__(self, step: int, slot: int) -> Sample:
        rng, source = self.generator(step, slot), self.source_at(step, slot)
        image, truth, known = self._window(rng, source)
        depth, measured = truth, np.ones(truth.shape, bool)
        if rng.random() < 0.93:
            strength = log_uniform(rng, 0.0007, 0.008) if rng.random() < 0.7 else log_uniform(rng, 0.0002, 0.02)
            depth = sensors.CAMERAS[self.any_sensor(rng, source)](rng, truth, image, strength)
            depth = sensors.realigned(rng, depth.astype(np.float32)) if rng.random() < 0.5 else depth
            if rng.random() < 0.3:
                measured = sensors.camera_holes(rng, truth, image) > 0
                depth = np.where(measured, depth, sensors.filled(rng, truth, depth, measured, strength))
        if rng.random() < (0.7 if depth is not truth else 0.25):
            millimetre = np.median(truth) / log_uniform(rng, 500, 5000)
            depth = np.where(measured, sensors.rounded(depth, millimetre), depth)
        if rng.random() < 0.35:
            image = displace(rng, image, log_uniform(rng, 0.4, 3))
        layers = {"depth": depth, "truth": truth, "measured": measured, "weight": known * np.where(measured, 1, 0.2)}
        return as_sample(layers | {"image": recolour(rng, image) * (rng.random() < 0.8)}, *rng.choice((1, -1), 2))

    def _window(self, rng: np.random.Generator, source: str) -> tuple[np.ndarray, ...]:
        """Return a random crop as (image, true depth, mask of the pixels whose depth is known)."""
        size = self.recipe.crop
        if source == "middlebury":
            zoom = 1.0 if rng.random() < 0.5 else rng.uniform(1.1, 2)
            windows = [crop(rng, self.any_frame(rng, source), size, zoom) for _ in range(rng.integers(1, 4))]
            image, disparity = max(windows, key=lambda window: np.count_nonzero(abs(cv2.Laplacian(window[1], -1)) > 3))
            disparity = cv2.medianBlur(disparity, 3) if zoom > 1 else disparity
            # Smooth away the steps of Middlebury's 8-bit disparity, or the model would learn to keep such noise.
            for _ in range(3):
                disparity = cv2.bilateralFilter(disparity, 7, 1.0, 2.5)
            return image, 1 / (disparity + np.float32(log_uniform(rng, 40, 400))), disparity > 0
        *_, image, depth = self.any_scene(rng, source, off_centre(rng, size, log_uniform(rng, 130, 750), 0.4))
        inverse = 1 / np.where(depth > 0, depth, 1.5 * depth.max() + 1e-3)
        # Adding a constant to inverse depth keeps planes flat, and shrinks depth edges until they resemble noise.
        inverse += np.median(inverse) * np.float32(rng.choice((0, log_uniform(rng, 0.2, 6))))
        return photograph(rng, image), 1 / inverse, np.ones(size, bool)


def _shrunk(rng: np.random.Generator, truth: np.ndarray, size: Size, kind: str, is_nyu: bool) -> np.ndarray:
    clean = kind == "none"
    is_usual = rng.random() < (0.4 if clean and not is_nyu else 0.8)
    resampler = ("area" if is_nyu else "bicubic") if is_usual else rng.choice(sensors.RESAMPLERS)
    depth = sensors.shrink(truth, size, resampler)
    if not is_nyu and rng.random() < (0.25 if clean else 0.03):
        depth = sensors.wobble(rng, depth, rng.uniform(0.15, 0.5), rng.uniform(1, 4), blend=True)
    strength = log_uniform(rng, 0.8, 1.25) if rng.random() < 0.65 else log_uniform(rng, 0.05, 2)
    depth = sensors.add_noise(rng, depth, kind, strength)
    depth = np.maximum(depth.round() if rng.random() < (0.2 if clean else 0.6) else depth, 1)
    return sensors.with_holes(rng, depth) if rng.random() < 0.08 else depth


def _flipped(rng: np.random.Generator, **layers: np.ndarray) -> Sample:
    return as_sample(layers, *rng.choice((1, -1), 2, p=(0.6, 0.4)))
