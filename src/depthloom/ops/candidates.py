"""Candidate depths for each cell of 2×2 pixels, and the network's blend of them into a first dense map.

A cell's candidates are the nearest measured pixel in each of the four quadrants around it. Convolutions never see the
zeros of a sparse map, only these candidates, and those only as ratios of depth.
"""

from collections.abc import Sequence
from typing import NamedTuple

from depthloom.ops.arrays import Array, functional, is_traced, torch
from depthloom.ops.dispatch import MAP, twinned

QUADRANTS = ((-1, -1), (1, -1), (1, 1), (-1, 1))  # (x, y) directions, clockwise from the top left
FEATURES = 32
# In a model exported with a dynamic size, the search for the nearest measurement covers this many cells.
TRACED_REACH = 8192

APPEARANCE_CHANNELS = 7
# Channel counts of `blend`'s `head`: logits of the four candidates and of `front`; the surface's slope; a residual;
# the confidence in this cell's measurements; two error scales; and an embedding that tells which cells look alike.
LAYOUT = (5, 2, 1, 1, 2, APPEARANCE_CHANNELS)
BLEND_CHANNELS = sum(LAYOUT)
ERROR_CHANNELS = slice(sum(LAYOUT[:4]), sum(LAYOUT[:5]))  # each holds half the logarithm of a scale


class Candidates(NamedTuple):
    """The four candidates of each 2×2 cell. A quadrant with no measurement repeats another's, with a weight of 0."""

    log_depth: Array  # B×4×h×w
    across: Array  # B×4×h×w, from the cell's centre to the point, in pixels
    down: Array
    weight: Array  # B×4×h×w, summing to 1
    cell: Array  # B×4×h×w, the flat index of the cell that holds the point
    front: Array  # B×1×h×w, the least log depth among the candidates of the 3×3 cells around
    features: Array  # B×32×h×w, the network's input


def compress(difference: Array, unit: float) -> Array:
    """Linear within `unit` of 0 and a square root beyond, so that the network can resolve small and large steps."""
    return difference * (4 * unit * (difference.abs() + unit)).rsqrt()


