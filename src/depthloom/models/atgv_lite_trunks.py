"""The convolutions of `atgv-lite`: one trunk at the input's size, and a guided one on the output's 2×2 cells."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, UNet, conv
from depthloom.ops.snap import SNAP_CHANNELS

HANDED_OVER = 24  # channels from the first trunk to the second
HINTS = 8  # and those that describe the depth around each cell


class Denoiser(Trunk):
    # Its features grow with the height of an edge, so they have no cap and no range.
    quantisable = False

    def __init__(self, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.low_stem = conv(12, widths[0])
        self.low_trunk = UNet(widths, down, up, bounded=False)
        self.low_head = conv(widths[0], 4, 1, gain=0.02)
        self.hand_over = conv(widths[0], 4 * HANDED_OVER, 1)

    def forward(self, described: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """From B×12×h×w and B×1×h×w: a correction to depth, and features in units of `contrast`, both at 2h×2w."""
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
        """From the image's cells, the denoiser's features and the hints, all B×…×h×w: what `snap` takes."""
        sensed = self.depth_stem(torch.cat((handed, hints.contiguous(memory_format=torch.channels_last)), 1))
        return (self.high_head(self.high_refine(self.high_trunk(sensed + self.image_stem(blocks).relu()))),)
