"""The fused judgement of measurements."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.elementary import absolute
from depthloom.ops.cpu.lanes import LANES, read, write
from depthloom.ops.cpu.prefill import squash
from depthloom.ops.cpu.runtime import as_array, empty, inlined, kernel, run_in_bands


def with_misfit_fused(doubt: Tensor, estimate: Tensor, level: Tensor, gain: float, unit: float) -> Tensor:
    """`with_misfit_plain`, without gradients."""
    result = empty(*doubt.shape)
    rows = (as_array(each).reshape(-1, doubt.shape[-1]) for each in (doubt, estimate, level, result))
    _add_misfit(*rows, gain, unit)
    return result


def judge_fused(
    level: Tensor, measured: Tensor, usable: Tensor, estimate: Tensor, doubt: Tensor, tolerance: float
) -> tuple[Tensor, Tensor]:
    """`judge_plain`."""
    batch, _, height, width = level.shape
    outputs = empty(*level.shape, dtype=bool), empty(*level.shape, dtype=bool)
    maps = (as_array(each)[:, 0] for each in (level, measured, usable, estimate, doubt, *outputs))
    run_in_bands(_judge_rows, batch * height, width, *maps, np.float32(tolerance))
    return outputs


@kernel
def _add_misfit(
    doubt: np.ndarray, estimate: np.ndarray, level: np.ndarray, result: np.ndarray, gain: float, unit: float
) -> None:
    for row in range(len(doubt)):
        for x in range(0, doubt.shape[1], LANES):
            misfit = absolute(read(estimate, (row, x)) - read(level, (row, x)))
            write(result, (row, x), read(doubt, (row, x)) + gain * squash(misfit, unit))


@kernel
def _judge_rows(
    start: int,
    stop: int,
    level: np.ndarray,
    measured: np.ndarray,
    usable: np.ndarray,
    estimate: np.ndarray,
    doubt: np.ndarray,
    kept: np.ndarray,
    rejected: np.ndarray,
    tolerance: np.float32,
) -> None:
    height, width = level.shape[1:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(width):
            disputed = (doubt[b, y, x] > 0) & (abs(estimate[b, y, x] - level[b, y, x]) > tolerance)
            kept[b, y, x] = usable[b, y, x] & ~disputed
            rejected[b, y, x] = measured[b, y, x] & ~kept[b, y, x]
        for x in range(width):
            if rejected[b, y, x] and usable[b, y, x] and _is_corroborated(level[b], measured[b], y, x, tolerance):
                kept[b, y, x], rejected[b, y, x] = True, False


@inlined
def _is_corroborated(level: np.ndarray, measured: np.ndarray, y: int, x: int, tolerance: np.float32) -> bool:
    for top in range(max(y - 1, 0), min(y + 1, len(level) - 1)):
        for left in range(max(x - 1, 0), min(x + 1, level.shape[1] - 1)):
            low, right = top + 1, left + 1
            if measured[top, left] and measured[top, right] and measured[low, left] and measured[low, right]:
                a, b, c, d = level[top, left], level[top, right], level[low, left], level[low, right]
                if max(abs(b - a), abs(d - c), abs(c - a), abs(d - b)) <= tolerance:
                    return True
    return False
