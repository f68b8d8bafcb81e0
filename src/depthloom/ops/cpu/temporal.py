"""The Numba twins of `ops/temporal.py`."""

import math

import numpy as np

from depthloom.ops.cpu.elementary import absolute, clamp, exp, larger, log, smaller
from depthloom.ops.cpu.lanes import LANES, Lanes, corners, floor, ramp, read, where_above, write
from depthloom.ops.cpu.runtime import Arrays, inlined, kernel, run_in_bands
from depthloom.ops.temporal import EDGE, OFF_CENTRE, REACH, FilterSettings, FilterState

Square = tuple[Lanes, Lanes, Lanes, Lanes]


def splat_fused(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    x, y, z = np.broadcast_arrays(x, y, z)
    sources, best = np.full(z.shape, -1, np.int32), np.full(z.shape, np.inf, np.float32)
    run_in_bands(_splat_rows, *z.shape, (x, y, z), sources, best)
    return sources


@kernel
def _splat_rows(start: int, stop: int, moved: Arrays, sources: np.ndarray, best: np.ndarray) -> None:
    """Fill output rows `start` to `stop`. Every source cell is checked, since any of them may land in those rows."""
    x, y, z = moved
    height, width = z.shape
    for top in range(height):
        for left in range(width):
            across, down, depth = x[top, left], y[top, left], z[top, left]
            if not (start - 1 < down < stop and -1 < across < width and depth > 0):
                continue
            for row in range(max(math.ceil(down - REACH), start), min(int(down + REACH + 1), stop)):
                for column in range(max(math.ceil(across - REACH), 0), min(int(across + REACH + 1), width)):
                    rank = depth * (1 + OFF_CENTRE * ((column - across) ** 2 + (row - down) ** 2))
                    if rank < best[row, column]:
                        best[row, column], sources[row, column] = rank, top * width + left


def temporal_filter_fused(
    past: Arrays, flow: Arrays, cell: int, parallax: float, now: Arrays, weights: FilterSettings
) -> FilterState:
    height, width = now[0].shape
    out = tuple(np.empty((height, width), np.float32) for _ in now)
    past, flow, now = (tuple(np.require(a, np.float32, ["C", "W"]) for a in group) for group in (past, flow, now))
    run_in_bands(_filter_rows, height, width, (past, flow, now, out), cell, float(parallax), weights)
    return FilterState(*out)


@inlined
def _weighed(values: Square, weights: Square) -> Lanes:
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2] + values[3] * weights[3]


@inlined
def _weights(depths: Square, right: Lanes, below: Lanes) -> Square:
    a, b, c, d = depths
    closest = where_above(below, 0.5, where_above(right, 0.5, d, c), where_above(right, 0.5, b, a))
    limit = 2 * EDGE * closest
    a = where_above(absolute(a - closest), limit, 0, (1 - right) * (1 - below))
    b = where_above(absolute(b - closest), limit, 0, right * (1 - below))
    c = where_above(absolute(c - closest), limit, 0, (1 - right) * below)
    d = where_above(absolute(d - closest), limit, 0, right * below)
    scale = 1 / (a + b + c + d)
    return a * scale, b * scale, c * scale, d * scale


@kernel
def _filter_rows(
    start: int, stop: int, maps: tuple[Arrays, ...], cell: int, parallax: float, settings: tuple[float, ...]
) -> None:
    past, flow, now, out = maps
    max_frames, min_error, apart, residual_share, strictness = settings
    (height, width), (rows, columns) = now[0].shape, flow[0].shape
    row_flow, cell_of = np.empty((6, width), np.float32), np.empty(width, np.uint32)
    for x in range(width):
        cell_of[x] = min(x // cell, columns - 1)
    for y in range(start, stop):
        if y == start or y % cell == 0:
            for field in range(6):
                source, target = flow[field][min(y // cell, rows - 1)], row_flow[field]
                for x in range(width):
                    target[x] = source[cell_of[x]]
        for x in range(0, width, LANES):
            u = clamp(ramp() + x + read(row_flow, (0, x)), 0, width - 1)
            v = clamp(y + read(row_flow, (1, x)), 0, height - 1)
            left, top = smaller(floor(u), width - 2), smaller(floor(v), height - 2)
            depths = corners(past[0], top, left)
            weights = _weights(depths, u - left, v - top)
            depth = _weighed(depths, weights)
            error = _weighed(corners(past[1], top, left), weights) + read(row_flow, (5, x))
            count = _weighed(corners(past[2], top, left), weights) * read(row_flow, (4, x))
            count = where_above(parallax * absolute(1 / depth - 1 / read(row_flow, (2, x))), 1, 0, count)
            new_depth, new_error, new_sky = read(now[0], (y, x)), read(now[1], (y, x)), read(now[3], (y, x))
            gap = log(depth * read(row_flow, (3, x)) / new_depth)
            count = count * clamp(2 - strictness * absolute(gap), 0, 1)

            ratio = (new_error + min_error) / (error + min_error)
            old = count * ratio * ratio
            blend = old / (old + 1)
            split = clamp(absolute(gap) / (apart * (error + new_error) + EDGE) - 1, 0, 1)
            share = blend + split * where_above(old, 1, 1 - blend, 0 - blend)
            agreed, outvoted = smaller(1 + smaller(old, count), max_frames), count * (1 - 1 / larger(old, 1))
            sky = new_sky + count / (count + 1) * (_weighed(corners(past[3], top, left), weights) - new_sky)
            write(out[0], (y, x), new_depth * exp(share * gap))
            disagreement = residual_share * blend * (1 - blend) * absolute(gap)
            write(out[1], (y, x), new_error + share * (error - new_error) + disagreement)
            write(out[2], (y, x), larger(agreed + split * (outvoted - agreed), 1))
            write(out[3], (y, x), where_above(new_sky, 0, sky, 0))
