"""The last steps of completion: smooth the estimate into the measurements, and give the sky the farthest depth."""

from depthloom.geometry.maps import DENSE_SHARE
from depthloom.geometry.sky import is_sky
from depthloom.ops.arrays import Array, cast, functional, torch
from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.inputs import are_all_sparse, is_measured
from depthloom.ops.windows import filtered

# `spread_misfit`'s weights along each axis. They fall so steeply that a pixel follows the measurements nearest to it.
TAPS = tuple(0.25 ** abs(offset) for offset in range(-4, 5))
# The weight of the network's own estimate there, and in each of `stitch`'s two steps. A measurement weighs 1.
SPREAD_WEIGHT, FIRST_WEIGHT, SECOND_WEIGHT = 0.002, 0.3, 0.02
MOST_MISFIT = 0.05  # in log depth; a larger one is at an edge, and says little about the surface beside it
# The difference in log depth between two opposite neighbours at which their weight is halved.
HALF_WEIGHT_GAP = 0.003
# A pixel with fewer than this many of its 8 neighbours measured (as beside a LiDAR line) keeps its estimate.
FEWEST_KEPT = 3.0
# The pairs of opposite neighbours, as (row offset, column offset, weight).
OPPOSITE_PAIRS = ((0, 1, 1.0), (1, 0, 1.0), (1, 1, 0.3), (1, -1, 0.3))

# The sky is at least this many times as far as the farthest measurement.
BEYOND = 1.5


def spread_misfit(estimate: Array, log_depth: Array, kept: Array) -> Array:
    """In a dense frame, shift `estimate` by its misfit at the `kept` pixels nearby, as it comes from a coarser grid."""
    if are_all_sparse(kept):
        return estimate
    known = cast(kept, estimate)
    known = known * (known.mean((2, 3), keepdims=True) > DENSE_SHARE)
    misfit = (log_depth - estimate).clip(-MOST_MISFIT, MOST_MISFIT) * known
    return estimate + filtered(misfit, TAPS) / (filtered(known, TAPS) + SPREAD_WEIGHT)


@twinned(estimate=MAP, log_depth=MAP, kept=MAP)
def stitch(estimate: Array, log_depth: Array, kept: Array) -> Array:
    """Remove small steps between `estimate`, which is predicted at half size, and the adjacent measured `log_depth`.

    Step 1 shifts a pixel by the mean of `log_depth − estimate` over the `kept` pixels among its four neighbours.
    Step 2 pulls it towards the mean of each pair of opposite `kept` neighbours that have similar depths.
    """
    known = kept.to(estimate.dtype)
    towards = {-1: slice(None, -2), 0: slice(1, -1), 1: slice(2, None)}

    def ends(maps: Array, pairs: int = len(OPPOSITE_PAIRS)) -> list[tuple[Array, Array]]:
        framed, steps = functional.pad(maps, (1, 1, 1, 1)), OPPOSITE_PAIRS[:pairs]
        return [(framed[..., towards[y], towards[x]], framed[..., towards[-y], towards[-x]]) for y, x, _ in steps]

    flags, (across, down) = ends(known), ends((log_depth - estimate) * known, 2)
    counts = [one + other for one, other in flags]
    moved = estimate + (across[0] + across[1] + down[0] + down[1]) / (counts[0] + counts[1] + FIRST_WEIGHT)

    pull, total = SECOND_WEIGHT * moved, SECOND_WEIGHT
    for (one, other), both, (_, _, weight) in zip(ends(log_depth), flags, OPPOSITE_PAIRS, strict=True):
        share = weight * both[0] * both[1] / (1 + ((one - other) / HALF_WEIGHT_GAP).square())
        pull, total = pull + share * (one + other) / 2, total + share
    return torch.where(sum(counts[1:], counts[0]) < FEWEST_KEPT, estimate, pull / total)


@twinned(depth=MAP, uncertainty=MAP, logits=MAP, kept=MAP, image="B×3×H×W")
def with_sky(depth: Array, uncertainty: Array, logits: Array, kept: Array, image: Array) -> tuple[Array, Array, Array]:
    """Move sky pixels to the farthest depth. Returns depth, uncertainty and the probability of sky, all B×1×H×W.

    The probability is 0 at `kept` pixels, in black images, and below the lowest measurement (blank ground, not sky).
    """
    rows = torch.ones_like(depth[..., :1]).cumsum(2)
    lowest = (rows * kept.to(rows.dtype)).amax((2, 3), keepdim=True)
    sky = torch.where(
        kept | ((rows > lowest) & (lowest > 0)) | (image.amax((1, 2, 3), keepdim=True) <= 0), 0, logits.sigmoid()
    )
    in_sky = is_sky(sky)
    reach = torch.where(in_sky, 0, torch.where(kept, BEYOND * depth, depth)).amax((2, 3), keepdim=True)
    horizon = torch.where(is_measured(reach), reach, depth.amax((2, 3), keepdim=True))
    return torch.where(in_sky, horizon, depth), torch.where(in_sky, horizon, uncertainty), sky
