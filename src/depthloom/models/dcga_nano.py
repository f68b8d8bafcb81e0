"""`dcga-lite`'s layers on a grid of a quarter. Only a few thin ones, which place the edges, run at half size."""

import torch
from torch import Tensor

from depthloom.models.dcga_lite import IMAGE_WIDTH, DcgaLite, DcgaLiteTrunk
from depthloom.models.forward.completion import DcgaLiteConfig, DcgaNanoForward
from depthloom.nn.embedding import GalerkinAttention
from depthloom.nn.unet import Residual, add_doubled, conv
from depthloom.ops.subpixel import SUBPIXEL_CHANNELS


class DcgaNanoTrunk(DcgaLiteTrunk):
    """Given `dcga-lite`'s weights, it starts as that network on points of half the resolution."""

    def __init__(self, config: DcgaLiteConfig) -> None:
        super().__init__(config)
        self.depth_shrink.stride = (1, 1)  # the candidates are at a quarter of the size already
        for layer in self.embedding.modules():
            if isinstance(layer, GalerkinAttention):
                layer.context_stride = 2
        self.image_pool = conv(IMAGE_WIDTH, IMAGE_WIDTH, stride=2, gain=0)
        self.image_pool.weight.data[..., 1:, 1:] = torch.eye(IMAGE_WIDTH)[..., None, None] / 4  # a 2×2 mean
        self.edge_grow = conv(config.cell_width, IMAGE_WIDTH, 1, gain=0.2)
        self.edge_refine = Residual(IMAGE_WIDTH, bounded=True, second_size=1)
        self.cell_head = conv(IMAGE_WIDTH, SUBPIXEL_CHANNELS, stride=2, gain=0.02)
        self.pixel_head = conv(IMAGE_WIDTH, SUBPIXEL_CHANNELS, 1, gain=0.02)

    def forward(self, blocks: Tensor, prefilled: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
        """Return `dcga-lite`'s heads at a quarter of the size, and then the logits of the last doubling."""
        seen, sensed, quarter = self.encode(blocks, prefilled)
        features = self.refine(torch.cat((self.image_pool(seen).relu(), sensed), 1) + self.grow(quarter))
        edges = self.edge_refine(add_doubled(seen, self.edge_grow(features)))
        before, after = (
            [head(features) for head in heads if head is not None]
            for heads in ((self.blend_head, self.guide_head), (self.doubt_head, self.sky_head))
        )
        return *before, self.subpixel_head(features) + self.cell_head(edges), *after, self.pixel_head(edges)


class DcgaNano(DcgaNanoForward, DcgaLite):
    trunk_class = DcgaNanoTrunk
    adjustable = ("steps",)
