"""The Numba twins of `ops/subpixel.py`."""

import numpy as np

from depthloom.ops.cpu.elementary import absolute, exp, smaller
from depthloom.ops.cpu.lanes import LANES, read, write
from depthloom.ops.cpu.runtime import empty, kernel, run_in_bands
from depthloom.ops.subpixel import BILINEAR_LOGITS


def subpixel_fused(log_depth: np.ndarray, error: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    batch, _, height, width = log_depth.shape
    padded = np.pad(log_depth[:, 0], ((0, 0), (1, 1), (1, 1)), "edge")
    outputs = empty(2, batch, 1, 2 * height, 2 * width)
    run_in_bands(_mix_rows, batch * height, width, padded, error, logits, outputs)
    return outputs[0], outputs[1]


@kernel
def _mix_rows(
    start: int, stop: int, padded: np.ndarray, error: np.ndarray, logits: np.ndarray, outputs: np.ndarray
) -> None:
    height, width = error.shape[2:]
    mixed = np.empty((2, 4, width), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for pixel in range(4):
            down, across = 2 * (pixel // 2), 2 * (pixel % 2)
            for x in range(0, width, LANES):
                own = read(padded, (b, y + 1, x + 1))
                odds_x = exp(smaller(2 * read(logits, (b, pixel, y, x)) + BILINEAR_LOGITS[0], 20))
                odds_y = exp(smaller(2 * read(logits, (b, 4 + pixel, y, x)) + BILINEAR_LOGITS[1], 20))
                odds_xy = exp(smaller(2 * read(logits, (b, 8 + pixel, y, x)) + BILINEAR_LOGITS[2], 20))
                scale = 1 / (1 + odds_x + odds_y + odds_xy)
                move_x = odds_x * scale * (read(padded, (b, y + 1, x + across)) - own)
                move_y = odds_y * scale * (read(padded, (b, y + down, x + 1)) - own)
                move_xy = odds_xy * scale * (read(padded, (b, y + down, x + across)) - own)
                undecided = absolute(move_x) * (1 - odds_x * scale) + absolute(move_y) * (1 - odds_y * scale)
                undecided += absolute(move_xy) * (1 - odds_xy * scale)
                write(mixed, (0, pixel, x), own + move_x + move_y + move_xy)
                write(mixed, (1, pixel, x), read(error, (b, 0, y, x)) + 0.5 * undecided)
        for output in range(2):
            for half in range(2):
                line = outputs[output, b, 0, 2 * y + half]
                for x in range(width):
                    line[2 * x], line[2 * x + 1] = mixed[output, 2 * half, x], mixed[output, 2 * half + 1, x]
