"""The small encoder-decoder of the `-lite` models. It has no normalisation layers."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    """A convolution initialised so that its output's variance is `gain`² times its input's."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.normal_(layer.weight, std=gain * (inputs * size * size) ** -0.5)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Enlarge `coarse` 2× by nearest neighbour, crop it to `fine` (whose sides may be odd), and add the two."""
    return fine + functional.interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]


class Residual(nn.Module):
    """A residual block. `bounded` uses ReLU6, since unnormalised activations can otherwise grow from block to block."""

    def __init__(self, width: int, bounded: bool, second_size: int = 3, hidden: int = 0) -> None:
        super().__init__()
        hidden = hidden or width
        self.first, self.second = conv(width, hidden, gain=1.4), conv(hidden, width, second_size, gain=0.1)
        self.activation = nn.ReLU6() if bounded else nn.ReLU()

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.activation(self.first(features)))


class UNet(nn.Module):
    """Level i has `widths[i]` channels at 1/2ⁱ of the size, `down[i]` encoder blocks and `up[i]` decoder blocks.

    `hidden[i]`, if given, is the number of channels between the two convolutions of level i's blocks.
    """

    def __init__(
        self,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        bounded: bool = True,
        hidden: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.encoders, self.decoders = (
            nn.ModuleList(
                nn.Sequential(*(Residual(width, bounded, hidden=inner) for _ in range(count)))
                for width, inner, count in zip(widths, hidden or widths, counts, strict=True)
            )
            for counts in (down, up)
        )
        self.shrink = nn.ModuleList(conv(fine, coarse, stride=2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(conv(coarse, fine, 1, gain=0.7) for fine, coarse in pairwise(widths))

    def forward(self, features: Tensor, level: int = 0) -> Tensor:
        features = self.encoders[level](features)
        if level < len(self.shrink):
            coarse = self.forward(self.shrink[level](features), level + 1)
            features = add_doubled(features, self.grow[level](coarse))
        return self.decoders[level](features)
