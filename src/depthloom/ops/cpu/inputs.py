"""The Numba twins of `ops/inputs.py`."""

import math

import numpy as np

from depthloom.ops.cpu.elementary import clamp, exp, larger, log
from depthloom.ops.cpu.lanes import LANES, read, total, where_above, write, zeros
from depthloom.ops.cpu.runtime import Arrays, empty, kernel, run_in_bands
from depthloom.ops.inputs import GAIN, LOG_LIMIT, OFFSET, LogDepth


def to_log_depth_fused(depth: np.ndarray) -> LogDepth:
    batch, _, height, width = depth.shape
    result = LogDepth(empty(*depth.shape), empty(*depth.shape, dtype=bool), empty(batch, 1, 1, 1), empty(*depth.shape))
    run_in_bands(_log_frames, batch, height * width, depth[:, 0], tuple(each[:, 0] for each in result))
    return result


def restore_fused(
    given: LogDepth, kept: np.ndarray, log_depth: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    batch, _, height, width = kept.shape
    outputs = empty(*kept.shape), empty(*kept.shape)
    maps = tuple(each[:, 0] for each in (given.depth, kept, log_depth, error, *outputs))
    run_in_bands(_restore_rows, batch * height, width, maps, given.unit.ravel())
    return outputs


@kernel
def _log_frames(start: int, stop: int, depth: np.ndarray, result: Arrays) -> None:
    clean, measured, unit, log_depth = result
    height, width = depth.shape[1:]
    peaks = np.empty(LANES, np.float32)
    for b in range(start, stop):
        count, peak = 0, zeros()
        for y in range(height):
            given, flags, line = depth[b, y], measured[b, y], clean[b, y]
            for x in range(width):
                flag = (given[x] > 0) & (given[x] < np.float32(np.inf))
                flags[x], line[x] = flag, given[x] if flag else np.float32(0)
                count += flag
            for x in range(0, width, LANES):
                peak = larger(peak, read(line, (x,)))
        write(peaks, (0,), peak)
        farthest, below = peaks.max() if count else np.float32(1), 0.0
        for y in range(height):
            sums = zeros()
            for x in range(0, width, LANES):
                value = read(clean, (b, y, x))
                sums += where_above(value, 0, log(larger(value / farthest, 1e-37)), 0)
            below += total(sums)
        typical = unit[b, 0, 0] = farthest * np.float32(math.exp(below / max(count, 1)))
        for y in range(height):
            for x in range(0, width, LANES):
                value = read(clean, (b, y, x))
                logarithm = log(clamp(value / typical, 1e-30, 1e30))
                write(log_depth, (b, y, x), where_above(value, 0, clamp(logarithm, -LOG_LIMIT, LOG_LIMIT), 0))


@kernel
def _restore_rows(start: int, stop: int, maps: Arrays, unit: np.ndarray) -> None:
    given, kept, log_depth, error, depth, uncertainty = maps
    height, width = depth.shape[1:]
    flags = np.empty(width, np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(width):
            flags[x] = kept[b, y, x]
        for x in range(0, width, LANES):
            at, flag = (b, y, x), read(flags, (x,))
            estimate = exp(clamp(read(log_depth, at), -LOG_LIMIT, LOG_LIMIT)) * unit[b]
            value = where_above(flag, 0, read(given, at), estimate)
            write(depth, at, value)
            write(uncertainty, at, value * read(error, at))


def pooled_points_fused(log_depth: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = len(measured), 1, (measured.shape[2] + 1) // 2, (measured.shape[3] + 1) // 2
    outputs = empty(*shape), empty(*shape, dtype=bool)
    run_in_bands(_pool_rows, shape[0] * shape[2], shape[3], log_depth, measured, *outputs)
    return outputs


@kernel
def _pool_rows(
    start: int, stop: int, log_depth: np.ndarray, measured: np.ndarray, mean: np.ndarray, occupied: np.ndarray
) -> None:
    height, width = mean.shape[2:]
    totals, counts = np.empty((2, 2 * width), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        totals[:] = counts[:] = 0
        for source in range(2 * y, min(2 * y + 2, measured.shape[2])):
            flags, line = measured[b, 0, source], log_depth[b, 0, source]
            for x in range(len(line)):
                totals[x], counts[x] = totals[x] + line[x] * np.float32(flags[x]), counts[x] + np.float32(flags[x])
        for x in range(width):
            count = counts[2 * x] + counts[2 * x + 1]
            mean[b, 0, y, x] = (totals[2 * x] + totals[2 * x + 1]) / max(count, np.float32(1))
            occupied[b, 0, y, x] = count > 0


def image_cells_fused(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    batch, height, width = len(image), (image.shape[2] + 1) // 2, (image.shape[3] + 1) // 2
    blocks, colour = empty(batch, height, width, 12), empty(batch, 3, height, width)
    white = np.float32(255 if image.dtype == np.uint8 else 1)
    run_in_bands(_cell_rows, batch * height, width, image.transpose(0, 2, 3, 1), white, blocks, colour)
    return blocks.transpose(0, 3, 1, 2), colour


@kernel
def _cell_rows(
    start: int, stop: int, image: np.ndarray, white: np.float32, blocks: np.ndarray, colour: np.ndarray
) -> None:
    height, width = colour.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        upper, lower = image[b, 2 * y].ravel(), image[b, min(2 * y + 1, image.shape[1] - 1)].ravel()
        line = blocks[b, y].ravel()
        for x in range(width):
            for channel in range(3):
                left = np.uint64(6 * x + channel)
                right = np.uint64(min(6 * x + 3, len(upper) - 3) + channel)
                values = upper[left] / white, upper[right] / white, lower[left] / white, lower[right] / white
                for pixel in range(4):
                    normalised = np.float32(GAIN) * values[pixel] + np.float32(OFFSET)
                    line[np.uint64(12 * x + 4 * channel + pixel)] = normalised
                colour[b, channel, y, x] = (values[0] + values[1] + values[2] + values[3]) * np.float32(0.25)
