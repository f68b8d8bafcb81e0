"""Outlier rejection: decide which measurements to keep, from the network's outlier logits and from their neighbours.

A LiDAR return in front of the estimate usually stays even if judged wrong, since replacing it could erase an obstacle.
"""

import math
from typing import NamedTuple

from depthloom.ops.arrays import Array, functional, torch
from depthloom.ops.candidates import compress
from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.inputs import LOG_DEPTH_SHAPES, LOG_LIMIT, LogDepth
from depthloom.ops.windows import part

MISFIT_GAIN, MISFIT_UNIT = 3.0, 0.02
UNMEASURED = 4 * LOG_LIMIT  # a log depth beyond any that is measured


class Policy(NamedTuple):
    """Thresholds for `judge`. Differences are in log depth (0.03 is about 3 %); windows are (length, half width)."""

    tolerance: float = 0.03  # a measurement this close to the estimate is never disputed
    same_surface: float = 0.08  # a neighbour this close in depth confirms a measurement
    max_lead: float = math.log(6)  # an unconfirmed return this far in front of the estimate is replaced
    kept_error: float = 0.01  # the largest relative error that is stated for a trusted measurement
    dense_neighbours: int = 6  # a pixel with this many of 8 neighbours measured counts as depth-camera data, not LiDAR
    vertical_window: tuple[int, int] = (64, 3)  # reaches the next scan line, which may hit the same pole
    horizontal_window: tuple[int, int] = (8, 2)  # reaches the next returns of the same scan line


POLICY = Policy()


class Judgement(NamedTuple):
    kept: Array  # the mask of measurements that are copied to the result unchanged
    rejected: Array  # the mask of measurements that are judged wrong, some of which are still kept
    error: Array  # the expected relative error of the result


@twinned(outlier_logit=MAP, estimate=MAP, log_depth=MAP)
def with_misfit(outlier_logit: Array, estimate: Array, log_depth: Array) -> Array:
    """Raise `outlier_logit` by an amount that grows with the gap between the measured `log_depth` and `estimate`."""
    return outlier_logit + MISFIT_GAIN * compress((estimate.detach() - log_depth).abs(), MISFIT_UNIT)


@twinned(given=LOG_DEPTH_SHAPES, usable=MAP, estimate=MAP, error=MAP, outlier_logit=MAP)
def judge(given: LogDepth, usable: Array, estimate: Array, error: Array, outlier_logit: Array) -> Judgement:
    """A measurement is disputed if the network calls it an outlier and it differs from the `estimate`.

    A disputed one is rejected, unless it is in a flat 2×2 block, or is nearer than the estimate and a neighbour has a
    similar depth. Its error is at least half its gap to the estimate, unless it is a LiDAR return with such neighbours
    on two sides (dust often has one by chance). Only `usable` measurements are ever kept.
    """
    nearer = estimate - given.log_depth
    disputed = usable & (outlier_logit > 0) & (nearer.abs() > POLICY.tolerance)
    others = torch.where(usable, given.log_depth, UNMEASURED)
    counted = functional.avg_pool2d(functional.pad(usable.to(others.dtype), (1, 1, 1, 1)), 3, 1)
    dense = 9 * counted > POLICY.dense_neighbours + 0.5

    def confirming_sides(vertical: tuple[int, int], horizontal: tuple[int, int]) -> Array:
        nearest = _nearest_beside(others, 2, *vertical) + _nearest_beside(others, 3, *horizontal)
        first, *rest = (((side - given.log_depth).abs() <= POLICY.same_surface).to(others.dtype) for side in nearest)
        return sum(rest, first)

    sparse_sides = confirming_sides(POLICY.vertical_window, POLICY.horizontal_window)
    sides = torch.where(dense, confirming_sides((1, 1), (1, 1)), sparse_sides)
    near = disputed & (nearer > 0)
    trusted = (usable & ~disputed) | (near & ~dense & (sides > 1))
    accepted = trusted | (near & (sides > 0)) | corroborated(given.log_depth, usable, POLICY.tolerance)
    kept = accepted | (near & ~dense & (nearer < POLICY.max_lead))
    least = torch.where(given.measured, nearer.abs().clamp(max=1) / 2, 0)
    error = torch.where(trusted, error.clamp(max=POLICY.kept_error), torch.maximum(error, least))
    return Judgement(kept, given.measured & ~accepted, error)


def _nearest_beside(log_depths: Array, axis: int, length: int, half_width: int) -> tuple[Array, Array]:
    """Return the minimum of `log_depths` in the window before each pixel along `axis`, and in the window after it."""
    rows, columns = (length, half_width) if axis == 2 else (half_width, length)
    least = functional.pad(log_depths, (columns, columns, rows, rows), value=UNMEASURED)
    least = _running_min(_running_min(least, 5 - axis, 2 * half_width + 1), axis, length)
    return part(least, axis, None, -length - 1), part(least, axis, length + 1, None)


def _running_min(maps: Array, axis: int, length: int) -> Array:
    covered = 1
    while shift := min(covered, length - covered):
        maps, covered = torch.minimum(part(maps, axis, None, -shift), part(maps, axis, shift, None)), covered + shift
    return maps


def corroborated(log_depth: Array, measured: Array, tolerance: float) -> Array:
    """Mask the pixels of every 2×2 block that is fully `measured`, with adjacent pixels within `tolerance`.

    Such a block is a real surface, even beside a depth edge where the network's blurred estimate disagrees with it.
    """
    log_depth = functional.pad(log_depth, (1, 1, 1, 1))
    measured = functional.pad(measured, (1, 1, 1, 1))
    across = measured[..., 1:] & measured[..., :-1] & ((log_depth[..., 1:] - log_depth[..., :-1]).abs() <= tolerance)
    down = (log_depth[..., 1:, :] - log_depth[..., :-1, :]).abs() <= tolerance
    blocks = across[..., 1:, :] & across[..., :-1, :] & down[..., 1:] & down[..., :-1]
    rows = blocks[..., 1:] | blocks[..., :-1]
    return rows[..., 1:, :] | rows[..., :-1, :]
