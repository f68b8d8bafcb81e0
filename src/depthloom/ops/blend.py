"""The network's first depth: a weighted mean of each cell's candidates, each carried along a predicted slope."""

import torch
from torch import Tensor

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba
from depthloom.ops.prefill import Candidates, pick

LOOK_CHANNELS = 7
# Logits of the four candidates and the front one; slope; residual; trust in the cell's points; errors; look.
LAYOUT = (5, 2, 1, 1, 2, LOOK_CHANNELS)
BLEND_CHANNELS = sum(LAYOUT)


def blend_plain(candidates: Candidates, choice: Tensor) -> tuple[Tensor, ...]:
    """From `choice` (B×18×h×w): log depth, its expected error, and a reach in cells for propagation, each B×1×h×w."""
    logits, slope, residual, trust, errors, look = choice.split(LAYOUT, 1)
    # A candidate counts for less if its own cell is mistrusted, or looks unlike this one.
    theirs = pick(torch.cat((trust, look), 1), candidates.cell)
    unlikeness = (theirs[:, 1:] - look[:, :, None]).square().sum(1)
    prior = (candidates.weight + 1e-3).log() + 2 * theirs[:, 0] - unlikeness
    share = (2 * logits + torch.cat((prior, torch.full_like(residual, -4)), 1)).softmax(1)

    distance = (candidates.across.square() + candidates.down.square()).sqrt()
    slope = 0.004 * slope * (1 + slope.abs())
    rise = (slope[:, :1] * candidates.across + slope[:, 1:] * candidates.down) / (1 + distance / 64)
    level = torch.cat((candidates.level - rise.clamp(-3, 3), candidates.front), 1)
    mean = -((share * (-level).exp()).sum(1, keepdim=True)).log()

    spread = candidates.level.amax(1, keepdim=True) - candidates.level.amin(1, keepdim=True)
    spacing = (candidates.weight * distance).sum(1, keepdim=True).clamp(max=256).sqrt()
    disagreement = (share * (level - mean).abs()).sum(1, keepdim=True).detach()
    errors = (2 * errors).clamp(-8, 8).exp()
    error = 0.003 * spacing * errors[:, :1] + 0.5 * disagreement * errors[:, 1:]
    return mean + residual * (0.01 * spacing + 0.1 * spread.clamp(max=1)), error.clamp(max=2), 0.4 + 0.4 * spacing


def blend(candidates: Candidates, choice: Tensor) -> tuple[Tensor, ...]:
    """`blend_plain`, by the fastest route that suits the inputs."""
    if suits_numba(candidates.level, choice) and not needs_gradient(candidates.level, choice):
        from depthloom.ops.cpu.blend import blend_fused

        require_shape((len(candidates.cell), BLEND_CHANNELS, *candidates.cell.shape[2:]), choice=choice)
        return blend_fused(candidates, choice)
    return blend_plain(candidates, choice)
