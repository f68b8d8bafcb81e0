"""The fused splat."""

import math

import numpy as np

from depthloom.ops.cpu.runtime import kernel


@kernel
def splat_fused(x: np.ndarray, y: np.ndarray, z: np.ndarray, reach: float, off_centre: float) -> np.ndarray:
    height, width = z.shape
    sources, best = np.full((height, width), -1, np.int32), np.full((height, width), np.inf, np.float32)
    for top in range(height):
        for left in range(width):
            across, down, depth = x[top, left], y[top, left], z[top, left]
            if not (-1 < across < width and -1 < down < height and depth > 0):
                continue
            for row in range(max(math.ceil(down - reach), 0), min(int(down + reach + 1), height)):
                for column in range(max(math.ceil(across - reach), 0), min(int(across + reach + 1), width)):
                    rank = depth * (1 + off_centre * ((column - across) ** 2 + (row - down) ** 2))
                    if rank < best[row, column]:
                        best[row, column], sources[row, column] = rank, top * width + left
    return sources
