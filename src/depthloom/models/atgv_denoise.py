"""ATGV-Net for depth-camera noise: a CNN finds the edges, and a coarse-to-fine TGV solver smooths between them.

The CNN sees second differences of log depth divided by a local noise estimate, so no noise level need be given.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.models.base import Network, Prediction, widened
from depthloom.nn.primal_dual import CoarseToFine
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, add_doubled, conv
from depthloom.ops.bends import bends, bent_cells, limited, roughness
from depthloom.ops.inputs import image_cells
from depthloom.ops.pyramid import half_size
from depthloom.ops.windows import fill_holes

STEPS = (4, 6, 6, 6, 6)  # solver steps at each level of the pyramid, finest first
BOUNDS = 4  # solver inputs per pixel: three smoothing weights and a noise level (see `CoarseToFine.forward`)
# The unit of log depth. Counting in thousandths keeps the solver's inputs within float16's range.
STEP = 1e-3
LEAST_ROUGHNESS = 0.02


@dataclass(frozen=True)
class AtgvDenoiseConfig:
    widths: tuple[int, ...] = (24, 32, 48, 64)


class EdgeFinder(Trunk):
    """Predicts the solver's inputs for each pyramid level. `widths` starts at half size, on cells of 2×2 pixels."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        if len(widths) != len(STEPS) - 1:
            raise InputError(f"widths must have {len(STEPS) - 1} numbers, one for each level but the finest.")
        self.stem = conv(24, widths[0], gain=1.4)
        self.shrink = nn.ModuleList(conv(fine, coarse, stride=2) for fine, coarse in pairwise(widths))
        self.stems = nn.ModuleList(conv(2, width) for width in widths[1:])
        self.encoders = nn.ModuleList(
            Residual(width, True, 3 if level else 1) for level, width in enumerate(widths[1:])
        )
        self.grow = nn.ModuleList(conv(coarse, fine, 1, gain=0.7) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(Residual(width, True, 1) for width in widths[:-1])
        # Each head predicts BOUNDS channels. Head 0 adds BOUNDS and a correction for each of 4 pixels, and one error.
        self.heads = nn.ModuleList(
            conv(width, BOUNDS if level else 5 * BOUNDS + 5, 1, gain=0.05) for level, width in enumerate(widths)
        )

    def forward(self, cells: Tensor, *levels: Tensor) -> tuple[Tensor, ...]:
        """`levels` holds the noise estimates from 1/2 size down, then the scaled second differences from 1/4 size down.

        Returns a full-size correction, the half-size expected error, and the solver's bounds from full size down.
        """
        rough, bent = levels[: len(self.heads)], levels[len(self.heads) :]
        skips = [self.stem(cells).relu()]
        for shrink, stem, encode, own in zip(self.shrink, self.stems, self.encoders, bent, strict=True):
            skips.append(encode(shrink(skips[-1]) + stem(own).relu()))
        for level in reversed(range(len(self.decoders))):
            skips[level] = self.decoders[level](add_doubled(skips[level], self.grow[level](skips[level + 1])))
        heads = [head(features) for head, features in zip(self.heads, skips, strict=True)]

        def bounds(head: Tensor, scale: Tensor) -> Tensor:
            return (4 * functional.hardtanh(head, -2.5, 1.5)).exp() * scale

        cell = heads[0]
        correction = functional.pixel_shuffle(cell[:, 5 * BOUNDS : -1] * rough[0], 2)
        error = (4 * functional.hardtanh(cell[:, -1:], -2.0, 2.0)).exp() * rough[0]
        pixels = functional.pixel_shuffle(bounds(cell[:, BOUNDS : 5 * BOUNDS], rough[0]), 2)
        return correction, error, pixels, *map(bounds, (cell[:, :BOUNDS], *heads[1:]), rough)


class AtgvDenoise(Network):
    architecture = "atgv-denoise"
    job = "denoise"
    mixed_precision = True

    def __init__(self, config: AtgvDenoiseConfig) -> None:
        super().__init__()
        self.config = config
        self.finder = EdgeFinder(config.widths)
        self.solver = CoarseToFine(STEPS)

    def forward(self, depth: Tensor, image: Tensor | None = None) -> Prediction:
        """Fill holes by smooth interpolation, then denoise. `depthloom.denoise` uses a completion model for holes."""
        depth, image = widened(depth, image)
        measured = (depth > 0) & (depth < math.inf)
        return self.clean(fill_holes(torch.where(measured, depth, 0), measured.to(depth.dtype)), measured, image)

    def clean(self, depth: Tensor, measured: Tensor, image: Tensor | None) -> Prediction:
        """Denoise `depth`, whose holes are filled; `measured` is false at them. No image is treated as a black one."""
        depth, image = widened(depth, image)
        batch, _, height, width = depth.shape
        typical = depth[..., :: 1 + height // 8, :: 1 + width // 8].flatten(1).median(1).values.view(-1, 1, 1, 1)
        pyramid = [(depth / typical).clamp_(1e-30, 1e30).log_().div_(STEP)]
        for _ in STEPS[1:]:
            pyramid.append(half_size(pyramid[-1]))
        bent = [bends(level) for level in pyramid[1:]]
        known = functional.avg_pool2d(measured.to(depth.dtype), 2, ceil_mode=True)
        rough = [roughness(bent[0], known + 0.02, LEAST_ROUGHNESS)]
        log_rough = rough[0].log()
        others = torch.cat((limited(bent[0], rough[0]), 2 - 2 * known, 0.5 * (log_rough + math.log(STEP)) + 3), 1)
        for _ in bent[1:]:
            log_rough = functional.avg_pool2d(log_rough, 2, ceil_mode=True)
            rough.append(log_rough.exp())
        blocks, _ = image_cells(depth.new_zeros(batch, 3, height, width) if image is None else image)

        cells = bent_cells(pyramid[0], rough[0], others, blocks)
        correction, error, pixels, *coarser = self.finder(cells, *rough, *map(limited, bent[1:], rough[1:]))
        u = self.solver(pyramid[0] + correction[..., :height, :width], [pixels[..., :height, :width], *coarser])
        cleaned = depth * ((u - pyramid[0]) * STEP).exp_()
        error = functional.interpolate(error * STEP, scale_factor=2.0, mode="bilinear")[..., :height, :width]
        return Prediction(cleaned, error * cleaned.detach())
