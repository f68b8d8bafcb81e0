"""The last steps of completion: smooth the estimate into the measurements, and give the sky the farthest depth."""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import MAP, twinned

# The weight of the network's own estimate in each of `stitch`'s two steps. A measured neighbour weighs 1.
FIRST_WEIGHT, SECOND_WEIGHT = 0.3, 0.02
# The difference in log depth between two opposite neighbours at which their weight is halved.
HALF_WEIGHT_GAP = 0.003
# A pixel with fewer than this many of its 8 neighbours measured (as beside a LiDAR line) keeps its estimate.
FEWEST_KEPT = 3.0
# The pairs of opposite neighbours, as (row offset, column offset, weight).
OPPOSITE_PAIRS = ((0, 1, 1.0), (1, 0, 1.0), (1, 1, 0.3), (1, -1, 0.3))

# The sky is at least this many times as far as the farthest measurement.
BEYOND = 1.5
LARGEST = 3e38


@twinned(estimate=MAP, log_depth=MAP, kept=MAP)
def stitch(estimate: Tensor, log_depth: Tensor, kept: Tensor) -> Tensor:
    """Remove small steps between `estimate`, which is predicted at half size, and the adjacent measured `log_depth`.

    Step 1 shifts a pixel by the mean of `log_depth − estimate` over the `kept` pixels among its four neighbours.
    Step 2 pulls it towards the mean of each pair of opposite `kept` neighbours that have similar depths.
    """
    known = kept.to(estimate.dtype)
    planes = functional.pad(torch.cat((known, log_depth * known, (log_depth - estimate) * known), 1), (1, 1, 1, 1))
    towards = {-1: slice(None, -2), 0: slice(1, -1), 1: slice(2, None)}
    ends = [(planes[..., towards[y], towards[x]], planes[..., towards[-y], towards[-x]]) for y, x, _ in OPPOSITE_PAIRS]
    beside = ends[0][0] + ends[0][1] + ends[1][0] + ends[1][1]
    moved = estimate + beside[:, 2:] / (beside[:, :1] + FIRST_WEIGHT)

    pull, total = torch.zeros_like(moved), torch.full_like(moved, SECOND_WEIGHT)
    for (one, other), (_, _, weight) in zip(ends, OPPOSITE_PAIRS, strict=True):
        share = weight * one[:, :1] * other[:, :1] / (1 + ((one[:, 1:2] - other[:, 1:2]) / HALF_WEIGHT_GAP).square())
        pull, total = pull + share * ((one[:, 1:2] + other[:, 1:2]) / 2 - moved), total + share
    around = torch.stack([one[:, :1] + other[:, :1] for one, other in ends]).sum(0)
    return torch.where(around < FEWEST_KEPT, estimate, moved + pull / total)


@twinned(depth=MAP, uncertainty=MAP, logits=MAP, kept=MAP, image="B×3×H×W")
def with_sky(
    depth: Tensor, uncertainty: Tensor, logits: Tensor, kept: Tensor, image: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Move sky pixels to the farthest depth. Returns depth, uncertainty and the probability of sky, all B×1×H×W.

    The probability is 0 at `kept` pixels, in black images, and below the lowest measurement (blank ground, not sky).
    """
    rows = torch.ones_like(depth[..., :1]).cumsum(2)
    lowest = (rows * kept.to(rows.dtype)).amax((2, 3), keepdim=True)
    sky = torch.where(
        kept | ((rows > lowest) & (lowest > 0)) | (image.amax((1, 2, 3), keepdim=True) <= 0), 0, logits.sigmoid()
    )
    is_sky = sky > 0.5
    reach = torch.where(is_sky, 0, torch.where(kept, BEYOND * depth, depth)).amax((2, 3), keepdim=True)
    horizon = torch.where(reach > 0, reach, depth.amax((2, 3), keepdim=True)).clamp(max=LARGEST)
    return torch.where(is_sky, horizon, depth), torch.where(is_sky, horizon, uncertainty), sky
