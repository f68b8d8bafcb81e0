"""ATGV-Net (Riegler, Rüther and Bischof, 2016): a ten-layer network, then the unrolled TGV solver."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.forward import Prediction
from depthloom.nn.primal_dual import PrimalDual
from depthloom.ops.arrays import Array

MAX_DISPARITY = 255.0
MIN_DISPARITY = 1e-3
# The paper multiplies the predicted gradient h by this before building the solver's diffusion tensor from it.
EDGE_SCALE = 0.01
# Typical disparity differences between neighbouring pixels, and typical outputs. They scale the first and last layers.
STEP_UNIT = 4.0
OUTPUT_UNIT = 8.0


@dataclass(frozen=True)
class AtgvConfig:
    factor: int = 4
    layers: int = 10
    width: int = 64
    steps: int = 10

    def __post_init__(self) -> None:
        if self.factor < 1 or self.steps < 1 or self.layers < 2:
            raise InputError("atgv's factor and steps must be at least 1, and its layers at least 2.")
        if self.width < 2 or self.width % 2:
            raise InputError(f"atgv's width must be a positive even number, not {self.width}.")


class Atgv(Network):
    """Upsamples disparity from 0 to 255, without holes, by `config.factor` only. It ignores the image."""

    architecture = "atgv"
    job = "upsample"
    adjustable = ("factor",)
    config: AtgvConfig

    def __init__(self, config: AtgvConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.first = nn.Conv2d(1, width, 3)
        self.trunk = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(config.layers - 2))
        self.heads = nn.Conv2d(width, 3, 3, padding=1)
        self.solver = PrimalDual(config.steps)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        """Zero the heads, so that the model starts as bilinear upsampling, and make the hidden layers start linear.

        They have no skip connections, so pair each channel with its negative: relu(x) − relu(−x) = x keeps the signal.
        """
        half = self.config.width // 2
        self.first.weight[half:] = -self.first.weight[:half]
        for layer in self.trunk:
            block = nn.init.orthogonal_(torch.empty(half, half, 3, 3))
            block = torch.cat((block, -block), 1)
            layer.get_parameter("weight").copy_(torch.cat((block, -block)))
        for name, parameter in self.named_parameters():
            if name.endswith("bias") or name.startswith("heads"):
                parameter.zero_()

    def check_input(self, depth: Array, image: Array | None, size: tuple[int, int]) -> None:
        factor, (height, width) = self.config.factor, depth.shape[2:]
        if tuple(size) != (factor * height, factor * width):
            raise InputError(
                f"this atgv was trained to enlarge ×{factor}, to {factor * width}×{factor * height}, not to "
                f"{size[1]}×{size[0]}; ask for that size, or use atgv-lite, which takes any factor."
            )
        if (largest := depth.max().item()) > MAX_DISPARITY:
            raise InputError(
                f"atgv takes disparity from 0 to 255, but this map reaches {largest:g}; "
                "rescale it, or use atgv-lite, which takes any unit."
            )
        if holes := int((depth <= 0).sum()):
            raise InputError(f"atgv cannot fill holes, and {holes} of these pixels are unmeasured; use atgv-lite.")

    def estimate(self, depth: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Run the CNN without the solver. Returns disparity g (B×1×H×W) and its predicted gradient h (B×2×H×W)."""
        coarse = functional.interpolate(depth, size, mode="bilinear")
        features = self._first_layer(coarse).contiguous(memory_format=torch.channels_last).relu_()
        for layer in self.trunk:
            features = layer(features).relu_()
        residual, h = (OUTPUT_UNIT * self.heads(features).to(depth.dtype)).split((1, 2), 1)
        return coarse + residual, h

    def _first_layer(self, depth: Tensor) -> Tensor:
        """Apply `self.first`, scaling a window's mean and its much smaller variations separately to about 1."""
        mean = self.first.weight.mean((2, 3), keepdim=True)
        weight = (self.first.weight - mean) / STEP_UNIT + mean / MAX_DISPARITY
        with torch.autocast(depth.device.type, enabled=False):
            centred = functional.pad(depth - MAX_DISPARITY / 2, (1, 1, 1, 1), mode="replicate")
            return functional.conv2d(centred, weight, self.first.bias)

    def refine(self, g: Tensor, h: Tensor) -> Tensor:
        """Run the TGV solver on the `g` and `h` that `estimate` returns."""
        return self.solver(g, EDGE_SCALE * h)

    def forward(self, depth: Tensor, image: Tensor | None, size: tuple[int, int]) -> Prediction:
        return Prediction(self.refine(*self.estimate(depth, size)).clamp(min=MIN_DISPARITY))
