"""The pre-fill: for each 2×2 cell, the nearest measured pixel in each quadrant, and the surface through the four.

Convolutions never see the zeros of a sparse map, only these candidates, and those only as ratios of depth.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import is_traced, needs_gradient, require_shape, suits_numba

QUADRANTS = ((-1, -1), (1, -1), (1, 1), (-1, 1))  # (x, y), in order round the cell
FEATURES = 32
# In an exported model the search reaches 2 to this power cells.
TRACED_DOUBLINGS = 13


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
    index = torch.cat([_nearest(measured, x > 0, y > 0) for x, y in QUADRANTS], 1)
    found = index >= 0
    index = torch.where(found, index, index.amax(1, keepdim=True).clamp(min=0))
    row = index // width
    column = index - row * width
    across = column - (torch.arange(0, width, 2, dtype=level.dtype, device=level.device) + 0.5)
    down = row - (torch.arange(0, height, 2, dtype=level.dtype, device=level.device)[:, None] + 0.5)
    distance = (across * across + down * down).sqrt()
    weight = _mean_value_weights(across, down, distance, found)
    cell = row // 2 * (width // 2) + column // 2
    level = level.flatten(1).gather(1, index.flatten(1)).view_as(index)

    # Inverse depth is what is linear on a plane.
    base = -(weight * (-level).exp()).sum(1, keepdim=True).log()
    front = -functional.max_pool2d(-level.amin(1, keepdim=True), 3, 1, 1)
    around = functional.pad(base, (1, 1, 1, 1), mode="replicate")
    left, right = around[..., 1:-1, :-2], around[..., 1:-1, 2:]
    above, below = around[..., :-2, 1:-1], around[..., 2:, 1:-1]
    theirs = colour.flatten(2).gather(2, cell.flatten(1)[:, None].expand(-1, 3, -1))
    contrast = (theirs.unflatten(2, (4, -1)) - colour.flatten(2)[:, :, None]).abs().sum(1).view_as(level)
    shortening = found * 0.3 * (distance * (1 + distance / 64)).rsqrt()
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


def _nearest(measured: Tensor, rightward: bool, downward: bool) -> Tensor:
    """The flat index of the measured pixel in one quadrant that is nearest in city-block distance, or −1.

    Up and to the left, that is the pixel with the greatest y + x: a running maximum. Flips give the other three.
    """
    height, width = measured.shape[-2:]
    flips = [axis for axis, flipped in ((2, downward), (3, rightward)) if flipped]
    y, x = torch.arange(height, device=measured.device)[:, None], torch.arange(width, device=measured.device)
    key = _flip(measured.long(), flips) * ((y + x) * width + x + 1)
    key = functional.pad(key, (1, 0, 1, 0))
    key = torch.maximum(key[..., :-1:2, :], key[..., 1::2, :])
    key = torch.maximum(key[..., :-1:2], key[..., 1::2])
    key = _flip(_running_maximum(_running_maximum(key, 2), 3), flips) - 1
    diagonal = key.clamp(min=0) // width
    column = key - diagonal * width
    row = diagonal - column
    index = (height - 1 - row if downward else row) * width + (width - 1 - column if rightward else column)
    return torch.where(key >= 0, index, -1)


def _flip(maps: Tensor, axes: list[int]) -> Tensor:
    """A flip of no axes would export as an invalid slice."""
    return maps.flip(axes) if axes else maps


def _running_maximum(key: Tensor, axis: int) -> Tensor:
    if not is_traced():
        return key.cummax(axis).values
    # ONNX has no running maximum.
    positions = torch.arange(key.shape[axis], device=key.device)
    for doubling in range(TRACED_DOUBLINGS):
        key = torch.maximum(key, key.index_select(axis, (positions - 2**doubling).clamp(min=0)))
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
