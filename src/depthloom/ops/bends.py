"""Second differences ("bends") of B×1×H×W maps, which are 0 on a plane and large at a depth edge."""

from depthloom.ops.arrays import Array, joined, namespace, pooled, resized, torch
from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.inputs import as_cells
from depthloom.ops.windows import extended, zero_padded_mean

# Second differences saturate at this multiple of the local noise, so that large edges stay in the network's range.
CEILING = 8.0


def bends(maps: Array) -> Array:
    """Return the second differences along x and along y, as B×2×H×W. They are 0 at the border."""
    return joined(*(namespace(maps).diff(extended(maps, axis), 2, axis) for axis in (3, 2)))


def roughness(bent: Array, weight: Array, least: float) -> Array:
    """Estimate the noise as the weighted geometric mean of |`bent`| in a 20×20 window, which edges barely affect."""
    xp = namespace(bent)
    logs = xp.log((abs(bent[:, :1]) + abs(bent[:, 1:])) / 2 + least)
    sums = zero_padded_mean(pooled(joined(weight * logs, weight), 4), 2)
    return xp.exp(resized(sums[:, :1] / sums[:, 1:], bent.shape[2:]))


def limited(bent: Array, rough: Array) -> Array:
    """Divide the second differences `bent` by the noise estimate `rough`, saturating smoothly at ±CEILING."""
    return bent / (rough + abs(bent) / CEILING)


@twinned(maps=MAP, rough="B×1×h×w", others="B×C×h×w", blocks="B×D×h×w")
def bent_cells(maps: Array, rough: Array, others: Array, blocks: Array) -> Array:
    """Concatenate, for each 2×2 cell, its pixels' 8 scaled second differences, `others` and `blocks`."""
    cells = torch.cat((limited(as_cells(bends(maps)), rough), others, blocks), 1)
    return cells.contiguous(memory_format=torch.channels_last)
