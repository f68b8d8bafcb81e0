"""Temporal filtering for `Stream`: warp the previous frame's depth into this frame, and merge the two estimates."""

from typing import NamedTuple

import numpy as np

from depthloom.ops.dispatch import twinned
from depthloom.result import EDGE

# A warped cell covers grid points within this distance on each axis, so a surface magnified 1.5× has no gaps.
REACH = 0.75
# The z-buffer compares depth × (1 + this × squared distance to the grid point), so at equal depth the closest wins.
OFF_CENTRE = 0.15


@twinned()
def splat(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Move each cell to (`x`, `y`) at depth `z`. Returns the index of the front cell at each grid point, or −1."""
    height, width = z.shape
    x, y, z = (each.ravel()[:, None].astype(np.float64) for each in (x, y, z))
    column, row = np.floor(x) + np.array((0, 1, 0, 1)), np.floor(y) + np.array((0, 0, 1, 1))
    covers = (abs(column - x) <= REACH) & (abs(row - y) <= REACH) & (z > 0)
    covers &= (column >= 0) & (column < width) & (row >= 0) & (row < height)
    rank = (z * (1 + OFF_CENTRE * ((column - x) ** 2 + (row - y) ** 2)))[covers]
    order = np.argsort(rank, kind="stable")
    places, first = np.unique((row * width + column)[covers][order].astype(np.intp), return_index=True)
    sources = np.full(height * width, -1, np.int32)
    sources[places] = np.nonzero(covers)[0][order][first]
    return sources.reshape(height, width)


class FilterState(NamedTuple):
    """The filter's running estimate for each pixel. Every field is H×W float32."""

    depth: np.ndarray
    error: np.ndarray  # the expected relative error
    frames: np.ndarray  # the effective number of frames averaged into `depth`
    sky: np.ndarray


class CellFlow(NamedTuple):
    """The motion since the previous frame. Every field is float32, with a value per square cell of this frame."""

    across: np.ndarray  # the offset in x from a pixel to its place in the last frame
    down: np.ndarray  # likewise in y
    old_depth: np.ndarray  # the cell's depth in the last frame
    gain: np.ndarray  # the cell's depth in this frame, divided by `old_depth`
    trust: np.ndarray  # the weight of the previous frame in this cell, from 0 to 1
    drift: np.ndarray  # the relative error that the warp adds


class FilterSettings(NamedTuple):
    max_frames: float = 6.0
    min_error: float = 0.002
    # Old and new depths that differ by over this many times their summed errors are two surfaces: pick one, not a mix.
    apart: float = 2.0
    # The share of the two estimates' difference that is added to the error of their blend.
    residual_share: float = 0.3
    # The old depth's weight fades to 0 as its relative gap to the new one grows from 1 / strictness to 2 / strictness.
    strictness: float = 0.0


@twinned(past=("H×W",) * 4, now=("H×W",) * 4, flow=("Y×X",) * 6)
def temporal_filter(
    past: FilterState, flow: CellFlow, cell: int, parallax: float, now: FilterState, weights: FilterSettings
) -> FilterState:
    """Blend each pixel of `now` with the same surface in `past`, by their expected errors.

    `parallax` is the largest image motion, in pixels per unit of inverse depth. `flow`'s cells are `cell` pixels wide.
    """
    y, x = np.indices(now.depth.shape, np.float32)
    sides: list[tuple[int, int]] = list(zip(y.shape, flow.old_depth.shape, strict=True))
    cells = np.ix_(*((np.arange(full) // cell).clip(max=few - 1) for full, few in sides))
    across, down, old_depth, gain, trust, drift = (field[cells] for field in flow)
    depth, error, count, sky = _sampled(past, x + across, y + down)
    # Drop the history where a pixel's depth is so unlike its cell's that the cell's flow may be over a pixel off.
    count = np.where(parallax * abs(1 / depth - 1 / old_depth) > 1, 0, count * trust)
    gap, error = np.log(depth * gain / now.depth), error + drift
    count = count * (2 - weights.strictness * abs(gap)).clip(0, 1)

    old = count * ((now.error + weights.min_error) / (error + weights.min_error)) ** 2
    blend = old / (old + 1)
    split = (abs(gap) / (weights.apart * (error + now.error) + EDGE) - 1).clip(0, 1)
    share = blend + split * ((old > 1) - blend)
    agreed, outvoted = np.minimum(1 + np.minimum(old, count), weights.max_frames), count * (1 - 1 / np.maximum(old, 1))
    return FilterState(
        now.depth * np.exp(share * gap),
        now.error + share * (error - now.error) + weights.residual_share * blend * (1 - blend) * abs(gap),
        np.maximum(agreed + split * (outvoted - agreed), 1),
        np.where(now.sky > 0, now.sky + count / (count + 1) * (sky - now.sky), 0),
    )


def _sampled(past: FilterState, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Sample `past` bilinearly at (`x`, `y`), skipping corners whose depth differs from the closest corner's."""
    height, width = past.depth.shape
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    left, top = np.minimum(np.floor(x), width - 2), np.minimum(np.floor(y), height - 2)
    closest = past.depth[(top + (y - top > 0.5)).astype(np.intp), (left + (x - left > 0.5)).astype(np.intp)]
    rows, columns = np.stack((top, top, top + 1, top + 1)), np.stack((left, left + 1, left, left + 1))
    at = rows.astype(np.intp), columns.astype(np.intp)
    weight = (1 - abs(columns - x)) * (1 - abs(rows - y)) * (abs(past.depth[at] - closest) <= 2 * EDGE * closest)
    return [(weight * plane[at]).sum(0) / weight.sum(0) for plane in past]
