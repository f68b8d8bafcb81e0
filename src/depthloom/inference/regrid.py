"""Moving measured points to another grid of the same view."""

import torch
from torch import Tensor

from depthloom.inference.arrays import Size

# Each point takes some 80 bytes on its way.
PIXELS_AT_ONCE = 2**21


def regrid(depth: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """The points on another grid, and each one's flat index in `depth`. The one nearest a pixel's centre takes it."""
    flat, (height, width) = depth.flatten(), depth.shape[2:]
    count, unused = len(flat), 1024 * len(flat)
    best = torch.full((len(depth) * size[0] * size[1],), unused, device=depth.device)
    for start in range(0, count, PIXELS_AT_ONCE):
        source = start + (flat[start : start + PIXELS_AT_ONCE] > 0).nonzero()[:, 0]
        frame, row, column = source // (height * width), source // width % height, source % width
        y, x = (row + 0.5) * (size[0] / height), (column + 0.5) * (size[1] / width)
        target = (frame * size[0] + y.long().clamp(max=size[0] - 1)) * size[1] + x.long().clamp(max=size[1] - 1)
        off_centre = ((y % 1 - 0.5).square() + (x % 1 - 0.5).square()).mul(1024).long()
        best.scatter_reduce_(0, target, off_centre * count + source, "amin")
    best = best.view(len(depth), 1, *size)
    found = best < unused
    return flat[best.remainder_(count)].mul_(found), best
