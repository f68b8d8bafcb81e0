"""A checksum quick enough to take of a model's weights on every frame."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.runtime import kernel


def checksum(tensor: Tensor) -> int:
    """Of float32 values, in the order that they lie in memory. It changes if any one does, or if two swap."""
    return int(_weighted_sum(tensor.detach().numpy().ravel("K").view(np.uint32)))


@kernel
def _weighted_sum(words: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for index in range(len(words)):
        total += np.uint64(words[index]) * np.uint64(np.uint32(index + 1))
    return total
