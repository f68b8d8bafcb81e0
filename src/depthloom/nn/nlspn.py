"""Non-local spatial propagation (NLSPN): learned neighbours, learned affinities, and a confidence."""

from typing import Any

import torch
from torch import Tensor, nn

from depthloom.ops.propagate import NEIGHBOURS, Padding, nlspn

GUIDE_CHANNELS = 3 * NEIGHBOURS


class Nlspn(nn.Module):
    def __init__(self, steps: int, padding: Padding, temperature: float) -> None:
        super().__init__()
        self.steps, self.padding, self.temperature = steps, padding, temperature
        self.gamma = nn.Parameter(torch.tensor(NEIGHBOURS / 2))

    def forward(self, *maps: Any, **more: Any) -> Tensor:
        """Takes the maps that `nlspn` takes."""
        own = {name: getattr(self, name) for name in ("steps", "padding", "temperature", "gamma")}
        return nlspn(*maps, **own | more)
