"""The Numba twin of `snap` in `ops/snap.py`."""

import numpy as np

from depthloom.ops.cpu.elementary import absolute, clamp, exp, tanh
from depthloom.ops.cpu.lanes import LANES, Lanes, read, where_above, write
from depthloom.ops.cpu.runtime import Arrays, empty, inlined, kernel, run_in_bands


def snap_fused(
    coarse: np.ndarray, near: np.ndarray, far: np.ndarray, outputs: np.ndarray, noise: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    found = empty(len(coarse), 1, *size), empty(len(coarse), 1, *size)
    rows, columns = (_between(have, want) for have, want in zip(coarse.shape[2:], size, strict=True))
    maps = (coarse, near, far), outputs, noise, found
    run_in_bands(_snap_rows, len(coarse) * size[0], size[1], *maps, rows, columns)
    return found


def _between(have: int, want: int) -> Arrays:
    """For bilinear enlargement: the two source pixels of each of `want` pixels, and the second one's weight."""
    at = ((np.arange(want) + 0.5) * (have / want) - 0.5).clip(0, have - 1)
    return at.astype(np.uint32), np.minimum(at + 1, have - 1).astype(np.uint32), (at % 1).astype(np.float32)


@kernel
def _snap_rows(
    start: int,
    stop: int,
    layers: Arrays,
    outputs: np.ndarray,
    noise: np.ndarray,
    found: Arrays,
    rows: Arrays,
    columns: Arrays,
) -> None:
    g, error = found
    height, width = g.shape[2:]
    shuffled = np.empty((4, 2 * outputs.shape[3]), np.float32)
    # Two rows of each layer, widened to the output's width. Source row r is kept in slot r % 2.
    wide, held = np.empty((2, 3, width), np.float32), np.full(2, -1)
    for row in range(start, stop):
        b, y = divmod(row, height)
        top, bottom, down = np.int64(rows[0][y]), np.int64(rows[1][y]), rows[2][y]
        for source in (top, bottom):
            if held[source % 2] != b * layers[0].shape[2] + source:
                held[source % 2] = b * layers[0].shape[2] + source
                for index in range(3):
                    line, out = layers[index][b, 0, source], wide[source % 2, index]
                    for x in range(width):
                        left = line[columns[0][x]]
                        out[x] = left + columns[2][x] * (line[columns[1][x]] - left)
        for quantity in range(3):
            channel = 4 * quantity + 2 * (y % 2)
            even, odd, line = outputs[b, channel, y // 2], outputs[b, channel + 1, y // 2], shuffled[quantity]
            for x in range(len(even)):
                line[2 * x], line[2 * x + 1] = even[x], odd[x]
        for x in range(noise.shape[3]):
            shuffled[3, 2 * x] = shuffled[3, 2 * x + 1] = np.float32(0.5) * noise[b, 0, y // 2, x]
        above, below = wide[top % 2], wide[bottom % 2]
        for x in range(0, width, LANES):
            middle, near = _mixed(above, below, (0, x), down), _mixed(above, below, (1, x), down)
            far, side = _mixed(above, below, (2, x), down), tanh(read(shuffled, (0, x)))
            span, towards = far - near + read(shuffled, (3, x)), where_above(side, 0, far, near)
            write(g, (b, 0, y, x), middle + absolute(side) * (towards - middle) + 0.2 * span * read(shuffled, (1, x)))
            write(error, (b, 0, y, x), span * exp(clamp(read(shuffled, (2, x)), -6, 6) - 2.5))


@inlined
def _mixed(above: np.ndarray, below: np.ndarray, at: tuple[int, int], down: np.float32) -> Lanes:
    return read(above, at) + down * (read(below, at) - read(above, at))
