"""A small DCGA for CPUs: Galerkin embedding, encoder-decoder and non-local propagation, on pre-filled log depth."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from depthloom.models.base import Network, Prediction, widened
from depthloom.nn.embedding import GalerkinEmbedding, PlainEmbedding
from depthloom.nn.nlspn import GUIDE_CHANNELS, Nlspn
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, UNet, add_doubled, conv
from depthloom.ops.agreement import judge, with_misfit
from depthloom.ops.candidates import BLEND_CHANNELS, FEATURES, blend, prefill
from depthloom.ops.inputs import image_cells, restore, to_log_depth, unsaturated
from depthloom.ops.outputs import stitch, with_sky
from depthloom.ops.subpixel import SUBPIXEL_CHANNELS, pixel_logits, sigmoid, subpixel

IMAGE_WIDTH = 16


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
    cell_hidden: int = 0  # inner channels of the half-size residual block; 0 means `cell_width`
    quarter_hidden: int = 0  # inner channels of the quarter-size residual block; 0 means `quarter_width`
    sky: bool = False
    hidden: tuple[int, ...] = ()  # inner channels of the encoder-decoder's blocks by level; empty means `widths`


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
        seen = self.image_stem(blocks).relu()
        sensed = self.depth_stem(prefilled.contiguous(memory_format=torch.channels_last)).relu()
        shrunk_image = self.image_shrink(seen).relu()
        quarter = torch.cat((self.depth_shrink(sensed).relu(), shrunk_image), 1)
        quarter, eighth = self.with_context(quarter, self.embedding(shrunk_image, quarter), *context)
        quarter = self.quarter_refine(add_doubled(quarter, self.quarter_grow(self.backbone(eighth))))
        features = self.refine(add_doubled(torch.cat((seen, sensed), 1), self.grow(quarter)))
        heads = self.blend_head, self.guide_head, self.subpixel_head, self.doubt_head, self.sky_head
        return tuple(head(features) for head in heads if head is not None)

    def with_context(self, quarter: Tensor, eighth: Tensor, *context: Tensor) -> tuple[Tensor, Tensor]:
        """A hook for subclasses, to add `context` to the feature maps at 1/4 and 1/8 size."""
        return quarter, eighth


class CompletionEstimate(NamedTuple):
    """The network's raw B×1×H×W outputs, before measured depths replace its estimates."""

    log_depth: Tensor
    error: Tensor  # the expected relative error
    outlier_logit: Tensor  # the logit that the pixel's measurement is wrong
    sky: Tensor | None = None  # the logit that the pixel has no finite depth


class DcgaLite(Network):
    architecture = "dcga-lite"
    job = "complete"
    mixed_precision = True
    scale_free = True
    trunk_class: type[DcgaLiteTrunk] = DcgaLiteTrunk

    def __init__(self, config: DcgaLiteConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = self.trunk_class(config)
        self.nlspn = Nlspn(config.steps, "border", temperature=1.0) if config.propagation else None

    def forward(self, depth: Tensor, image: Tensor | None = None) -> Prediction:
        depth, image = widened(depth, image)
        given = to_log_depth(depth)
        usable = unsaturated(given)
        estimate = self.estimate(given.log_depth, usable, image)
        kept, rejected, error = judge(given, usable, estimate.log_depth, estimate.error, estimate.outlier_logit)
        dense, uncertainty = restore(given, kept, stitch(estimate.log_depth, given.log_depth, kept), error)
        if estimate.sky is None:
            return Prediction(dense, uncertainty, rejected)
        if image is None:
            return Prediction(dense, uncertainty, rejected, torch.zeros_like(dense))
        dense, uncertainty, sky = with_sky(dense, uncertainty, estimate.sky, kept, image)
        return Prediction(dense, uncertainty, rejected, sky)

    def estimate(self, log_depth: Tensor, measured: Tensor, image: Tensor | None) -> CompletionEstimate:
        """Run the network. `log_depth` has a mean of 0 over the `measured` pixels. No image is treated as black."""
        height, width = log_depth.shape[-2:]
        if image is None:
            image = log_depth.new_zeros(len(log_depth), 3, height, width)
        blocks, colour = image_cells(image)
        candidates = prefill(log_depth, measured, colour)

        # The trunk runs the embedding at 1/8 size, then the encoder-decoder, and returns its heads at 1/2 size.
        heads = iter(self.trunk(blocks, candidates.features, *self.context(image)))

        # Blend the candidate depths, then propagate. `reach` widens the neighbourhood where measurements are sparse.
        cells, error, reach = blend(candidates, next(heads))
        if self.nlspn is not None:
            guide = next(heads)
            cells = self.nlspn(cells, guide[:, 1:], sigmoid(guide[:, :1]), reach=reach)
        dense, error = (full[..., :height, :width] for full in subpixel(cells, error, next(heads)))
        outlier_logit = with_misfit(pixel_logits(next(heads), (height, width), -6), dense, log_depth)
        return CompletionEstimate(
            dense, error, outlier_logit, *(pixel_logits(sky, (height, width), -3) for sky in heads)
        )

    def context(self, image: Tensor) -> tuple[Tensor, ...]:
        """Further inputs of the trunk, which a subclass may compute from the image."""
        return ()
