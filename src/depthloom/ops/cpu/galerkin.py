"""Galerkin attention's sums over the tokens, in one pass that keeps keys and values in the cache."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.cpu.lanes import LANES, load, ramp, repeated, sqrt, store, total, where_above, zeros
from depthloom.ops.cpu.runtime import Arrays, inlined, kernel, run_in_bands
from depthloom.ops.dispatch import as_arrays
from depthloom.ops.galerkin import EPSILON

# The number of tokens whose keys and values are computed together.
_BLOCK = 8 * LANES
# Tokens per partial sum. Fixed spans keep rounding error small on large frames, and equal for any thread count.
_SPAN = 8 * _BLOCK


def moments_fused(context: Tensor, projection: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """Return the moments that `_Moments` in `ops/galerkin.py` defines. `projection` (2C×C) gives centred k, then v."""
    batch, count, channels = context.shape
    spans, width = -(-count // _SPAN), channels // heads
    products = torch.zeros(batch, spans, heads, width, width, dtype=torch.float32)
    sums = torch.zeros(batch, spans, 2 * channels, dtype=torch.float32)
    in_sixes = functional.pad(projection, (0, 0, 0, -len(projection) % 6)).reshape(1, -1)
    run_in_bands(_sum_spans, batch * spans, _SPAN * channels, *as_arrays((context, in_sixes, (products, sums))))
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
    # Put one token in each SIMD lane, so that layer norm vectorises even when a head has few channels.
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
                    _project_six(projection, row, tokens, both, x)
                for row in range(0, 2 * channels, width):
                    _normalise(both, row, width, x, present)
            _accumulate(both, products[frame, span], sums[frame, span])


@inlined
def _normalise(both: np.ndarray, first: int, width: int, x: int, present: int) -> None:
    """Divide one head's rows of `both` by their root mean square. Lanes past the first `present` become 0."""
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
def _project_six(projection: np.ndarray, row: int, tokens: np.ndarray, both: np.ndarray, x: int) -> None:
    """Multiply six rows of the flattened `projection`, from `row` on, by `tokens`. Six sums fit in registers."""
    channels = len(tokens)
    a = b = c = d = e = f = zeros()
    for channel in range(channels):
        vector, at = load(tokens, channel, 0), row * channels + channel
        a += vector * repeated(projection, 0, at)
        b += vector * repeated(projection, 0, at + channels)
        c += vector * repeated(projection, 0, at + 2 * channels)
        d += vector * repeated(projection, 0, at + 3 * channels)
        e += vector * repeated(projection, 0, at + 4 * channels)
        f += vector * repeated(projection, 0, at + 5 * channels)
    for offset, value in enumerate((a, b, c, d, e, f)):
        store(both, row + offset, x, value)
