"""The fused splat."""

import math

import numpy as np

from depthloom.ops.cpu.runtime import kernel, run_in_bands


def splat_fused(x: np.ndarray, y: np.ndarray, z: np.ndarray, reach: float, off_centre: float) -> np.ndarray:
    sources, best = np.full(z.shape, -1, np.int32), np.full(z.shape, np.inf, np.float32)
    run_in_bands(_splat_rows, *z.shape, x, y, z, reach, off_centre, sources, best)
    return sources


@kernel
def _splat_rows(
    start: int,
    stop: int,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    reach: float,
    off_centre: float,
    sources: np.ndarray,
    best: np.ndarray,
) -> None:
    """Any cell may land in these rows, so each band looks at them all."""
    height, width = z.shape
    for top in range(height):
        for left in range(width):
            across, down, depth = x[top, left], y[top, left], z[top, left]
            if not (start - 1 < down < stop and -1 < across < width and depth > 0):
                continue
            for row in range(max(math.ceil(down - reach), start), min(int(down + reach + 1), stop)):
                for column in range(max(math.ceil(across - reach), 0), min(int(across + reach + 1), width)):
                    rank = depth * (1 + off_centre * ((column - across) ** 2 + (row - down) ** 2))
                    if rank < best[row, column]:
                        best[row, column], sources[row, column] = rank, top * width + left
