"""A small ATGV-Net for any factor: a denoising CNN, an image-guided sharpening CNN, then the TGV solver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.models.base import Network, Prediction, widened
from depthloom.nn.primal_dual import PrimalDual
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, UNet, conv
from depthloom.ops.backproject import backproject
from depthloom.ops.dispatch import is_traced
from depthloom.ops.inputs import image_cells
from depthloom.ops.snap import SNAP_CHANNELS, snap, surfaces
from depthloom.ops.windows import fill_holes, slopes, unevenness, wide_mean, window_max, window_mean, window_min

# An output depth is at least this share of the smallest input depth in the 5×5 window around it.
FLOOR = 0.5
HANDED_OVER = 24  # feature channels that `Denoiser` passes to `Sharpener`
HINTS = 8  # `Sharpener`'s input channels for local slope, depth range and scale factor (see `_sharpen`)


@dataclass(frozen=True)
class AtgvLiteConfig:
    low_widths: tuple[int, ...] = (48, 64, 80)
    low_down: tuple[int, ...] = (1, 1, 1)
    low_up: tuple[int, ...] = (1, 1, 0)
    high_widths: tuple[int, ...] = (32, 48, 64, 80)
    high_down: tuple[int, ...] = (0, 0, 1, 1)
    high_up: tuple[int, ...] = (0, 1, 1, 0)
    steps: int = 3
    local: bool = False  # whether the noise level is estimated around each pixel, and not once for the frame


class Denoiser(Trunk):
    # The features are proportional to the height of depth edges, so neither ReLU6 nor int8 can be used.
    quantisable = False

    def __init__(self, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.low_stem = conv(12, widths[0])
        self.low_trunk = UNet(widths, down, up, bounded=False)
        self.low_head = conv(widths[0], 4, 1, gain=0.02)
        self.hand_over = conv(widths[0], 4 * HANDED_OVER, 1)

    def forward(self, described: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """Return a depth correction, and features divided by `contrast`, both at twice the size of the inputs."""
        features = self.low_trunk(self.low_stem(described.contiguous(memory_format=torch.channels_last)))
        handed = self.hand_over(features * contrast.reciprocal().to(features.dtype))
        return functional.pixel_shuffle(self.low_head(features), 2), functional.pixel_shuffle(handed, 2)


class Sharpener(Trunk):
    def __init__(self, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.depth_stem = conv(HANDED_OVER + HINTS, widths[0], 1)
        self.image_stem = conv(12, widths[0], gain=1.5)
        self.high_trunk = UNet(widths, down, up)
        self.high_refine = Residual(widths[0], bounded=True, second_size=1)
        self.high_head = conv(widths[0], SNAP_CHANNELS, 1, gain=0.02)

    def forward(self, blocks: Tensor, handed: Tensor, hints: Tensor) -> tuple[Tensor]:
        """Return `snap`'s `outputs` from the image's 2×2 `blocks`, `Denoiser`'s features and the depth `hints`."""
        sensed = self.depth_stem(torch.cat((handed, hints.contiguous(memory_format=torch.channels_last)), 1))
        return (self.high_head(self.high_refine(self.high_trunk(sensed + self.image_stem(blocks).relu()))),)


class UpsamplingEstimate(NamedTuple):
    """The input of the solver, at the output's size. Depth is `mean + noise · g`; `h` is the gradient of `g`."""

    g: Tensor
    h: Tensor
    error: Tensor  # in units of `noise`, like g
    mean: Tensor
    noise: Tensor  # the mean difference between an input pixel and its 3×3 neighbourhood
    local: Tensor  # at the input's size: the noise level around each pixel, in units of `noise`
    filled: Tensor  # the input without holes
    known: Tensor  # 1 where the input was measured, else 0


