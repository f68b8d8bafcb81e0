"""ATGV-Net for depth-camera noise: a CNN finds the edges, and a coarse-to-fine TGV solver smooths between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.forward.denoising import STEPS, AtgvDenoiseConfig, AtgvDenoiseForward
from depthloom.nn.primal_dual import CoarseToFine
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, add_doubled, conv

BOUNDS = 4  # solver inputs per pixel: three smoothing weights and a noise level (see `coarse_to_fine`)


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


class AtgvDenoise(AtgvDenoiseForward, Network):
    mixed_precision = True

    def __init__(self, config: AtgvDenoiseConfig) -> None:
        super().__init__()
        self.config = config
        self.finder = EdgeFinder(config.widths)
        self.solver = CoarseToFine(STEPS)
