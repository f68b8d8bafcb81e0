"""The pre-fill: for each 2×2 cell, the nearest measured pixel in each quadrant, and the surface through the four.

Convolutions never see the zeros of a sparse map, only these candidates, and those only as ratios of depth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import is_traced, needs_gradient, require_shape, suits_numba

QUADRANTS = ((-1, -1), (1, -1), (1, 1), (-1, 1))  # (x, y), in order round the cell
FEATURES = 32
# In a model exported at a free size, the search reaches this many cells.
TRACED_REACH = 8192


class Candidates(NamedTuple):
    """On the grid of cells. An empty quadrant holds a copy of another's point, with no weight."""

    level: Tensor  # B×4×h×w, log depth
    across: Tensor  # B×4×h×w, from the cell's centre to the point, in pixels
    down: Tensor
    weight: Tensor  # B×4×h×w, summing to 1
    cell: Tensor  # B×4×h×w, the flat index of the cell that holds the point
    front: Tensor  # B×1×h×w, the least log depth among the candidates of the 3×3 cells around
    features: Tensor  # B×32×h×w, what the network sees of all this


def squash(difference: Tensor, unit: float) -> Tensor:
    """Linear within `unit` of 0 and a square root beyond, so that a ripple and a cliff are both legible."""
    return difference * (4 * unit * (difference.abs() + unit)).rsqrt()


