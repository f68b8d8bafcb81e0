"""The samples and the loss that train `atgv-denoise`."""

import cv2
import numpy as np
import torch
from torch import Tensor

from depthloom.models.atgv_denoise import AtgvDenoise
from depthloom.synthetic import camera_noise, sensors
from depthloom.synthetic.builder import log_uniform
from depthloom.synthetic.indoors import clutter, room
from depthloom.synthetic.raycast import Pinhole, render
from depthloom.synthetic.textures import smooth_noise
from depthloom.training.completion_samples import Sample
from depthloom.training.frames import RealFrames, crop, displace, photograph, recolour

Size = tuple[int, int]
SCENES = {"clutter": clutter, "rooms": room}
SOURCES = ("middlebury", *SCENES)
CAMERAS = (camera_noise.stereo, camera_noise.structured_light, camera_noise.time_of_flight)


def denoising_sample(rng: np.random.Generator, real: RealFrames, source: str, size: Size) -> Sample:
    """`image` (3×H×W; black for none), and `depth`, `truth`, `measured` and `weight` (1×H×W). Holes come filled."""
    image, truth, weight = _scene(rng, real, source, size)
    depth, measured = truth, np.ones(size, bool)
    if rng.random() < 0.93:
        strength = log_uniform(rng, 0.0007, 0.005) if rng.random() < 0.7 else log_uniform(rng, 0.0002, 0.02)
        depth = CAMERAS[rng.choice(3, p=(0.68, 0.14, 0.18))](rng, truth, image, strength)
        depth = camera_noise.realigned(rng, depth.astype(np.float32)) if rng.random() < 0.5 else depth
        if rng.random() < 0.3:
            measured = sensors.camera_holes(rng, truth, image) > 0
            depth = np.where(measured, depth, _filled(rng, truth, depth, measured, strength))
    if rng.random() < (0.7 if depth is not truth else 0.25):
        step = np.median(truth) / log_uniform(rng, 500, 5000)  # millimetres
        depth = np.where(measured, np.maximum(np.rint(depth / step), 1) * step, depth)
    if rng.random() < 0.35:
        image = displace(rng, image, log_uniform(rng, 0.4, 3))
    layers = {"depth": depth, "truth": truth, "measured": measured, "weight": weight * np.where(measured, 1, 0.2)}
    layers["image"] = recolour(rng, image) * (rng.random() < 0.8)
    down, across = rng.choice((1, -1), 2)
    return {
        name: np.ascontiguousarray(np.atleast_3d(layer)[::down, ::across].transpose(2, 0, 1), np.float32)
        for name, layer in layers.items()
    }


def denoising_loss(model: AtgvDenoise, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Errors in log depth and in its slopes, each over the input's. `error` is that ratio for the slopes."""
    cleaned = model.clean(batch["depth"], batch["measured"], batch["image"])
    weight = batch["weight"]
    after, before = ((each / batch["truth"]).log() for each in (cleaned.depth, batch["depth"]))

    def slopes(error: Tensor, reach: int) -> Tensor:
        pairs = ((error, weight), (error.transpose(2, 3), weight.transpose(2, 3)))
        across, down = (
            _mean((e[..., reach:] - e[..., :-reach]).abs(), w[..., reach:] * w[..., :-reach]) for e, w in pairs
        )
        return across + down

    near = (slopes(after, 1) + 2e-5) / (slopes(before, 1) + 2e-4)
    far = slopes(after, 4) / (slopes(before, 4) + 5e-4)
    value = _mean(after.abs(), weight) / (_mean(before.abs(), weight) + 3e-4)
    assert cleaned.uncertainty is not None
    expected = cleaned.uncertainty / cleaned.depth.detach() + 1e-5
    likelihood = _mean((after.detach().abs() + 1e-5) / expected + expected.log(), weight)
    # The likelihood alone is mild on a few estimates that are far too high.
    excess = _mean(expected, weight) / (_mean(after.detach().abs(), weight) + 3e-5)
    likelihood = likelihood + 0.5 * (excess.log().square() + 0.1).sqrt()
    # The root lets the last of the noise on a plane count for something.
    loss = (near + 0.02).sqrt() + 0.4 * far + 0.25 * value + 0.03 * likelihood
    return {"loss": loss.mean(), "error": near.detach().mean()}


def _scene(rng: np.random.Generator, real: RealFrames, source: str, size: Size) -> tuple[np.ndarray, ...]:
    """An image, its depth, and where that is known."""
    if source == "middlebury":
        zoom = 1.0 if rng.random() < 0.5 else rng.uniform(1.1, 2)
        windows = [crop(rng, real.middlebury(rng), size, zoom, blend_depth=False) for _ in range(rng.integers(1, 4))]
        image, disparity = max(windows, key=lambda window: np.count_nonzero(abs(cv2.Laplacian(window.depth, -1)) > 3))
        disparity = cv2.medianBlur(disparity, 3) if zoom > 1 else disparity
        # Eight bits leave wrinkles, which would teach it to keep the noise that looks like them.
        for _ in range(3):
            disparity = cv2.bilateralFilter(disparity, 7, 1.0, 2.5)
        return image, 1 / (disparity + np.float32(log_uniform(rng, 40, 400))), disparity > 0
    focal = log_uniform(rng, 130, 750)
    centre = np.array(size[::-1]) / 2 + rng.uniform(-0.4, 0.4, 2) * focal
    image, depth = render(SCENES[source](rng, len(real.textures)), Pinhole(*size, focal, *centre), real.textures)
    nearness = 1 / np.where(depth > 0, depth, 1.5 * depth.max() + 1e-3)
    # Adding to inverse depth keeps planes flat, and lowers the steps towards the noise.
    nearness += np.median(nearness) * np.float32(rng.choice((0, log_uniform(rng, 0.2, 6))))
    return photograph(rng, image), 1 / nearness, np.ones(size, bool)


def _filled(
    rng: np.random.Generator, truth: np.ndarray, noisy: np.ndarray, measured: np.ndarray, strength: float
) -> np.ndarray:
    """As a completion model fills holes: smoothly, and carrying the rim's error inwards."""
    reach = rng.uniform(1.5, 4)
    error, share = (
        cv2.GaussianBlur(each.astype(np.float32), (0, 0), reach)
        for each in (np.log(noisy / truth) * measured, measured)
    )
    drift = strength * (smooth_noise(rng, truth.shape, 25) + rng.uniform(0, 0.3) * smooth_noise(rng, truth.shape, 2))
    return truth * np.exp(error / (share + 0.05) + drift * (1 - share))


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum((1, 2, 3)) / torch.clamp(weight.sum((1, 2, 3)), min=1e-3)
