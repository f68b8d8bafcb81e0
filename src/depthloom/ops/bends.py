"""How a B×1×H×W map bends: its second differences, which are 0 on a plane and large at an edge."""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba
from depthloom.ops.pyramid import extended

# Bends are pressed towards this many times the roughness, so that the tallest edge stays in a network's range.
CEILING = 8.0


def bends(maps: Tensor) -> Tensor:
    """Along x and along y, as B×2×H×W. They are 0 at the border."""
    return torch.cat([extended(maps, axis).diff(2, axis) for axis in (3, 2)], 1)


def roughness(bent: Tensor, weight: Tensor, least: float) -> Tensor:
    """The weighted geometric mean of `bent`'s size, over 20 pixels each way. Edges hardly move such a mean."""
    sums = torch.cat((weight * ((bent[:, :1].abs() + bent[:, 1:].abs()) / 2 + least).log(), weight), 1)
    sums = functional.avg_pool2d(functional.pad(functional.avg_pool2d(sums, 4, ceil_mode=True), (2,) * 4), 5, 1)
    return functional.interpolate(sums[:, :1] / sums[:, 1:], bent.shape[2:], mode="bilinear").exp()


def pressed(bent: Tensor, rough: Tensor) -> Tensor:
    return bent / (rough + bent.abs() / CEILING)


def as_cells(maps: Tensor) -> Tensor:
    """Each 2×2 cell's values as channels. Odd sides are extended."""
    height, width = maps.shape[2:]
    return functional.pixel_unshuffle(functional.pad(maps, (0, width % 2, 0, height % 2), mode="replicate"), 2)


def bent_cells_plain(maps: Tensor, rough: Tensor, others: Tensor, blocks: Tensor) -> Tensor:
    """For each 2×2 cell, channels last: its pixels' 8 pressed bends, then `others`, then `blocks`."""
    cells = torch.cat((pressed(as_cells(bends(maps)), rough), others, blocks), 1)
    return cells.contiguous(memory_format=torch.channels_last)


def bent_cells(maps: Tensor, rough: Tensor, others: Tensor, blocks: Tensor) -> Tensor:
    """`bent_cells_plain`, by the fastest route that suits the inputs."""
    if suits_numba(maps, rough, others, blocks) and not needs_gradient(maps, rough, others, blocks):
        from depthloom.ops.cpu.bends import bent_cells_fused

        size = (maps.shape[2] + 1) // 2, (maps.shape[3] + 1) // 2
        require_shape((len(maps), 1, *size), rough=rough, others=others[:, :1], blocks=blocks[:, :1])
        return bent_cells_fused(maps, rough, others, blocks, CEILING)
    return bent_cells_plain(maps, rough, others, blocks)
