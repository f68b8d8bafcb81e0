"""The fused making of NLSPN's graph."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.elementary import absolute, larger, tanh
from depthloom.ops.cpu.lanes import LANES, read, write, zeros
from depthloom.ops.cpu.propagate import sample_fused
from depthloom.ops.cpu.runtime import as_array, empty, kernel, run_in_bands


def neighbourhood_fused(
    guide: Tensor, confidence: Tensor, reach: Tensor, temperature: float, gamma: float, padding: str
) -> tuple[Tensor, Tensor]:
    """`neighbourhood_plain`, without gradients."""
    batch, _, height, width = guide.shape
    raw, offsets = as_array(guide), empty(batch, 8, 2, height, width)
    run_in_bands(_place_rows, batch * height, width, raw, as_array(reach), offsets.numpy())
    affinity = sample_fused(confidence, offsets, padding)
    run_in_bands(_weigh_rows, batch * height, width, raw, 1 / temperature, 1 / gamma, affinity.numpy())
    return offsets, affinity


@kernel
def _place_rows(start: int, stop: int, guide: np.ndarray, reach: np.ndarray, offsets: np.ndarray) -> None:
    height, width = guide.shape[2:]
    for channel in range(16):
        k, axis = divmod(channel, 2)
        square = k + (k >= 4)  # the 3×3 square, less its centre
        step = (square // 3 if axis else square % 3) - 1
        for row in range(start, stop):
            b, y = divmod(row, height)
            for x in range(0, width, LANES):
                write(offsets, (b, k, axis, y, x), (read(guide, (b, channel, y, x)) + step) * read(reach, (b, 0, y, x)))


@kernel
def _weigh_rows(start: int, stop: int, guide: np.ndarray, sharpness: float, gain: float, affinity: np.ndarray) -> None:
    """`affinity` comes in as the neighbours' confidence."""
    height, width = guide.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(0, width, LANES):
            total = zeros()
            for k in range(8):
                value = tanh(read(guide, (b, 16 + k, y, x)) * sharpness) * gain * read(affinity, (b, k, y, x))
                write(affinity, (b, k, y, x), value)
                total += absolute(value)
            scale = 1 / larger(total + 1e-4, 1)
            for k in range(8):
                write(affinity, (b, k, y, x), read(affinity, (b, k, y, x)) * scale)