class AtgvLite(Network):
    architecture = "atgv-lite"
    job = "upsample"
    mixed_precision = True
    scale_free = True
    adjustable = ("local",)
    config: AtgvLiteConfig

    def __init__(self, config: AtgvLiteConfig) -> None:
        super().__init__()
        self.config = config
        self.denoiser = Denoiser(config.low_widths, config.low_down, config.low_up)
        self.sharpener = Sharpener(config.high_widths, config.high_down, config.high_up)
        self.solver = PrimalDual(config.steps, fidelity=1.0, beta=1.0)
        self.log_solver_unit = nn.Parameter(torch.tensor(math.log(0.02)))

    def forward(self, depth: Tensor, image: Tensor | None, size: tuple[int, int]) -> Prediction:
        estimate = self.estimate(*widened(depth, image), size)
        given = (estimate.filled - estimate.mean) / estimate.noise
        refined = backproject(self.refine(estimate), estimate.error, given, estimate.known)
        dense = torch.addcmul(estimate.mean, estimate.noise, refined)
        floor = functional.interpolate(FLOOR * window_min(estimate.filled, 2), size)
        return Prediction(torch.maximum(dense, floor), estimate.error * estimate.noise)

    def refine(self, estimate: UpsamplingEstimate) -> Tensor:
        """Run the TGV solver on `estimate.g`, rescaled to a learned multiple of the noise level."""
        unit = self.log_solver_unit.exp()
        weight = functional.interpolate(estimate.known, estimate.g.shape[-2:])
        refined = self.solver(estimate.g / unit, estimate.h, weight) * unit
        if not self.config.local:
            return refined
        return estimate.g.lerp(refined, functional.interpolate(estimate.local.clamp(max=1), estimate.g.shape[-2:]))

    def estimate(self, depth: Tensor, image: Tensor | None, size: tuple[int, int]) -> UpsamplingEstimate:
        """Run both CNNs, without the solver. No image is treated as a black one."""
        measured = (depth > 0) & (depth < math.inf)
        known = measured.to(depth.dtype)
        filled = fill_holes(torch.where(measured, depth, 0), known)
        mean = filled.mean((2, 3), keepdim=True).clamp(min=1e-37)
        relative = filled / mean - 1
        detail = unevenness(relative) if self.config.local else relative - window_mean(relative, 1)
        noise = detail.abs().mean((2, 3), keepdim=True) + 3e-4
        local, local_mean = torch.ones_like(detail), torch.ones_like(detail)
        if self.config.local:
            roughness, local_mean = wide_mean(torch.cat((detail.abs(), filled / mean), 1)).clamp(min=1e-20).chunk(2, 1)
            local = (roughness + 3e-4 * local_mean) / noise
        ratios = [depth.new_ones(size[axis]).sum() / depth.new_ones(depth.shape[2 + axis]).sum() for axis in (0, 1)]
        factors = torch.stack(ratios).log().clamp(max=3).view(1, 2, 1, 1) - 1.4

        setting = torch.cat(
            (((relative + 1) / local_mean - 1).clamp(max=2), 0.5 * (noise * local / local_mean).log() + 2), 1
        )
        coarse, features = self._denoise(relative / noise, detail / noise, local, known, factors, setting)
        g, h, error = self._sharpen(coarse, local, features, image, factors, size)
        return UpsamplingEstimate(g, h, error, mean, noise * mean, local, filled, known)

    def _denoise(
        self, depth: Tensor, detail: Tensor, local: Tensor, known: Tensor, factors: Tensor, setting: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run `Denoiser`. Returns depth in units of the noise, and features, both at twice the input's size."""
        across, down = slopes(depth, one_sided=self.config.local)
        rise = torch.cat((-across - down, across - down, down - across, across + down), 1) / 4
        detail, across, down = detail / local, across / local, down / local
        contrast = window_mean(detail.abs() + 0.5 * (across.abs() + down.abs()), 1) + 0.5
        # Multiply the hole mask and `factors` by `contrast` too, so that these inputs scale with an edge's height.
        inputs = (
            detail,
            across,
            down,
            0.5 * (depth - window_mean(depth, 3)) / local,
            0.5 * contrast,
            2 * contrast * (1 - known),
            1 - known,
            0.5 * contrast * factors,
            setting,
            (window_mean(detail.abs().clamp(max=3), 3) + 0.02).log() / 2,
        )
        correction, features = self.denoiser(torch.cat(inputs, 1), contrast)
        if self.config.local:
            # Limit the correction to near 0 on measured planes, where sharpening would turn a bump into a false edge.
            most = 8 * window_max(detail.abs() + 100 * (1 - known), 3) + 0.05
            most, local = (functional.interpolate(each, scale_factor=2.0) for each in (most, local))
            correction = local * correction.minimum(most).maximum(-most)
        return functional.pixel_shuffle(depth + rise, 2) + correction, features

    def _sharpen(
        self,
        coarse: Tensor,
        local: Tensor,
        features: Tensor,
        image: Tensor | None,
        factors: Tensor,
        size: tuple[int, int],
    ) -> tuple[Tensor, ...]:
        """Run `Sharpener` at half the output's size. Returns depth g, its gradient h and its expected error."""
        cells = ((size[0] + 1) // 2, (size[1] + 1) // 2)
        near, far = surfaces(coarse.detach(), whole_windows=self.config.local)
        base, low, high, local = (_resize(layer, cells) for layer in (coarse.detach(), near, far, local))
        span = high - low + 0.5 * local
        across, down = slopes(base)
        shape = [part * (2 / span) for part in (across * 3, down * 3, high - base, base - low)]
        hints = torch.cat((*shape, 0.5 * (span / local).log(), local / span, factors.expand(len(base), -1, *cells)), 1)
        blocks, _ = image_cells(coarse.new_zeros(len(coarse), 3, *size) if image is None else image)
        (outputs,) = self.sharpener(blocks, _resize(features, cells), hints)
        return snap(coarse, near, far, outputs, local, size)


def _resize(maps: Tensor, size: tuple[int, int]) -> Tensor:
    if not is_traced() and maps.shape[2:] == size:
        return maps
    return functional.interpolate(maps, size, mode="bilinear")
