"""The passes of a `Stream`: the last frame is warped into this one, and each pixel's two estimates are merged."""

from typing import NamedTuple

import numpy as np

from depthloom.ops.dispatch import twinned
from depthloom.result import EDGE

# A moved cell covers the grid points this close along each axis, so a surface that grows by half has no cracks.
REACH = 0.75
# A cell that lands one cell off a grid point counts as this much farther, so on one surface the closest cell wins.
OFF_CENTRE = 0.15


@twinned()
def splat(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A z-buffer: each cell moves to (`x`, `y`) at depth `z`. Gives each grid point's nearest cell's index, or −1."""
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
    """Each is H×W float32."""

    depth: np.ndarray
    error: np.ndarray  # the expected relative error
    frames: np.ndarray  # how many frames have been averaged into it
    sky: np.ndarray


class CellFlow(NamedTuple):
    """The motion from the last frame to this one. Each is float32, with a value for each of this frame's cells."""

    across: np.ndarray  # the offset in x from a pixel to its place in the last frame
    down: np.ndarray  # likewise in y
    old_depth: np.ndarray  # the cell's depth in the last frame
    gain: np.ndarray  # its depth now, divided by `old_depth`
    trust: np.ndarray  # the weight of the last frame there, from 0 to 1
    drift: np.ndarray  # the relative error that the warp adds


class FilterSettings(NamedTuple):
    max_frames: float = 6.0
    min_error: float = 0.002
    # Estimates that are further apart than this many times their errors lie on two surfaces: one wins, unblended.
    apart: float = 2.0
    # The share of the two estimates' difference that is added to the error of their blend.
    residual_share: float = 0.3
    # The past's weight falls from full to 0 as the relative difference grows from 1 / strictness to 2 / strictness.
    strictness: float = 0.0


@twinned(past=("H×W",) * 4, now=("H×W",) * 4, flow=("Y×X",) * 6)
def temporal_filter(
    past: FilterState, flow: CellFlow, cell: int, parallax: float, now: FilterState, weights: FilterSettings
) -> FilterState:
    """Blend each pixel of `now` with the same surface in `past`, by their expected errors.

    `parallax` is the most that a pixel moves for each unit of inverse depth. Cells are `cell` pixels wide.
    """
    y, x = np.indices(now.depth.shape, np.float32)
    sides: list[tuple[int, int]] = list(zip(y.shape, flow.old_depth.shape, strict=True))
    cells = np.ix_(*((np.arange(full) // cell).clip(max=few - 1) for full, few in sides))
    across, down, old_depth, gain, trust, drift = (field[cells] for field in flow)
    depth, error, count, sky = _sampled(past, x + across, y + down)
    # At a depth edge a pixel may lie on another surface than its cell, and so have moved differently.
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
    """Bilinear, among the corners that lie on the surface of the closest one."""
    height, width = past.depth.shape
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    left, top = np.minimum(np.floor(x), width - 2), np.minimum(np.floor(y), height - 2)
    closest = past.depth[(top + (y - top > 0.5)).astype(np.intp), (left + (x - left > 0.5)).astype(np.intp)]
    rows, columns = np.stack((top, top, top + 1, top + 1)), np.stack((left, left + 1, left, left + 1))
    at = rows.astype(np.intp), columns.astype(np.intp)
    weight = (1 - abs(columns - x)) * (1 - abs(rows - y)) * (abs(past.depth[at] - closest) <= 2 * EDGE * closest)
    return [(weight * plane[at]).sum(0) / weight.sum(0) for plane in past]
