"""The fused filter in time."""

from collections.abc import Sequence

import numpy as np

from depthloom.ops.cpu.elementary import absolute, exp, larger, log, smaller
from depthloom.ops.cpu.lanes import LANES, Lanes, corners, floor, ramp, read, where_above, write
from depthloom.ops.cpu.runtime import inlined, kernel, run_in_bands

Planes = tuple[np.ndarray, ...]
Square = tuple[Lanes, Lanes, Lanes, Lanes]


def steady_fused(
    past: Planes, passage: Planes, cell: int, parallax: float, now: Planes, settings: Sequence[float]
) -> Planes:
    """`steady_plain`."""
    height, width = now[0].shape
    out = tuple(np.empty((height, width), np.float32) for _ in now)
    past, passage, now = (tuple(np.require(a, np.float32, ["C", "W"]) for a in group) for group in (past, passage, now))
    run_in_bands(_steady_rows, height, width, past, passage, cell, float(parallax), now, tuple(settings), out)
    return out


@inlined
def _weighed(values: Square, weights: Square) -> Lanes:
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2] + values[3] * weights[3]


@inlined
def _weights(depths: Square, right: Lanes, below: Lanes, edge: float) -> Square:
    a, b, c, d = depths
    closest = where_above(below, 0.5, where_above(right, 0.5, d, c), where_above(right, 0.5, b, a))
    limit = 2 * edge * closest
    a = where_above(absolute(a - closest), limit, 0, (1 - right) * (1 - below))
    b = where_above(absolute(b - closest), limit, 0, right * (1 - below))
    c = where_above(absolute(c - closest), limit, 0, (1 - right) * below)
    d = where_above(absolute(d - closest), limit, 0, right * below)
    scale = 1 / (a + b + c + d)
    return a * scale, b * scale, c * scale, d * scale


@kernel
def _steady_rows(
    start: int,
    stop: int,
    past: Planes,
    passage: Planes,
    cell: int,
    parallax: float,
    now: Planes,
    settings: tuple[float, ...],
    out: Planes,
) -> None:
    most_count, least_error, apart, doubt, strictness, edge = settings
    (height, width), (rows, columns) = now[0].shape, passage[0].shape
    way, cell_of = np.empty((6, width), np.float32), np.empty(width, np.uint32)
    for x in range(width):
        cell_of[x] = min(x // cell, columns - 1)
    for y in range(start, stop):
        if y == start or y % cell == 0:
            for field in range(6):
                source, target = passage[field][min(y // cell, rows - 1)], way[field]
                for x in range(width):
                    target[x] = source[cell_of[x]]
        for x in range(0, width, LANES):
            u = smaller(larger(ramp() + x + read(way, (0, x)), 0), width - 1)
            v = smaller(larger(y + read(way, (1, x)), 0), height - 1)
            left, top = smaller(floor(u), width - 2), smaller(floor(v), height - 2)
            depths = corners(past[0], top, left)
            weights = _weights(depths, u - left, v - top, edge)
            depth, error = _weighed(depths, weights), _weighed(corners(past[1], top, left), weights) + read(way, (5, x))
            count = _weighed(corners(past[2], top, left), weights) * read(way, (4, x))
            count = where_above(parallax * absolute(1 / depth - 1 / read(way, (2, x))), 1, 0, count)
            new_depth, new_error, new_sky = read(now[0], (y, x)), read(now[1], (y, x)), read(now[3], (y, x))
            gap = log(depth * read(way, (3, x)) / new_depth)
            count = count * smaller(larger(2 - strictness * absolute(gap), 0), 1)

            ratio = (new_error + least_error) / (error + least_error)
            old = count * ratio * ratio
            blend = old / (old + 1)
            split = smaller(larger(absolute(gap) / (apart * (error + new_error) + edge) - 1, 0), 1)
            share = blend + split * where_above(old, 1, 1 - blend, 0 - blend)
            agreed, outvoted = smaller(1 + smaller(old, count), most_count), count * (1 - 1 / larger(old, 1))
            sky = new_sky + count / (count + 1) * (_weighed(corners(past[3], top, left), weights) - new_sky)
            write(out[0], (y, x), new_depth * exp(share * gap))
            write(out[1], (y, x), new_error + share * (error - new_error) + doubt * blend * (1 - blend) * absolute(gap))
            write(out[2], (y, x), larger(agreed + split * (outvoted - agreed), 1))
            write(out[3], (y, x), where_above(new_sky, 0, sky, 0))
