"""One step of a filter in time: each pixel's new estimate is weighed against what its surface had before."""

from typing import NamedTuple

import numpy as np

from depthloom.result import EDGE


class Estimate(NamedTuple):
    """Each is H×W float32."""

    depth: np.ndarray
    error: np.ndarray  # the expected relative error
    worth: np.ndarray  # how many frames it is worth
    sky: np.ndarray


class Passage(NamedTuple):
    """How the last frame leads to this one. Each is float32, on this frame's cells."""

    across: np.ndarray  # from a pixel to where it was
    down: np.ndarray
    was: np.ndarray  # the depth that the cell had there
    gain: np.ndarray  # its depth now, over that
    trust: np.ndarray  # from 0 to 1
    drift: np.ndarray  # the relative error that the way adds


class Weights(NamedTuple):
    most_count: float = 6.0
    least_error: float = 0.002
    # Estimates that are further apart than this many times their errors lie on two surfaces: one wins, unblended.
    apart: float = 2.0
    # The share of the two estimates' difference that is left as doubt.
    doubt: float = 0.3
    # The history loses its say as the two estimates' relative difference goes from 1 to 2 over this.
    strictness: float = 0.0


def steady_plain(
    past: Estimate, passage: Passage, cell: int, parallax: float, now: Estimate, weights: Weights
) -> Estimate:
    """`parallax` is the most that a pixel moves for each unit of inverse depth. Cells are `cell` pixels wide."""
    y, x = np.indices(now.depth.shape, np.float32)
    sides: list[tuple[int, int]] = list(zip(y.shape, passage.was.shape, strict=True))
    cells = np.ix_(*((np.arange(full) // cell).clip(max=few - 1) for full, few in sides))
    across, down, was, gain, trust, drift = (field[cells] for field in passage)
    depth, error, count, sky = _sampled(past, x + across, y + down)
    # At a rim, a pixel may lie on another surface than its cell, which went another way.
    count = np.where(parallax * abs(1 / depth - 1 / was) > 1, 0, count * trust)
    gap, error = np.log(depth * gain / now.depth), error + drift
    count = count * (2 - weights.strictness * abs(gap)).clip(0, 1)

    old = count * ((now.error + weights.least_error) / (error + weights.least_error)) ** 2
    blend = old / (old + 1)
    split = (abs(gap) / (weights.apart * (error + now.error) + EDGE) - 1).clip(0, 1)
    share = blend + split * ((old > 1) - blend)
    agreed, outvoted = np.minimum(1 + np.minimum(old, count), weights.most_count), count * (1 - 1 / np.maximum(old, 1))
    return Estimate(
        now.depth * np.exp(share * gap),
        now.error + share * (error - now.error) + weights.doubt * blend * (1 - blend) * abs(gap),
        np.maximum(agreed + split * (outvoted - agreed), 1),
        np.where(now.sky > 0, now.sky + count / (count + 1) * (sky - now.sky), 0),
    )


def steady(past: Estimate, passage: Passage, cell: int, parallax: float, now: Estimate, weights: Weights) -> Estimate:
    """`steady_plain`, fused."""
    from depthloom.ops.cpu.steady import steady_fused

    if len({each.shape for each in (*past, *now)}) > 1 or len({each.shape for each in passage}) > 1:
        raise ValueError("the estimates' maps, or the passage's, differ in shape")
    return Estimate(*steady_fused(past, passage, cell, parallax, now, (*weights, EDGE)))


def _sampled(past: Estimate, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Bilinear, among the corners that lie on the surface of the closest one."""
    height, width = past.depth.shape
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    left, top = np.minimum(np.floor(x), width - 2), np.minimum(np.floor(y), height - 2)
    closest = past.depth[(top + (y - top > 0.5)).astype(np.intp), (left + (x - left > 0.5)).astype(np.intp)]
    rows, columns = np.stack((top, top, top + 1, top + 1)), np.stack((left, left + 1, left, left + 1))
    at = rows.astype(np.intp), columns.astype(np.intp)
    weight = (1 - abs(columns - x)) * (1 - abs(rows - y)) * (abs(past.depth[at] - closest) <= 2 * EDGE * closest)
    return [(weight * plane[at]).sum(0) / weight.sum(0) for plane in past]
