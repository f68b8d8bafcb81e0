"""Int8 calibration: measure the range of each convolution's input, and quantise its weights to match."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from depthloom.ops.arrays import Array, torch

# Weights use 7 bits, because x86 without VNNI sums two uint8 × int8 products in 16 bits, which would saturate.
LARGEST_WEIGHT = 63
# A channel's limit is this quantile of the samples' peaks. Clipping the rest costs less accuracy than a wider range.
COVERED = 0.9
# A channel's limit is at least this share of its layer's median limit: a quiet channel may be larger on real frames.
QUIETEST = 0.25
SMALLEST_LIMIT = 1e-3


class Range(NamedTuple):
    """The range of a convolution's input: channel i spans ±`limits[i]` if `signed`, or else 0 to `limits[i]`."""

    signed: bool
    limits: tuple[float, ...]

    @property
    def integers(self) -> tuple[int, int]:
        return (-128, 127) if self.signed else (0, 255)

    @property
    def steps(self) -> np.ndarray:
        """The quantisation step of each input channel."""
        return np.array(self.limits, np.float32) / self.integers[1]

    def round_weight(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fold the input's `steps` into `weight` and quantise it. Returns int8 filters and their scales."""
        folded = weight * self.steps[:, None, None]
        scale = np.abs(folded).max((1, 2, 3), keepdims=True).clip(min=1e-20) / LARGEST_WEIGHT
        return np.rint(folded / scale).astype(np.int8, order="C"), scale


def convolutions(module: Any) -> dict[str, Any]:
    """The layers that can run in int8, by name."""
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, torch.nn.Conv2d)}


@contextmanager
def observing(module: Any) -> Iterator[dict[str, Range]]:
    """Record each convolution's inputs. The yielded dictionary is filled with their ranges when the block ends."""
    seen: dict[Any, list[Array]] = {}

    def observe(layer: Any, inputs: tuple[Array, ...]) -> None:
        values = inputs[0].detach()
        seen.setdefault(layer, []).append(torch.stack((values.amin((2, 3)), values.amax((2, 3)))).float().cpu())

    ranges: dict[str, Range] = {}
    with ExitStack() as hooks:
        for layer in convolutions(module).values():
            hooks.enter_context(layer.register_forward_pre_hook(observe))
        yield ranges
    ranges |= {name: _range(torch.cat(seen[layer], 1)) for name, layer in convolutions(module).items() if layer in seen}


def _range(extremes: Array) -> Range:
    """Choose a range from `extremes` (2×N×C), the minimum and maximum of each of N samples in each channel."""
    peaks = extremes.abs().amax(0)
    # Widen the limit to cover rare peaks up to twice the median peak: they may be valid, such as a large scale factor.
    limits = peaks.quantile(COVERED, 0).maximum(peaks.amax(0).minimum(2 * peaks.quantile(0.5, 0)))
    limits = limits.clamp(min=max(QUIETEST * float(limits.median()), SMALLEST_LIMIT))
    return Range(bool(extremes.min() < 0), tuple(float(f"{limit:.3g}") for limit in limits.tolist()))
