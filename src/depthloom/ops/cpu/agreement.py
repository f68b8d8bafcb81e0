"""The Numba twins of `ops/agreement.py`."""

import numpy as np

from depthloom.ops.agreement import MISFIT_GAIN, MISFIT_UNIT, POLICY, Judgement
from depthloom.ops.cpu.candidates import compress
from depthloom.ops.cpu.elementary import absolute
from depthloom.ops.cpu.lanes import LANES, read, write
from depthloom.ops.cpu.runtime import Arrays, empty, inlined, kernel, run_in_bands
from depthloom.ops.inputs import LogDepth


def with_misfit_fused(outlier_logit: np.ndarray, estimate: np.ndarray, log_depth: np.ndarray) -> np.ndarray:
    result = empty(*estimate.shape)
    _add_misfit(*(each.ravel() for each in (outlier_logit, estimate, log_depth, result)))
    return result


@kernel
def _add_misfit(logit: np.ndarray, estimate: np.ndarray, log_depth: np.ndarray, result: np.ndarray) -> None:
    for x in range(0, len(logit), LANES):
        misfit = absolute(read(estimate, (x,)) - read(log_depth, (x,)))
        write(result, (x,), read(logit, (x,)) + MISFIT_GAIN * compress(misfit, MISFIT_UNIT))


def judge_fused(
    given: LogDepth, usable: np.ndarray, estimate: np.ndarray, error: np.ndarray, outlier_logit: np.ndarray
) -> Judgement:
    batch, _, height, width = shape = usable.shape
    outputs = Judgement(empty(*shape, dtype=bool), empty(*shape, dtype=bool), empty(*shape))
    maps = (given.log_depth, given.measured, usable, estimate, error, outlier_logit, *outputs)
    run_in_bands(_judge_rows, batch * height, width, tuple(each[:, 0] for each in maps))
    return outputs


@kernel
def _judge_rows(start: int, stop: int, maps: Arrays) -> None:
    log_depth, measured, usable, estimate, error, outlier_logit, kept, rejected, judged = maps
    height, width = log_depth.shape[1:]
    tolerance, kept_error = np.float32(POLICY.tolerance), np.float32(POLICY.kept_error)
    for row in range(start, stop):
        b, y = divmod(row, height)
        log_depths, flags = log_depth[b], usable[b]
        for x in range(width):
            disputed = (outlier_logit[b, y, x] > 0) & (abs(estimate[b, y, x] - log_depth[b, y, x]) > tolerance)
            kept[b, y, x] = usable[b, y, x] & ~disputed
            rejected[b, y, x] = measured[b, y, x] & ~kept[b, y, x]
        for x in range(width):
            judged[b, y, x] = min(error[b, y, x], kept_error) if kept[b, y, x] else error[b, y, x]
        for x in range(width):
            if not rejected[b, y, x]:
                continue
            nearer = estimate[b, y, x] - log_depths[y, x]
            sides, sparse = 0, False
            if flags[y, x] and nearer > 0:
                sparse = _count_around(flags, y, x) < POLICY.dense_neighbours
                sides = _confirming_sides(log_depths, flags, y, x, sparse)
            accepted = sides > 0 or (flags[y, x] and _is_corroborated(log_depths, flags, y, x, tolerance))
            kept[b, y, x], rejected[b, y, x] = accepted or (sparse and nearer < POLICY.max_lead), not accepted
            trusted = sparse and sides > 1
            own = error[b, y, x]
            judged[b, y, x] = min(own, kept_error) if trusted else max(own, min(abs(nearer), 1) / 2)


@inlined
def _count_around(flags: np.ndarray, y: int, x: int) -> int:
    count = -1
    for row in range(max(y - 1, 0), min(y + 2, len(flags))):
        for column in range(max(x - 1, 0), min(x + 2, flags.shape[1])):
            count += flags[row, column]
    return count


@inlined
def _confirming_sides(log_depth: np.ndarray, flags: np.ndarray, y: int, x: int, sparse: bool) -> int:
    """Count the windows (above, below, left, right) whose smallest measured depth is close to this pixel's."""
    pole, line = (POLICY.vertical_window, POLICY.horizontal_window) if sparse else ((1, 1), (1, 1))
    above = _nearest(log_depth, flags, y - pole[0], y - 1, x - pole[1], x + pole[1])
    below = _nearest(log_depth, flags, y + 1, y + pole[0], x - pole[1], x + pole[1])
    left = _nearest(log_depth, flags, y - line[1], y + line[1], x - line[0], x - 1)
    right = _nearest(log_depth, flags, y - line[1], y + line[1], x + 1, x + line[0])
    sides = 0
    for side in (above, below, left, right):
        sides += abs(side - log_depth[y, x]) <= POLICY.same_surface
    return sides


@inlined
def _nearest(log_depth: np.ndarray, flags: np.ndarray, top: int, bottom: int, left: int, right: int) -> np.float32:
    least = np.float32(np.inf)
    for y in range(max(top, 0), min(bottom + 1, len(log_depth))):
        for x in range(max(left, 0), min(right + 1, log_depth.shape[1])):
            if flags[y, x]:
                least = min(least, log_depth[y, x])
    return least


@inlined
def _is_corroborated(log_depth: np.ndarray, measured: np.ndarray, y: int, x: int, tolerance: np.float32) -> bool:
    for top in range(max(y - 1, 0), min(y + 1, len(log_depth) - 1)):
        for left in range(max(x - 1, 0), min(x + 1, log_depth.shape[1] - 1)):
            low, right = top + 1, left + 1
            if measured[top, left] and measured[top, right] and measured[low, left] and measured[low, right]:
                a, b, c, d = log_depth[top, left], log_depth[top, right], log_depth[low, left], log_depth[low, right]
                if max(abs(b - a), abs(d - c), abs(c - a), abs(d - b)) <= tolerance:
                    return True
    return False
