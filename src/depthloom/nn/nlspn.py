"""Non-local spatial propagation (NLSPN): learned neighbours, learned affinities, and a confidence."""

import torch
from torch import Tensor, nn

from depthloom.ops.propagate import NEIGHBOURS, Padding, neighbourhood, propagate

GUIDE_CHANNELS = 3 * NEIGHBOURS


class Nlspn(nn.Module):
    def __init__(self, steps: int, padding: Padding, temperature: float) -> None:
        super().__init__()
        self.steps, self.padding, self.temperature = steps, padding, temperature
        self.gamma = nn.Parameter(torch.tensor(NEIGHBOURS / 2))

    def forward(
        self,
        depth: Tensor,
        guide: Tensor,
        confidence: Tensor,
        measured: Tensor | None = None,
        reach: Tensor | None = None,
    ) -> Tensor:
        """Refine `depth`. `guide` (B×24×H×W) has (x, y) offsets for the 8 neighbours of a pixel, then 8 raw affinities.

        The other inputs are B×1×H×W. `reach` scales the offsets. Positive `measured` pixels reset depth at each step.
        """
        offsets, affinity = neighbourhood(guide, confidence, reach, self.temperature, self.gamma, self.padding)
        return propagate(depth, offsets, affinity, self.steps, self.padding, measured)
