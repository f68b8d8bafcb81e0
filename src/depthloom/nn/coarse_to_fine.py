"""The TGV solver run on a pyramid, so that a few steps reach across blotches of thirty pixels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from depthloom.ops.pyramid import bounded_tgv, finer_start, gentler_slopes, half_size

# The share of the duals that is kept, σp, σq, τu, τv and τu·λ, before training.
_FIRST_RATES = (0.4, 1.0, 1.0, 0.16, 0.12, 0.01)


class CoarseToFine(nn.Module):
    """`steps` has a count for each level, finest first. The rates are learned, as logarithms."""

    def __init__(self, steps: Sequence[int]) -> None:
        super().__init__()
        self.log_rates = nn.ParameterList(torch.tensor(_FIRST_RATES).log().repeat(count, 1) for count in steps)

    def forward(self, g: Tensor, bounds: Sequence[Tensor]) -> Tensor:
        """Each level's `bounds` has the three of `bounded_tgv`, then the `noise` of `finer_start`."""
        pyramid = [g]
        for _ in bounds[1:]:
            pyramid.append(half_size(pyramid[-1]))
        u, v = pyramid[-1], gentler_slopes(pyramid[-1])
        for level in reversed(range(len(pyramid))):
            limits, noise = bounds[level].split((3, 1), 1)
            if level + 1 < len(pyramid):
                u, v = finer_start(pyramid[level], noise, pyramid[level + 1], u, v)
            u, v = bounded_tgv(pyramid[level], u, v, limits, self.log_rates[level].to(g.dtype).exp())
        return u
