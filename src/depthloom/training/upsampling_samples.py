"""Samples for the upsamplers. Maps are from 0 to 255, as the paper's noise model needs."""

import cv2
import numpy as np

from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.indoors import blocks, clutter, room
from depthloom.synthetic.low_resolution import (
    NOISES,
    RESAMPLERS,
    add_noise,
    as_a_phone_sees,
    shrink,
    with_holes,
    wobble,
)
from depthloom.synthetic.raycast import Pinhole, render
from depthloom.training.completion_samples import Sample
from depthloom.training.frames import Pictured, RealFrames, crop, displace, photograph, recolour

Size = tuple[int, int]
SCENES = {"blocks": blocks, "clutter": clutter, "rooms": room}
SOURCES = ("nyu", "middlebury", *SCENES)


def draw_sizes(rng: np.random.Generator, crop_size: Size) -> tuple[Size, Size]:
    """The input's and the output's size for one batch. Windows grow with the factor, to keep some context."""
    usual = rng.choice((1, 2, 3, 4, 8, 16), p=(0.03, 0.13, 0.03, 0.28, 0.26, 0.27))
    factor = usual if rng.random() < 0.8 else log_uniform(rng, 1, 16)
    factors = (factor, factor if rng.random() < 0.94 else np.clip(factor * log_uniform(rng, 0.5, 2), 1, 16))
    tall, wide = (round(side * (factor / 4) ** 0.4 / 16) * 16 or 16 for side in crop_size)
    return (max(1, round(tall / factors[0])), max(1, round(wide / factors[1]))), (tall, wide)


def upsampling_sample(
    rng: np.random.Generator, real: RealFrames, source: str, small: Size, size: Size, phones: float = 0.0
) -> Sample:
    """`depth` (1×h×w), `image` (3×H×W; black for none) and `truth` (1×H×W)."""
    # NYU's edges are a few pixels wide, so it has little to teach at small factors and much at large ones.
    if source == "nyu" and size[0] < 5 * small[0] and rng.random() < 0.85:
        source = "clutter"
    # The error is at the edges, so of a few real windows the one with the most is taken.
    windows = [_frame(rng, real, source, size) for _ in range(1 if source in SCENES else rng.integers(1, 5))]
    image, truth = max(windows, key=lambda window: np.square(cv2.Laplacian(window.depth, -1)).sum())
    # NYU's own edges are astray, so it cannot teach where they belong.
    if phones and source != "nyu" and 2.5 < size[0] / small[0] < 12 and rng.random() < phones:
        depth = as_a_phone_sees(rng, np.maximum(truth, 1), small)
        return _arranged(rng, image=recolour(rng, image), depth=depth, truth=truth)
    noise = rng.choice(NOISES, p=(0.82, 0.06, 0.09, 0.03) if source == "nyu" else (0.2, 0.34, 0.07, 0.39))
    usual = "area" if source == "nyu" else "bicubic"
    depth = shrink(
        truth,
        small,
        usual if rng.random() < (0.4 if noise == "none" and source != "nyu" else 0.8) else rng.choice(RESAMPLERS),
    )
    if source != "nyu" and rng.random() < (0.25 if noise == "none" else 0.03):
        depth = wobble(rng, depth)
    depth = add_noise(
        rng, depth, noise, log_uniform(rng, 0.8, 1.25) if rng.random() < 0.65 else log_uniform(rng, 0.05, 2)
    )
    depth = np.maximum(depth.round() if rng.random() < (0.2 if noise == "none" else 0.6) else depth, 1)
    if rng.random() < 0.08:
        depth = with_holes(rng, depth)
    if source in SCENES and rng.random() < 0.3:
        image = displace(rng, image, log_uniform(rng, 0.3, 1.5))
    guided = rng.random() < (0.88 if size[0] > 5 * small[0] else 0.6 if size[0] > 2.5 * small[0] else 0.35)
    return _arranged(rng, image=recolour(rng, image) * guided, depth=depth, truth=truth)


def paper_sample(rng: np.random.Generator, real: RealFrames, source: str, factor: int, size: Size) -> Sample:
    """ATGV-Net's own: anti-aliased bicubic, noise of deviation 651 / value, and no image."""
    truth = _frame(rng, real, source, size).depth
    depth = add_noise(rng, shrink(truth, (size[0] // factor, size[1] // factor), "bicubic"), "inverse")
    return _arranged(rng, depth=depth.clip(1, 255), truth=truth)


def _frame(rng: np.random.Generator, real: RealFrames, source: str, size: Size) -> Pictured:
    if source == "nyu":
        image, depth = crop(rng, real.nyu(rng), size, 1, blend_depth=True)
        return Pictured(image, depth * 255)
    if source == "middlebury":
        zoom = 1.0 if rng.random() < 0.5 else rng.uniform(1.5, 3)
        image, disparity = crop(rng, real.middlebury(rng), size, zoom, blend_depth=False)
        # Enlarging leaves stairs along edges, which a median straightens.
        for _ in range(int(zoom - 0.3)):
            disparity = cv2.medianBlur(disparity, 5)
        if zoom > 1.3:
            disparity = cv2.bilateralFilter(disparity, 5, 1.5, 2)
        return Pictured(image, np.maximum(disparity * np.float32(rng.uniform(0.7, 1.1)), 5))
    focal = log_uniform(rng, 280, 1100)
    centre = np.array(size[::-1]) / 2 + rng.uniform(-0.33, 0.33, 2) * focal
    image, depth = render(SCENES[source](rng, len(real.textures)), Pinhole(*size, focal, *centre), real.textures)
    depth = np.where(depth > 0, depth, depth.max() + 1e-3)
    values = 1 / depth if rng.random() < 0.75 else depth
    top = np.float32(rng.uniform(90, 235))
    # Stereo disparity comes with an offset, which flattens the scene.
    flattening = np.float32(rng.choice((1, rng.uniform(0.2, 1))))
    return Pictured(photograph(rng, image), np.maximum(top * (1 + flattening * (values / values.max() - 1)), 5))


def _arranged(rng: np.random.Generator, **layers: np.ndarray) -> Sample:
    down, across = rng.choice((1, -1), 2, p=(0.6, 0.4))
    return {
        name: np.ascontiguousarray(np.atleast_3d(layer)[::down, ::across].transpose(2, 0, 1), np.float32)
        for name, layer in layers.items()
    }
