"""The fused step from an image to its cells."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.runtime import as_array, empty, kernel, run_in_bands


def image_cells_fused(image: Tensor, gain: float, offset: float) -> tuple[Tensor, Tensor]:
    """`image_cells_plain`, without gradients."""
    batch, height, width = len(image), (image.shape[2] + 1) // 2, (image.shape[3] + 1) // 2
    blocks, colour = empty(batch, height, width, 12), empty(batch, 3, height, width)
    inputs = as_array(image.permute(0, 2, 3, 1)), np.float32(gain), np.float32(offset)
    run_in_bands(_cell_rows, batch * height, width, *inputs, blocks.numpy(), colour.numpy())
    return blocks.permute(0, 3, 1, 2), colour


@kernel
def _cell_rows(
    start: int,
    stop: int,
    image: np.ndarray,
    gain: np.float32,
    offset: np.float32,
    blocks: np.ndarray,
    colour: np.ndarray,
) -> None:
    height, width = colour.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        upper, lower = image[b, 2 * y].ravel(), image[b, min(2 * y + 1, image.shape[1] - 1)].ravel()
        line = blocks[b, y].ravel()
        for x in range(width):
            for channel in range(3):
                left = np.uint64(6 * x + channel)
                right = np.uint64(min(6 * x + 3, len(upper) - 3) + channel)
                values = upper[left], upper[right], lower[left], lower[right]
                for pixel in range(4):
                    line[np.uint64(12 * x + 4 * channel + pixel)] = gain * values[pixel] + offset
                colour[b, channel, y, x] = (values[0] + values[1] + values[2] + values[3]) * np.float32(0.25)
