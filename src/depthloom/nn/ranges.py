"""The ranges that let a trunk's convolutions run in int8, and the integers that follow from them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, and saturates unless weights keep to 7 bits.
LARGEST_WEIGHT = 63
# The range covers this share of the samples' peaks. Clipping the rest costs less accuracy than coarser steps would.
COVERED = 0.9
# A channel that stayed near 0 on the samples may be larger on a real frame.
# So its limit is at least this share of the layer's median limit.
QUIETEST = 0.25
SMALLEST_LIMIT = 1e-3


class Range(NamedTuple):
    """Of one convolution's input: each channel lies within ± its limit, or from 0 to it unless `signed`."""

    signed: bool
    limits: tuple[float, ...]

    @property
    def integers(self) -> tuple[int, int]:
        return (-128, 127) if self.signed else (0, 255)

    @property
    def steps(self) -> np.ndarray:
        """What one integer is worth in each channel."""
        return np.array(self.limits, np.float32) / self.integers[1]

    def round_weight(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The int8 filters that take the input's integers, and what one integer is worth in each output channel."""
        folded = weight * self.steps[:, None, None]
        scale = np.abs(folded).max((1, 2, 3), keepdims=True).clip(min=1e-20) / LARGEST_WEIGHT
        return np.rint(folded / scale).astype(np.int8, order="C"), scale


def convolutions(module: nn.Module) -> dict[str, nn.Conv2d]:
    """The layers that can run in int8, by name."""
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Conv2d) and layer.groups == 1}


@contextmanager
def observing(module: nn.Module) -> Iterator[dict[str, Range]]:
    """Yield a dictionary that, after the block, holds the range of what each convolution was given in it."""
    seen: dict[nn.Module, list[Tensor]] = {}

    def observe(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].detach()
        seen.setdefault(layer, []).append(torch.stack((values.amin((2, 3)), values.amax((2, 3)))).float().cpu())

    ranges: dict[str, Range] = {}
    with ExitStack() as hooks:
        for layer in convolutions(module).values():
            hooks.enter_context(layer.register_forward_pre_hook(observe))
        yield ranges
    ranges |= {name: _range(torch.cat(seen[layer], 1)) for name, layer in convolutions(module).items() if layer in seen}


def _range(extremes: Tensor) -> Range:
    """From each sample's least and greatest value in each channel, 2×N×C."""
    peaks = extremes.abs().amax(0)
    # A rare peak within twice the median is not clipped: it may be a valid input, such as a large scale factor.
    limits = peaks.quantile(COVERED, 0).maximum(peaks.amax(0).minimum(2 * peaks.quantile(0.5, 0)))
    limits = limits.clamp(min=max(QUIETEST * float(limits.median()), SMALLEST_LIMIT))
    return Range(bool(extremes.min() < 0), tuple(float(f"{limit:.3g}") for limit in limits.tolist()))
