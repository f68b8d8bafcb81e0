"""The Numba twin of `snap` in `ops/snap.py`."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from depthloom.ops.cpu.elementary import absolute, clamp, exp, tanh
from depthloom.ops.cpu.lanes import LANES, read, where_above, write
from depthloom.ops.cpu.runtime import Arrays, empty, kernel, run_in_bands


def snap_fused(
    coarse: Tensor, near: Tensor, far: Tensor, outputs: Tensor, noise: Tensor, size: tuple[int, int]
) -> tuple[Tensor, ...]:
    batch = len(coarse)
    base, low, high = (functional.interpolate(layer, size, mode="bilinear") for layer in (coarse, near, far))
    h = empty(batch, 2, *size)
    run_in_bands(_snap_rows, batch * size[0], size[1], (base, low, high, outputs, noise, h))
    run_in_bands(_edge_rows, batch * size[0], size[1], base, h)
    return base, h, low


@kernel
def _snap_rows(start: int, stop: int, maps: Arrays) -> None:
    """Overwrite `base` with the depth g, `low` with its error, and `h[:, 0]` with the gain for `_edge_rows`."""
    base, low, high, outputs, noise, h = maps
    height, width = base.shape[2:]
    shuffled = np.empty((5, 2 * outputs.shape[3]), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for quantity in range(4):
            channel = 4 * quantity + 2 * (y % 2)
            even, odd = outputs[b, channel, y // 2], outputs[b, channel + 1, y // 2]
            line = shuffled[quantity]
            for x in range(len(even)):
                line[2 * x], line[2 * x + 1] = even[x], odd[x]
        for x in range(noise.shape[3]):
            shuffled[4, 2 * x] = shuffled[4, 2 * x + 1] = 0.5 * noise[b, 0, y // 2, x]
        for x in range(0, width, LANES):
            at = (b, 0, y, x)
            middle, near, far, side = read(base, at), read(low, at), read(high, at), tanh(read(shuffled, (0, x)))
            span, towards = far - near + read(shuffled, (4, x)), where_above(side, 0, far, near)
            write(base, at, middle + absolute(side) * (towards - middle) + 0.2 * span * read(shuffled, (1, x)))
            write(h, at, read(shuffled, (2, x)) + 1)
            write(low, at, span * exp(clamp(read(shuffled, (3, x)), -6, 6) - 2.5))


@kernel
def _edge_rows(start: int, stop: int, g: np.ndarray, h: np.ndarray) -> None:
    height, width = g.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(0, width, LANES):
            here, gain = read(g, (b, 0, y, x)), read(h, (b, 0, y, x))
            write(h, (b, 0, y, x), gain * (read(g, (b, 0, y, x + 1)) - here))
            write(h, (b, 1, y, x), gain * (read(g, (b, 0, min(y + 1, height - 1), x)) - here))
        h[b, 0, y, width - 1] = 0
