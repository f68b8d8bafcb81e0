"""The Numba twin of `bent_cells` in `ops/bends.py`."""

import numpy as np

from depthloom.ops.bends import CEILING
from depthloom.ops.cpu.runtime import Arrays, empty, kernel, run_in_bands


def bent_cells_fused(maps: np.ndarray, rough: np.ndarray, others: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    height, width = rough.shape[2:]
    cells = empty(len(maps), height, width, 8 + others.shape[1] + blocks.shape[1])
    parts = maps[:, 0], rough[:, 0], others, blocks.transpose(0, 2, 3, 1)
    for frame in zip(*parts, cells, strict=True):
        run_in_bands(_cell_rows, height, 4 * width, frame)
    return cells.transpose(0, 3, 1, 2)


@kernel
def _cell_rows(start: int, stop: int, frame: Arrays) -> None:
    level, rough, others, blocks, cells = frame
    height, width = level.shape
    # `bent` has the second differences along x of a cell's two rows, then along y. Border entries stay 0.
    bent, scale = np.zeros((4, width + 1), np.float32), np.empty(width + 1, np.float32)
    for row in range(start, stop):
        for x in range(rough.shape[1]):
            scale[2 * x] = scale[2 * x + 1] = rough[row, x]
        for lower in range(2):
            y = min(2 * row + lower, height - 1)
            line, across, down = level[y], bent[lower], bent[2 + lower]
            _limit(across[1:], line[:-2], line[1:], line[2:], scale[1:])
            if 0 < y < height - 1:
                _limit(down, level[y - 1], line, level[y + 1], scale)
            else:
                down[:] = 0
            down[width] = down[width - 1]
        for x in range(rough.shape[1]):
            cell, block = cells[row, x], blocks[row, x]
            for pair in range(4):
                cell[2 * pair], cell[2 * pair + 1] = bent[pair, 2 * x], bent[pair, 2 * x + 1]
            for channel in range(len(others)):
                cell[8 + channel] = others[channel, row, x]
            for channel in range(len(block)):
                cell[8 + len(others) + channel] = block[channel]


@kernel
def _limit(out: np.ndarray, before: np.ndarray, here: np.ndarray, after: np.ndarray, rough: np.ndarray) -> None:
    for x in range(len(before)):
        bend = (after[x] - here[x]) - (here[x] - before[x])
        out[x] = bend / (rough[x] + abs(bend) * np.float32(1 / CEILING))
