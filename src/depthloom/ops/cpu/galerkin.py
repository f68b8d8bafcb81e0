"""Galerkin attention's sums over the tokens, in one pass that keeps keys and values in the cache."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.cpu.lanes import LANES, Lanes, load, ramp, repeated, sqrt, store, total, where_above, zeros
from depthloom.ops.cpu.runtime import Arrays, inlined, kernel, run_in_bands
from depthloom.ops.galerkin import EPSILON

# Keys and values of this many tokens are made at once.
_BLOCK = 8 * LANES
# Each span of tokens has its own sums, so that rounding neither grows with the frame nor depends on the threads.
_SPAN = 8 * _BLOCK


def moments_fused(context: Tensor, projection: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """mean(kvᵀ) as B×heads×w×w, and mean(k), mean(v) as B×2×heads×w. `projection` (2C×C) gives centred k, then v."""
    batch, count, channels = context.shape
    spans, width = -(-count // _SPAN), channels // heads
    products = torch.zeros(batch, spans, heads, width, width, dtype=torch.float32)
    sums = torch.zeros(batch, spans, 2 * channels, dtype=torch.float32)
    in_sixes = functional.pad(projection, (0, 0, 0, -len(projection) % 6)).reshape(1, -1)
    run_in_bands(_sum_spans, batch * spans, _SPAN * channels, context, in_sixes, (products, sums))
    return products.sum(1) / count, sums.sum(1).view(batch, 2, heads, width) / count


def times_each(tokens: Tensor, matrices: Tensor) -> Tensor:
    """`tokens @ matrices` as a 1×1 convolution, which oneDNN runs several times faster than MKL does on AMD."""
    if len(tokens) > 1:
        return tokens @ matrices
    return functional.conv2d(tokens[:, None].permute(0, 3, 1, 2), matrices[0].t()[..., None, None])[:, :, 0].mT


@kernel
def _sum_spans(start: int, stop: int, context: np.ndarray, projection: np.ndarray, totals: Arrays) -> None:
    products, sums = totals
    count, channels = context.shape[1:]
    width, rows = products.shape[3], projection.shape[1] // channels
    # Each lane is a token, so the norms vectorise however narrow a head is.
    tokens, both = np.zeros((channels, LANES), np.float32), np.empty((rows, _BLOCK + LANES), np.float32)
    for index in range(start, stop):
        frame, span = divmod(index, products.shape[1])
        for first in range(span * _SPAN, min(count, (span + 1) * _SPAN), _BLOCK):
            for x in range(0, _BLOCK, LANES):
                present = min(LANES, count - first - x)
                for lane in range(present):
                    token = context[frame, first + x + lane]
                    for channel in range(channels):
                        tokens[channel, lane] = token[channel]
                for row in range(0, rows, 6):
                    six = six_products(projection, 0, row * channels, channels, tokens, 0, channels)
                    store_six(both, row, 1, x, 0, six)
                for row in range(0, 2 * channels, width):
                    _normalise(both, row, width, x, present)
            _accumulate(both, products[frame, span], sums[frame, span])


@inlined
def _normalise(both: np.ndarray, first: int, width: int, x: int, present: int) -> None:
    """One head's rows. Lanes past the `present` tokens become 0."""
    squares = zeros()
    for row in range(first, first + width):
        squares += load(both, row, x) * load(both, row, x)
    scale = where_above(present, ramp(), 1 / sqrt(squares * (1 / width) + EPSILON), 0)
    for row in range(first, first + width):
        store(both, row, x, load(both, row, x) * scale)


@inlined
def _accumulate(both: np.ndarray, products: np.ndarray, sums: np.ndarray) -> None:
    heads, width = products.shape[:2]
    for row in range(len(sums)):
        along = zeros()
        for x in range(0, _BLOCK, LANES):
            along += load(both, row, x)
        sums[row] += total(along)
    for head in range(heads):
        for key in range(width):
            for value in range(width):
                along = zeros()
                for x in range(0, _BLOCK, LANES):
                    along += load(both, head * width + key, x) * load(both, (heads + head) * width + value, x)
                products[head, key, value] += total(along)


@inlined
def six_products(
    numbers: np.ndarray, line: int, at: int, apart: int, vectors: np.ndarray, row: int, count: int
) -> tuple[Lanes, ...]:
    """For k from 0 to 5, the sum over i < `count` of `numbers[line, at + k·apart + i]` times `vectors[row + i]`."""
    a = b = c = d = e = f = zeros()
    for term in range(count):
        vector, x = load(vectors, row + term, 0), at + term
        a += vector * repeated(numbers, line, x)
        b += vector * repeated(numbers, line, x + apart)
        c += vector * repeated(numbers, line, x + 2 * apart)
        d += vector * repeated(numbers, line, x + 3 * apart)
        e += vector * repeated(numbers, line, x + 4 * apart)
        f += vector * repeated(numbers, line, x + 5 * apart)
    return a, b, c, d, e, f


@inlined
def store_six(rows: np.ndarray, row: int, row_step: int, x: int, x_step: int, values: tuple[Lanes, ...]) -> None:
    store(rows, row, x, values[0])
    store(rows, row + row_step, x + x_step, values[1])
    store(rows, row + 2 * row_step, x + 2 * x_step, values[2])
    store(rows, row + 3 * row_step, x + 3 * x_step, values[3])
    store(rows, row + 4 * row_step, x + 4 * x_step, values[4])
    store(rows, row + 5 * row_step, x + 5 * x_step, values[5])
