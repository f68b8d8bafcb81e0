"""Which of a grid's cells shows in each place, once they have all moved."""

import numpy as np

# A cell covers the places within this distance along each axis, so that a surface which grows by half has no cracks.
REACH = 0.75
# Within one surface the cell that lands closest wins: its depth counts for this much more at a distance of 1.
OFF_CENTRE = 0.15


def splat_plain(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each h×w cell lands at (`x`, `y`), `z` away. Returns the flat index of the nearest in each place, or −1."""
    height, width = z.shape
    x, y, z = (each.ravel()[:, None].astype(np.float64) for each in (x, y, z))
    column, row = np.floor(x) + np.array((0, 1, 0, 1)), np.floor(y) + np.array((0, 0, 1, 1))
    covers = (abs(column - x) <= REACH) & (abs(row - y) <= REACH) & (z > 0)
    covers &= (column >= 0) & (column < width) & (row >= 0) & (row < height)
    rank = (z * (1 + OFF_CENTRE * ((column - x) ** 2 + (row - y) ** 2)))[covers]
    order = np.argsort(rank, kind="stable")
    places, first = np.unique((row * width + column)[covers][order].astype(np.intp), return_index=True)
    sources = np.full(height * width, -1, np.int32)
    sources[places] = np.nonzero(covers)[0][order][first]
    return sources.reshape(height, width)


def splat(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """`splat_plain`, fused."""
    from depthloom.ops.cpu.splat import splat_fused

    x, y, z = np.broadcast_arrays(x, y, z)
    return splat_fused(x, y, z, REACH, OFF_CENTRE)