def prefill_plain(level: Tensor, measured: Tensor, colour: Tensor) -> Candidates:
    """`level` (log depth) and `measured` are B×1×H×W; `colour` is the cells' mean, B×3×h×w."""
    to_even = (0, level.shape[3] % 2, 0, level.shape[2] % 2)
    level, measured = functional.pad(level, to_even), functional.pad(measured, to_even)
    height, width = level.shape[-2:]
    index = _nearest(measured)
    found = index >= 0
    index = torch.where(found, index, index.amax(1, keepdim=True).clamp(min=0))
    row = index.div(width, rounding_mode="trunc")
    column = index - row * width
    across = column - (torch.arange(0, width, 2, dtype=level.dtype, device=level.device) + 0.5)
    down = row - (torch.arange(0, height, 2, dtype=level.dtype, device=level.device)[:, None] + 0.5)
    distance = (across * across + down * down).sqrt()
    weight = _mean_value_weights(across, down, distance, found)
    cell = row.div(2, rounding_mode="trunc") * (width // 2) + column.div(2, rounding_mode="trunc")
    level = pick(level, index)[:, 0]

    # Inverse depth is what is linear on a plane.
    base = -(weight * (-level).exp()).sum(1, keepdim=True).log()
    front = -functional.max_pool2d(-level.amin(1, keepdim=True), 3, 1, 1)
    around = functional.pad(base, (1, 1, 1, 1), mode="replicate")
    left, right = around[..., 1:-1, :-2], around[..., 1:-1, 2:]
    above, below = around[..., :-2, 1:-1], around[..., 2:, 1:-1]
    contrast = (pick(colour, cell) - colour[:, :, None]).abs().sum(1)
    shortening = 0.3 * (distance * (1 + distance / 64)).rsqrt() * found
    features = (
        squash(level - base, 0.02),
        across * shortening,
        down * shortening,
        2 * weight,
        squash(contrast, 0.05) * found,
        1 - found.to(level.dtype),
        squash(torch.cat((right - left, below - above, left + right + above + below - 4 * base), 1), 0.01),
        squash(front - base, 0.02),
        squash(level.amax(1, keepdim=True) - level.amin(1, keepdim=True), 0.02),
        2 / (1 + distance.amin(1, keepdim=True) / 2),
        2 / (1 + distance.amin(1, keepdim=True) / 24) - 1,
        base / (1 + base.abs()),
    )
    return Candidates(level, across, down, weight, cell, front, torch.cat(features, 1))


def prefill(level: Tensor, measured: Tensor, colour: Tensor) -> Candidates:
    """`prefill_plain`, by the fastest route that suits the inputs."""
    if suits_numba(level, colour) and not needs_gradient(level, colour):
        from depthloom.ops.cpu.prefill import prefill_fused

        batch, _, height, width = level.shape
        require_shape((batch, 3, (height + 1) // 2, (width + 1) // 2), colour=colour)
        require_shape((batch, 1, height, width), level=level, measured=measured)
        return Candidates(*prefill_fused(level, measured, colour))
    return prefill_plain(level, measured, colour)


def pick(maps: Tensor, index: Tensor) -> Tensor:
    """B×C×H×W at the flat positions `index` (B×K×h×w), as B×C×K×h×w."""
    if is_traced() and len(maps) == 1:  # runtimes do this many times faster than a gather of each element
        return maps.flatten(2).index_select(2, index.flatten()).unflatten(2, index.shape[1:])
    at = index.flatten(1)[:, None].expand(-1, maps.shape[1], -1)
    return maps.flatten(2).gather(2, at).unflatten(2, index.shape[1:])


def _nearest(measured: Tensor) -> Tensor:
    """In each quadrant, the flat index of the measured pixel that is nearest in city-block distance, or −1.

    Up and to the left, that is the pixel with the greatest y + x: a running maximum. Flips give the other three.
    """
    height, width = measured.shape[-2:]
    y, x = torch.arange(height, device=measured.device)[:, None], torch.arange(width, device=measured.device)
    key = _flipped([measured.long()] * len(QUADRANTS)) * ((y + x) * width + x + 1)
    key = functional.pad(key, (1, 0, 1, 0))
    key = torch.maximum(key[..., :-1:2, :], key[..., 1::2, :]).mT
    key = torch.maximum(key[..., :-1:2, :], key[..., 1::2, :])
    key = _flipped(_running_maximum(_running_maximum(key).mT).split(1, 1)) - 1
    diagonal = key.clamp(min=0).div(width, rounding_mode="trunc")
    column = key - diagonal * width
    rows, columns = (diagonal - column).split(1, 1), column.split(1, 1)
    index = [
        (height - 1 - row if down > 0 else row) * width + (width - 1 - column if across > 0 else column)
        for row, column, (across, down) in zip(rows, columns, QUADRANTS, strict=True)
    ]
    return torch.where(key >= 0, torch.cat(index, 1), -1)


def _flipped(maps: Sequence[Tensor]) -> Tensor:
    """A map for each quadrant, mirrored so that its quadrant is the first. A flip of no axes would not export."""
    flips = [[axis for axis, towards in ((2, down), (3, across)) if towards > 0] for across, down in QUADRANTS]
    return torch.cat([each.flip(axes) if axes else each for each, axes in zip(maps, flips, strict=True)], 1)


def _running_maximum(key: Tensor) -> Tensor:
    """Down each column."""
    if not is_traced():
        return key.cummax(2).values
    # ONNX has none. Each round reads its input once: OpenVINO's int8 compiler follows every path through a graph.
    rows, back = torch.arange(key.shape[2], device=key.device), torch.arange(4, device=key.device)[:, None]
    stride, reach = 1, key.shape[2] if isinstance(key.shape[2], int) else TRACED_REACH
    while stride < reach:
        key = key.index_select(2, (rows - stride * back).clamp(min=0).flatten()).unflatten(2, (4, -1)).amax(2)
        stride *= 4
    return key


def _mean_value_weights(across: Tensor, down: Tensor, distance: Tensor, found: Tensor) -> Tensor:
    """Floater's coordinates, wₖ ∝ (tan(αₖ₋₁/2) + tan(αₖ/2)) / rₖ, which reproduce any linear function.

    Beside an empty quadrant the angle counts as a right angle, which leaves inverse-distance weights.
    """
    next_across, next_down = across.roll(-1, 1), down.roll(-1, 1)
    cross = (across * next_down).abs() + (down * next_across).abs()
    tangent = (distance * distance.roll(-1, 1) - across * next_across - down * next_down) / cross
    tangent = torch.where(found & found.roll(-1, 1), tangent.clamp(min=0), 1.0)
    weight = (tangent + tangent.roll(1, 1)) * found / distance + 1e-12
    return weight / weight.sum(1, keepdim=True)
