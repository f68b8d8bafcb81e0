"""Upsample half-size maps, which have one value per cell of 2×2 pixels, to full size."""

import math

from depthloom.geometry.maps import Size
from depthloom.ops.arrays import Array, functional, shuffled, torch
from depthloom.ops.dispatch import MAP, twinned

SUBPIXEL_CHANNELS = 12
# Relative to the pixel's own cell, bilinear weights are 1/3 beside, 1/3 above or below, and 1/9 on the diagonal.
BILINEAR_LOGITS = (-math.log(3), -math.log(3), -math.log(9))


@twinned(log_depth=MAP, error=MAP, logits=f"B×{SUBPIXEL_CHANNELS}×H×W")
def subpixel(log_depth: Array, error: Array, logits: Array) -> tuple[Array, Array]:
    """Double the size of `log_depth` and `error`. Each pixel is a learned convex mix of its four nearest cells.

    Unlike bilinear weights, learned ones keep edges sharp. `logits` has 3 neighbouring cells × 4 pixels.
    """
    biased = [2 * part + prior for part, prior in zip(logits.split(4, 1), BILINEAR_LOGITS, strict=True)]
    odds = torch.stack(biased, 1).clamp(max=20).exp()
    share = odds / (1 + odds.sum(1, keepdim=True))
    steps = _neighbours(log_depth) - log_depth[:, None]
    moved = (share * steps).sum(1)
    # Raise the error where a pixel mixes cells of different depths, since it may belong to either surface.
    undecided = 0.5 * (share * (1 - share) * steps.abs()).sum(1).detach()
    return functional.pixel_shuffle(log_depth + moved, 2), functional.pixel_shuffle(error + undecided, 2)


def _neighbours(cells: Array) -> Array:
    padded = functional.pad(cells, (1, 1, 1, 1), mode="replicate")
    towards = {-1: slice(None, -2), 0: slice(1, -1), 1: slice(2, None)}
    shifted = [
        padded[..., towards[y * vertical], towards[x * horizontal]]
        for vertical, horizontal in ((0, 1), (1, 0), (1, 1))
        for y in (-1, 1)
        for x in (-1, 1)
    ]
    return torch.cat(shifted, 1).unflatten(1, (3, 4))


def pixel_logits(head: Array, size: Size, prior: float) -> Array:
    """Rearrange `head`, with a channel per pixel of a 2×2 cell, into logits at `size`. A 0 in it gives `prior`."""
    return shuffled(2 * head + prior)[..., : size[0], : size[1]]
