"""Second differences ("bends") of B×1×H×W maps, which are 0 on a plane and large at a depth edge."""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.inputs import as_cells
from depthloom.ops.windows import extended

# Second differences saturate at this multiple of the local noise, so that large edges stay in the network's range.
CEILING = 8.0


def bends(maps: Tensor) -> Tensor:
    """Return the second differences along x and along y, as B×2×H×W. They are 0 at the border."""
    return torch.cat([extended(maps, axis).diff(2, axis) for axis in (3, 2)], 1)


def roughness(bent: Tensor, weight: Tensor, least: float) -> Tensor:
    """Estimate the noise as the weighted geometric mean of |`bent`| in a 20×20 window, which edges barely affect."""
    sums = torch.cat((weight * ((bent[:, :1].abs() + bent[:, 1:].abs()) / 2 + least).log(), weight), 1)
    sums = functional.avg_pool2d(functional.pad(functional.avg_pool2d(sums, 4, ceil_mode=True), (2,) * 4), 5, 1)
    return functional.interpolate(sums[:, :1] / sums[:, 1:], bent.shape[2:], mode="bilinear").exp()


def limited(bent: Tensor, rough: Tensor) -> Tensor:
    """Divide the second differences `bent` by the noise estimate `rough`, saturating smoothly at ±CEILING."""
    return bent / (rough + bent.abs() / CEILING)


@twinned(maps=MAP, rough="B×1×h×w", others="B×C×h×w", blocks="B×D×h×w")
def bent_cells(maps: Tensor, rough: Tensor, others: Tensor, blocks: Tensor) -> Tensor:
    """Concatenate, for each 2×2 cell, its pixels' 8 scaled second differences, `others` and `blocks`."""
    cells = torch.cat((limited(as_cells(bends(maps)), rough), others, blocks), 1)
    return cells.contiguous(memory_format=torch.channels_last)
