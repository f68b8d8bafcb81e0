"""The fused blend of candidates."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.elementary import absolute, exp, larger, log, smaller
from depthloom.ops.cpu.lanes import LANES, read, sqrt, write, zeros
from depthloom.ops.cpu.runtime import as_array, empty, kernel, run_in_bands

# The channels of `choice`, after the logits.
SLOPE, RESIDUAL, TRUST, ERRORS, LOOK = 5, 7, 8, 9, 11
LOOKS = 7


def blend_fused(candidates: tuple[Tensor, ...], choice: Tensor) -> tuple[Tensor, ...]:
    """`blend_plain`, without gradients."""
    batch, _, height, width = choice.shape
    outputs = empty(3, batch, 1, height, width)
    run_in_bands(_blend_rows, batch * height, width, *map(as_array, (*candidates[:6], choice)), outputs.numpy())
    return outputs.unbind()


@kernel
def _blend_rows(
    start: int,
    stop: int,
    levels: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    weight: np.ndarray,
    cell: np.ndarray,
    front: np.ndarray,
    choice: np.ndarray,
    outputs: np.ndarray,
) -> None:
    height, width = choice.shape[2:]
    flat = choice.reshape(len(choice), choice.shape[1], -1)
    logits, carried = np.zeros((2, 5, width), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for k in range(4):
            for x in range(width):
                at, here = np.uint64(cell[b, k, y, x]), np.uint64(y * width + x)
                logit = np.float32(2) * (flat[b, k, here] + flat[b, TRUST, at])
                for channel in range(LOOK, LOOK + LOOKS):
                    logit -= (flat[b, channel, at] - flat[b, channel, here]) ** 2
                logits[k, x] = logit
        for x in range(0, width, LANES):
            slope_x, slope_y = read(choice, (b, SLOPE, y, x)), read(choice, (b, SLOPE + 1, y, x))
            slope_x, slope_y = 0.004 * slope_x * (1 + absolute(slope_x)), 0.004 * slope_y * (1 + absolute(slope_y))
            top = 2 * read(choice, (b, 4, y, x)) - 4
            write(logits, (4, x), top)
            write(carried, (4, x), read(front, (b, 0, y, x)))
            least = most = read(levels, (b, 0, y, x))
            spacing = total = inverse = disagreement = zeros()
            for k in range(4):
                dx, dy, level = read(across, (b, k, y, x)), read(down, (b, k, y, x)), read(levels, (b, k, y, x))
                distance, prior = sqrt(dx * dx + dy * dy), read(weight, (b, k, y, x))
                rise = (slope_x * dx + slope_y * dy) / (1 + distance * (1 / 64))
                write(carried, (k, x), level - smaller(larger(rise, -3), 3))
                odds = read(logits, (k, x)) + log(prior + 1e-3)
                write(logits, (k, x), odds)
                top, least, most = larger(top, odds), smaller(least, level), larger(most, level)
                spacing += prior * distance
            for k in range(5):
                share = exp(larger(read(logits, (k, x)) - top, -70))
                write(logits, (k, x), share)
                total, inverse = total + share, inverse + share * exp(0 - read(carried, (k, x)))
            mean, spacing = log(total / inverse), sqrt(smaller(spacing, 256))
            for k in range(5):
                disagreement += read(logits, (k, x)) * absolute(read(carried, (k, x)) - mean)
            error = 0.003 * spacing * exp(smaller(larger(2 * read(choice, (b, ERRORS, y, x)), -8), 8))
            error += 0.5 * disagreement / total * exp(smaller(larger(2 * read(choice, (b, ERRORS + 1, y, x)), -8), 8))
            residual = read(choice, (b, RESIDUAL, y, x)) * (0.01 * spacing + 0.1 * smaller(most - least, 1))
            write(outputs, (0, b, 0, y, x), mean + residual)
            write(outputs, (1, b, 0, y, x), smaller(error, 2))
            write(outputs, (2, b, 0, y, x), 0.4 + 0.4 * spacing)