@twinned(log_depth=MAP, measured=MAP, colour="B×3×h×w")
def prefill(log_depth: Array, measured: Array, colour: Array) -> Candidates:
    """`log_depth` and `measured` are B×1×H×W; `colour` is the cells' mean, B×3×h×w."""
    to_even = (0, log_depth.shape[3] % 2, 0, log_depth.shape[2] % 2)
    log_depth, measured = functional.pad(log_depth, to_even), functional.pad(measured, to_even)
    height, width = log_depth.shape[-2:]
    index = _nearest(measured)
    found = index >= 0
    index = torch.where(found, index, index.amax(1, keepdim=True).clamp(min=0))
    row = index.div(width, rounding_mode="trunc")
    column = index - row * width
    across = column - (torch.arange(0, width, 2, dtype=log_depth.dtype, device=log_depth.device) + 0.5)
    down = row - (torch.arange(0, height, 2, dtype=log_depth.dtype, device=log_depth.device)[:, None] + 0.5)
    distance = (across * across + down * down).sqrt()
    weight = _mean_value_weights(across, down, distance, found)
    cell = row.div(2, rounding_mode="trunc") * (width // 2) + column.div(2, rounding_mode="trunc")
    log_depth = pick(log_depth, index)[:, 0]

    # Interpolate inverse depth, because it is linear in image coordinates on a plane.
    base = -(weight * (-log_depth).exp()).sum(1, keepdim=True).log()
    front = -functional.max_pool2d(-log_depth.amin(1, keepdim=True), 3, 1, 1)
    around = functional.pad(base, (1, 1, 1, 1), mode="replicate")
    left, right = around[..., 1:-1, :-2], around[..., 1:-1, 2:]
    above, below = around[..., :-2, 1:-1], around[..., 2:, 1:-1]
    contrast = (pick(colour, cell) - colour[:, :, None]).abs().sum(1)
    shortening = 0.3 * (distance * (1 + distance / 64)).rsqrt() * found
    features = (
        compress(log_depth - base, 0.02),
        across * shortening,
        down * shortening,
        2 * weight,
        compress(contrast, 0.05) * found,
        1 - found.to(log_depth.dtype),
        compress(torch.cat((right - left, below - above, left + right + above + below - 4 * base), 1), 0.01),
        compress(front - base, 0.02),
        compress(log_depth.amax(1, keepdim=True) - log_depth.amin(1, keepdim=True), 0.02),
        2 / (1 + distance.amin(1, keepdim=True) / 2),
        2 / (1 + distance.amin(1, keepdim=True) / 24) - 1,
        base / (1 + base.abs()),
    )
    return Candidates(log_depth, across, down, weight, cell, front, torch.cat(features, 1))


def pick(maps: Array, index: Array) -> Array:
    """Gather from `maps` (B×C×H×W) at the flat pixel indices `index` (B×K×h×w). Returns B×C×K×h×w."""
    if is_traced() and len(maps) == 1:  # ONNX runtimes are quickest at copying rows that hold all the channels
        return maps[0].flatten(1).T.index_select(0, index.flatten()).T.unflatten(1, index.shape[1:])[None]
    at = index.flatten(1)[:, None].expand(-1, maps.shape[1], -1)
    return maps.flatten(2).gather(2, at).unflatten(2, index.shape[1:])


def _nearest(measured: Array) -> Array:
    """In each quadrant, the flat index of the measured pixel that is nearest in city-block distance, or −1.

    In the top-left quadrant that pixel has the greatest y + x, so a running maximum finds it. The others are flipped.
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


def _flipped(maps: Sequence[Array]) -> Array:
    """Mirror each quadrant's map so that its quadrant is at the top left. ONNX cannot export a flip of no axes."""
    flips = [[axis for axis, towards in ((2, down), (3, across)) if towards > 0] for across, down in QUADRANTS]
    return torch.cat([each.flip(axes) if axes else each for each, axes in zip(maps, flips, strict=True)], 1)


def _running_maximum(key: Array) -> Array:
    """The cumulative maximum down each column."""
    if not is_traced():
        return key.cummax(2).values
    # ONNX has no cummax, so scan in rounds. Each uses `key` once, as OpenVINO's int8 compiler walks every graph path.
    rows, back = torch.arange(key.shape[2], device=key.device), torch.arange(4, device=key.device)[:, None]
    stride, reach = 1, key.shape[2] if isinstance(key.shape[2], int) else TRACED_REACH
    while stride < reach:
        key = key.index_select(2, (rows - stride * back).clamp(min=0).flatten()).unflatten(2, (4, -1)).amax(2)
        stride *= 4
    return key


def _mean_value_weights(across: Array, down: Array, distance: Array, found: Array) -> Array:
    """Floater's mean value coordinates, wₖ ∝ (tan(αₖ₋₁/2) + tan(αₖ/2)) / rₖ, which interpolate planes exactly.

    Beside an empty quadrant the angle counts as a right angle, which leaves inverse-distance weights.
    """
    next_across, next_down = across.roll(-1, 1), down.roll(-1, 1)
    cross = (across * next_down).abs() + (down * next_across).abs()
    tangent = (distance * distance.roll(-1, 1) - across * next_across - down * next_down) / cross
    tangent = torch.where(found & found.roll(-1, 1), tangent.clamp(min=0), 1.0)
    weight = (tangent + tangent.roll(1, 1)) * found / distance
    weight = torch.where(weight.sum(1, keepdim=True) > 0, weight, 1)  # in a frame with no point
    return weight / weight.sum(1, keepdim=True)


@twinned(candidates=("B×4×H×W",) * 5 + (MAP,), head=f"B×{BLEND_CHANNELS}×H×W")
def blend(candidates: Candidates, head: Array) -> tuple[Array, ...]:
    """Mix the candidates as `head` directs. Returns log depth, its expected error, and propagation's offset scale."""
    logits, slope, residual, trust, errors, appearance = head.split(LAYOUT, 1)
    # Lower a candidate's weight if the cell that holds it has low confidence, or looks unlike the cell being filled.
    theirs = pick(torch.cat((trust, appearance), 1), candidates.cell)
    unlikeness = (theirs[:, 1:] - appearance[:, :, None]).square().sum(1)
    prior = (candidates.weight + 1e-3).log() + 2 * theirs[:, 0] - unlikeness
    share = (2 * logits + torch.cat((prior, torch.full_like(residual, -4)), 1)).softmax(1)

    distance = (candidates.across.square() + candidates.down.square()).sqrt()
    slope = 0.004 * slope * (1 + slope.abs())
    rise = (slope[:, :1] * candidates.across + slope[:, 1:] * candidates.down) / (1 + distance / 64)
    log_depth = torch.cat((candidates.log_depth - rise.clamp(-3, 3), candidates.front), 1)
    mean = -((share * (-log_depth).exp()).sum(1, keepdim=True)).log()

    spread = candidates.log_depth.amax(1, keepdim=True) - candidates.log_depth.amin(1, keepdim=True)
    spacing = (candidates.weight * distance).sum(1, keepdim=True).clamp(max=256).sqrt()
    disagreement = (share * (log_depth - mean).abs()).sum(1, keepdim=True).detach()
    errors = (2 * errors).clamp(-8, 8).exp()
    error = 0.003 * spacing * errors[:, :1] + 0.5 * disagreement * errors[:, 1:]
    return mean + residual * (0.01 * spacing + 0.1 * spread.clamp(max=1)), error.clamp(max=2), 0.4 + 0.4 * spacing
