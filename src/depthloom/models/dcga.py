"""DCGA as published: RGBD embedding → CompletionFormer → NLSPN, on depth in metres."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.models.base import Network, imagenet_normalised
from depthloom.models.forward import Prediction
from depthloom.nn.backbone import STAGE_HEADS, Backbone, conv_bn_relu
from depthloom.nn.embedding import HEADS, GalerkinEmbedding, PlainEmbedding
from depthloom.nn.nlspn import GUIDE_CHANNELS, Nlspn
from depthloom.ops.propagate import NEIGHBOURS

NEAREST_DEPTH = 1e-3


@dataclass(frozen=True)
class DcgaConfig:
    """The defaults are the paper's network. `galerkin=False` is its ablation, with a convolutional stem."""

    galerkin: bool = True
    stem_width: int = 64
    widths: tuple[int, ...] = (64, 128, 64, 128, 320, 512)
    depths: tuple[int, ...] = (3, 4, 3, 4, 6, 3)
    decoder_widths: tuple[int, ...] = (256, 128, 64, 64, 64)
    drop_path: float = 0.1
    propagation_steps: int = 6
    restore_measured: bool = False

    def __post_init__(self) -> None:
        for name, length in (("widths", 6), ("depths", 6), ("decoder_widths", 5)):
            values = tuple(getattr(self, name))
            if len(values) != length or min(values) < 1:
                raise InputError(f"dcga's {name} must be {length} positive whole numbers, not {list(values)}.")
            object.__setattr__(self, name, values)  # JSON gives lists
        if self.stem_width < 4 * HEADS or self.stem_width % (2 * HEADS):  # layer norm would erase a one-channel head
            raise InputError(f"dcga's stem_width must be one of 16, 24, 32 and so on, not {self.stem_width}.")
        if any(width % heads for width, heads in zip(self.widths[2:], STAGE_HEADS, strict=True)):
            raise InputError(f"dcga's last four widths must be multiples of {STAGE_HEADS}, not {self.widths[2:]}.")
        if not 0 <= self.drop_path < 1 or self.propagation_steps < 1:
            raise InputError("dcga's drop_path must be from 0 to under 1, and its propagation_steps at least 1.")


class Head(nn.Module):
    def __init__(self, inputs: int, width: int, stem_width: int, outputs: int) -> None:
        super().__init__()
        self.hidden = conv_bn_relu(inputs, width)
        self.output = nn.Conv2d(width + stem_width, outputs, 3, 1, 1)

    def forward(self, features: Tensor, stem: Tensor) -> Tensor:
        joined = torch.cat((self.hidden(features), stem), 1)
        with torch.autocast(stem.device.type, enabled=False):  # half precision would round the depth
            return self.output(joined)


class Dcga(Network):
    architecture = "dcga"
    job = "complete"
    config: DcgaConfig

    def __init__(self, config: DcgaConfig) -> None:
        super().__init__()
        self.config = config
        width = config.stem_width
        self.embedding = (GalerkinEmbedding if config.galerkin else PlainEmbedding)(3, 1, width)
        self.backbone = Backbone(width, config.widths, config.depths, config.decoder_widths, config.drop_path)
        self.depth_head = Head(self.backbone.output_width, width, width, 1)
        self.guidance_head = Head(self.backbone.output_width, width, width, NEIGHBOURS)
        self.confidence_head = Head(self.backbone.output_width, width // 2, width, 1)
        self.guide = nn.Conv2d(NEIGHBOURS, GUIDE_CHANNELS, 3, 1, 1)
        self.nlspn = Nlspn(config.propagation_steps, "zeros", temperature=100)
        for parameter in self.guide.parameters():
            nn.init.zeros_(parameter)
        assert self.depth_head.output.bias is not None
        nn.init.ones_(self.depth_head.output.bias)  # so that the ReLU on this output starts with a gradient

    def check_input(self, depth: Tensor, image: Tensor | None, size: tuple[int, int]) -> None:
        if image is None:
            raise InputError("dcga needs an image; give one, or use dcga-lite, which works without.")

    def forward(self, depth: Tensor, image: Tensor) -> Prediction:
        height, width = depth.shape[2:]
        padding = (0, max(Backbone.SMALLEST_SIDE - width, 0), 0, max(Backbone.SMALLEST_SIDE - height, 0))
        depth, image = functional.pad(depth, padding), functional.pad(imagenet_normalised(image), padding)

        with torch.autocast(depth.device.type, enabled=False):
            stem = self.embedding(image, depth)
        features = self.backbone(stem)
        initial = self.depth_head(features, stem).relu() + depth
        guidance, confidence = self.guidance_head(features, stem), self.confidence_head(features, stem).sigmoid()
        with torch.autocast(depth.device.type, enabled=False):
            measured = depth if self.config.restore_measured else None
            dense = self.nlspn(initial, self.guide(guidance), confidence, measured)
        return Prediction(dense[..., :height, :width].clamp(min=NEAREST_DEPTH))
