"""A small DCGA for CPUs: Galerkin embedding, encoder-decoder and non-local propagation, on pre-filled log depth."""

import math

import torch
from torch import Tensor

from depthloom.models.base import Network
from depthloom.models.forward.completion import PROPAGATION, DcgaLiteConfig, DcgaLiteForward
from depthloom.nn.embedding import GalerkinEmbedding, PlainEmbedding
from depthloom.nn.nlspn import GUIDE_CHANNELS, Nlspn
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, UNet, add_doubled, conv
from depthloom.ops.candidates import BLEND_CHANNELS, ERROR_CHANNELS, FEATURES
from depthloom.ops.subpixel import SUBPIXEL_CHANNELS

IMAGE_WIDTH = 16


class DcgaLiteTrunk(Trunk):
    """The convolutions: stems, the Galerkin embedding, the encoder-decoder and the heads."""

    # Keep the layers in this order: saved training runs index the optimiser's state by parameter position.
    def __init__(self, config: DcgaLiteConfig) -> None:
        super().__init__()
        fine, quarter, coarse = config.cell_width, config.quarter_width, config.widths[0]
        self.image_stem = conv(12, IMAGE_WIDTH, gain=2)
        self.depth_stem = conv(FEATURES, fine - IMAGE_WIDTH, 1, gain=2)
        self.image_shrink = conv(IMAGE_WIDTH, quarter // 2, stride=2)
        self.depth_shrink = conv(fine - IMAGE_WIDTH, quarter // 2, stride=2)
        sizes = quarter // 2, quarter, coarse, 2
        self.embedding = GalerkinEmbedding(*sizes, fused=False) if config.galerkin else PlainEmbedding(*sizes)
        self.backbone = UNet(config.widths, config.down, config.up, hidden=config.hidden)
        self.quarter_grow = conv(coarse, quarter, 1, gain=0.7)
        self.quarter_refine = Residual(quarter, bounded=True, hidden=config.quarter_hidden)
        self.grow = conv(quarter, fine, 1)
        self.refine = Residual(fine, bounded=True, second_size=1, hidden=config.cell_hidden)
        self.blend_head = conv(fine, BLEND_CHANNELS, 1, gain=0.05)
        self.guide_head = conv(fine, GUIDE_CHANNELS + 1, 1, gain=0.05) if config.propagation else None
        self.subpixel_head = conv(fine, SUBPIXEL_CHANNELS, 1, gain=0.05)
        self.doubt_head = conv(fine, 4, 1, gain=0.05)
        self.sky_head = conv(fine, 4, 1, gain=0.05) if config.sky else None

    def forward(self, blocks: Tensor, prefilled: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
        """Return each head's output, from `image_cells`' blocks (B×12×h×w) and `prefill`'s features (B×32×h×w)."""
        seen, sensed, quarter = self.encode(blocks, prefilled, *context)
        features = self.refine(add_doubled(torch.cat((seen, sensed), 1), self.grow(quarter)))
        heads = self.blend_head, self.guide_head, self.subpixel_head, self.doubt_head, self.sky_head
        return tuple(head(features) for head in heads if head is not None)

    def encode(self, blocks: Tensor, prefilled: Tensor, *context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the two stems' features, and the encoder-decoder's at a quarter of the size."""
        seen = self.image_stem(blocks).relu()
        sensed = self.depth_stem(prefilled.contiguous(memory_format=torch.channels_last)).relu()
        shrunk_image = self.image_shrink(seen).relu()
        quarter = torch.cat((self.depth_shrink(sensed).relu(), shrunk_image), 1)
        quarter, eighth = self.with_context(quarter, self.embedding(shrunk_image, quarter), *context)
        return seen, sensed, self.quarter_refine(add_doubled(quarter, self.quarter_grow(self.backbone(eighth))))

    def with_context(self, quarter: Tensor, eighth: Tensor, *context: Tensor) -> tuple[Tensor, Tensor]:
        """A hook for subclasses, to add `context` to the feature maps at 1/4 and 1/8 size."""
        return quarter, eighth


class DcgaLite(DcgaLiteForward, Network):
    mixed_precision = True
    trunk_class: type[DcgaLiteTrunk] = DcgaLiteTrunk

    def __init__(self, config: DcgaLiteConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = self.trunk_class(config)
        self.nlspn = Nlspn(config.steps, **PROPAGATION) if config.propagation else None

    @torch.no_grad()
    def scale_uncertainty(self, factor: float) -> None:
        """Multiply the expected error by `factor`, and leave the depth as it is."""
        self.trunk.blend_head.bias[ERROR_CHANNELS] += math.log(factor) / 2
