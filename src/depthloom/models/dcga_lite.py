"""DCGA at CPU size: Galerkin embedding, encoder-decoder and non-local propagation, on pre-filled log depth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.models.base import Network, Prediction, widened
from depthloom.models.dcga_lite_trunk import DcgaLiteTrunk
from depthloom.nn.nlspn import Nlspn
from depthloom.ops.agreement import corroborated
from depthloom.ops.blend import blend
from depthloom.ops.cells import image_cells
from depthloom.ops.prefill import prefill, squash
from depthloom.ops.saturation import saturated
from depthloom.ops.stitch import stitch
from depthloom.ops.subpixel import subpixel

# Log depth stays this close to its mean, so that no exponential overflows.
LEVEL_LIMIT = 30.0
# A measurement this close to the estimate is never rejected, and a kept one is at least this good.
TOLERANCE = 0.03
KEPT_ERROR = 0.01


@dataclass(frozen=True)
class DcgaLiteConfig:
    galerkin: bool = True
    cell_width: int = 48
    quarter_width: int = 64
    widths: tuple[int, ...] = (96, 128, 160)  # from an eighth of the size down
    down: tuple[int, ...] = (1, 1, 1)
    up: tuple[int, ...] = (1, 2, 1)
    steps: int = 3
    propagation: bool = True
    cell_hidden: int = 0  # the inner widths of the last two blocks; 0 for their outer widths
    quarter_hidden: int = 0
    sky: bool = False


class Estimate(NamedTuple):
    """Each is B×1×H×W, before any measured pixel is put back."""

    level: Tensor  # log depth
    error: Tensor  # the expected relative error
    doubt: Tensor  # the logit that the pixel's measurement is wrong
    sky: Tensor | None = None  # the logit that it has no finite depth


class DcgaLite(Network):
    architecture = "dcga-lite"
    job = "complete"
    mixed_precision = True
    trunk_class: type[DcgaLiteTrunk] = DcgaLiteTrunk

    def __init__(self, config: DcgaLiteConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = self.trunk_class(config)
        self.nlspn = Nlspn(config.steps, "border", temperature=1.0) if config.propagation else None

    def forward(self, depth: Tensor, image: Tensor | None = None) -> Prediction:
        depth, image = widened(depth, image)
        measured = (depth > 0) & (depth < math.inf)
        depth = torch.where(measured, depth, 1.0)
        unit = _typical(depth, measured)
        level = (depth / unit).log().clamp(-LEVEL_LIMIT, LEVEL_LIMIT)
        clipped = saturated(depth, measured, unit)
        estimate = self.estimate(level, measured & ~clipped, image)
        disputed = measured & (estimate.doubt > 0) & ((estimate.level - level).abs() > TOLERANCE)
        rejected = clipped | (disputed & ~corroborated(level, measured, TOLERANCE))
        kept = measured & ~rejected
        joined = stitch(estimate.level, level, kept)
        dense = torch.where(kept, depth, joined.clamp(-LEVEL_LIMIT, LEVEL_LIMIT).exp() * unit)
        return Prediction(
            dense, dense * torch.where(kept, estimate.error.clamp(max=KEPT_ERROR), estimate.error), rejected
        )

    def estimate(self, level: Tensor, measured: Tensor, image: Tensor | None) -> Estimate:
        """`level` is log depth less its mean over the `measured` pixels. A black image counts as none."""
        height, width = level.shape[-2:]
        to_even = (0, width % 2, 0, height % 2)
        if image is None:
            image = level.new_zeros(len(level), 3, height, width)
        with torch.autocast(level.device.type, enabled=False):
            blocks, colour = image_cells(image)
            candidates = prefill(functional.pad(level, to_even), functional.pad(measured, to_even), colour)

        # Stages 1 and 2: the embedding at an eighth of the size, the encoder-decoder, and back to the cells.
        heads = iter(self.trunk(blocks, candidates.features, *self.context(image)))

        with torch.autocast(level.device.type, enabled=False):
            # Stage 3: propagation, which reaches farther where the points are farther apart.
            cells, error, reach = blend(candidates, next(heads))
            if self.nlspn is not None:
                guide = next(heads)
                cells = self.nlspn(cells, guide[:, 1:], guide[:, :1].sigmoid(), reach=reach)
            dense, error = (full[..., :height, :width] for full in subpixel(cells, error, next(heads)))
            doubt, *sky = (functional.pixel_shuffle(head, 2)[..., :height, :width] for head in heads)
            doubt = 2 * doubt + 3 * squash((dense.detach() - level).abs(), 0.02) - 6
            return Estimate(dense, error, doubt, *(2 * logit - 3 for logit in sky))

    def context(self, image: Tensor) -> tuple[Tensor, ...]:
        """The trunk's further inputs."""
        return ()


def _typical(depth: Tensor, measured: Tensor) -> Tensor:
    """The geometric mean, found from ratios so that scaling by a power of two changes no rounding."""
    farthest = (depth * measured).amax((2, 3), keepdim=True).clamp(min=1e-37)
    below = ((depth / farthest).clamp(min=1e-37).log() * measured).sum((2, 3), keepdim=True)
    return farthest * (below / measured.sum((2, 3), keepdim=True).clamp(min=1)).exp()
