"""The fused steps from a head's logits."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.elementary import exp
from depthloom.ops.cpu.lanes import LANES, read, write
from depthloom.ops.cpu.runtime import as_array, empty, kernel


def pixel_logits_fused(head: Tensor, size: tuple[int, int], prior: float) -> Tensor:
    """`pixel_logits_plain`, without gradients."""
    logits = empty(len(head), 1, *size)
    _spread(as_array(head), np.float32(prior), logits.numpy())
    return logits


def chance_fused(logits: Tensor) -> Tensor:
    chances = empty(*logits.shape)
    _sigmoid(as_array(logits).reshape(-1, logits.shape[-1]), chances.numpy().reshape(-1, logits.shape[-1]))
    return chances


@kernel
def _spread(head: np.ndarray, prior: np.float32, logits: np.ndarray) -> None:
    batch, _, height, width = logits.shape
    for b in range(batch):
        for y in range(height):
            even, odd, line = head[b, 2 * (y % 2), y // 2], head[b, 2 * (y % 2) + 1, y // 2], logits[b, 0, y]
            for x in range(width // 2):
                line[2 * x], line[2 * x + 1] = even[x] + even[x] + prior, odd[x] + odd[x] + prior
            if width % 2:
                line[-1] = even[-1] + even[-1] + prior


@kernel
def _sigmoid(logits: np.ndarray, chances: np.ndarray) -> None:
    for row in range(len(logits)):
        for x in range(0, logits.shape[1], LANES):
            write(chances, (row, x), 1 / (1 + exp(0 - read(logits, (row, x)))))
