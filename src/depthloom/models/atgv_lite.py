"""A small ATGV-Net for any factor: a denoising CNN and the TGV solver, then an image-guided sharpening CNN."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.models.base import Network
from depthloom.models.forward.upsampling import AtgvLiteConfig, AtgvLiteForward, UpsamplingEstimate
from depthloom.nn.primal_dual import CoarseToFine, PrimalDual
from depthloom.nn.trunk import Trunk
from depthloom.nn.unet import Residual, UNet, conv
from depthloom.ops.arrays import pooled, resized, shuffled
from depthloom.ops.snap import SNAP_CHANNELS
from depthloom.ops.tgv import gradient

HINTS = 8  # `Sharpener`'s input channels for local slope, depth range and scale factor


class Denoiser(Trunk):
    # The features are proportional to the height of depth edges, so neither ReLU6 nor int8 can be used.
    quantisable = False

    def __init__(self, config: AtgvLiteConfig) -> None:
        super().__init__()
        width = config.low_widths[0]
        self.low_stem = conv(12, width)
        self.low_trunk = UNet(config.low_widths, config.low_down, config.low_up, False, config.low_hidden)
        self.low_head = conv(width, 4, 1, gain=0.02)
        self.hand_over = conv(width, 4 * config.handed, 1)
        self.bounds_head = conv(width, 4 * len(config.pyramid), 1, gain=0.02) if config.pyramid else None

    def forward(self, described: Tensor, contrast: Tensor) -> tuple[Tensor, ...]:
        """Return a depth correction and features, both at twice the size, and then the solver's bounds by level."""
        features = self.low_trunk(self.low_stem(described.contiguous(memory_format=torch.channels_last)))
        relative = features * contrast.reciprocal().to(features.dtype)
        logs = [] if self.bounds_head is None else [self.bounds_head(relative)]
        while logs and logs[-1].shape[1] > 4:
            logs.append(pooled(logs[-1][:, 4:]))
        bounds = [(2 * functional.hardtanh(each[:, :4], -3.0, 3.0) - 2).exp() for each in logs]
        return shuffled(self.low_head(features)), shuffled(self.hand_over(relative)), *bounds


class Sharpener(Trunk):
    def __init__(self, config: AtgvLiteConfig) -> None:
        super().__init__()
        width = config.high_widths[0]
        self.depth_stem = conv(config.handed + HINTS, width, 1)
        self.image_stem = conv(12, width, gain=1.5)
        self.high_trunk = UNet(config.high_widths, config.high_down, config.high_up)
        self.high_refine = Residual(width, bounded=True, second_size=1)
        self.high_head = conv(width, SNAP_CHANNELS + (0 if config.pyramid else 4), 1, gain=0.02)

    def forward(self, blocks: Tensor, handed: Tensor, hints: Tensor) -> tuple[Tensor]:
        """Return `snap`'s `outputs` from the image's 2×2 `blocks`, `Denoiser`'s features and the depth `hints`."""
        sensed = self.depth_stem(torch.cat((handed, hints.contiguous(memory_format=torch.channels_last)), 1))
        return (self.high_head(self.high_refine(self.high_trunk(sensed + self.image_stem(blocks).relu()))),)


class AtgvLite(AtgvLiteForward, Network):
    mixed_precision = True
    adjustable = ("local",)

    def __init__(self, config: AtgvLiteConfig) -> None:
        super().__init__()
        self.config, self.denoiser, self.sharpener = config, Denoiser(config), Sharpener(config)
        if config.pyramid:
            self.solver = CoarseToFine(config.pyramid)
        else:
            self.solver = PrimalDual(config.steps, fidelity=1.0, beta=1.0)
            self.log_solver_unit = nn.Parameter(torch.tensor(math.log(0.02)))

    def refine(self, estimate: UpsamplingEstimate) -> Tensor:
        """With no `pyramid`, run the anisotropic solver on `estimate.g`, in a learned multiple of the noise level."""
        if self.config.pyramid:
            return estimate.g
        g, unit, size = estimate.g, self.log_solver_unit.exp(), (estimate.g.shape[2], estimate.g.shape[3])
        h = gradient(g.detach()) * (shuffled(estimate.edges)[..., : size[0], : size[1]] + 1)
        refined = self.solver(g / unit, h, resized(estimate.known, size, "nearest")) * unit
        return g.lerp(refined, resized(estimate.local.clamp(max=1), size, "nearest")) if self.config.local else refined
