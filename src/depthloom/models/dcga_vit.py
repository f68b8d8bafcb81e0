"""`dcga-lite` with frozen DINOv2 features of the image as a further input."""

from torch import Tensor, nn
from torch.nn import functional

from depthloom.models import dinov2
from depthloom.models.dcga_lite import DcgaLite, DcgaLiteTrunk
from depthloom.models.forward.completion import DcgaVitConfig, DcgaVitForward
from depthloom.nn.unet import Residual, conv


class DcgaVitTrunk(DcgaLiteTrunk):
    def __init__(self, config: DcgaVitConfig) -> None:
        super().__init__(config)
        width = config.token_width
        self.token_stem = nn.Sequential(conv(dinov2.CHANNELS, width, 1), Residual(width, True), Residual(width, True))
        # Initialise the heads to 0, so that training starts from the outputs of `dcga-lite`.
        self.token_heads = nn.ModuleList(conv(width, to, 1, gain=0) for to in (config.quarter_width, config.widths[0]))

    def with_context(self, quarter: Tensor, eighth: Tensor, *context: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.token_stem(*context)
        quarter, eighth = (
            features + functional.interpolate(head(tokens), features.shape[2:], mode="bilinear").to(features.dtype)
            for features, head in zip((quarter, eighth), self.token_heads, strict=True)
        )
        return quarter, eighth


class DcgaVit(DcgaVitForward, DcgaLite):
    trunk_class = DcgaVitTrunk
