"""The fused join of an estimate to its measurements."""

import numpy as np
from torch import Tensor

from depthloom.ops.cpu.lanes import LANES, load, read, where_above, write, zeros
from depthloom.ops.cpu.runtime import as_array, empty, kernel, run_in_bands

Bridges = tuple[tuple[int, int, float], ...]


def stitch_fused(
    estimate: Tensor, level: Tensor, kept: Tensor, settings: tuple[float, ...], bridges: Bridges
) -> Tensor:
    """`stitch_plain`, without gradients."""
    batch, _, height, width = estimate.shape
    result = empty(*estimate.shape)
    maps = (as_array(each[:, 0]) for each in (estimate, level, kept))
    run_in_bands(_stitch_rows, batch * height, width, *maps, settings, bridges, result.numpy()[:, 0])
    return result


@kernel
def _stitch_rows(
    start: int,
    stop: int,
    estimate: np.ndarray,
    level: np.ndarray,
    kept: np.ndarray,
    settings: tuple[float, ...],
    bridges: Bridges,
    result: np.ndarray,
) -> None:
    _, height, width = estimate.shape
    first_weight, second_weight, level_ends, fewest_kept = settings
    # Rings of three padded rows: row y is at y % 3.
    rings = np.zeros((3, 3, width + 2 + LANES), np.float32)
    known, measured, misfit = rings[0], rings[1], rings[2]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for new in range(y - 1 if row == start or y == 0 else y + 1, y + 2):
            source, slot = min(max(new, 0), height - 1), new % 3
            for x in range(width):
                flag = np.float32(kept[b, source, x] & (source == new))
                known[slot, x + 1], measured[slot, x + 1] = flag, flag * level[b, source, x]
                misfit[slot, x + 1] = flag * (level[b, source, x] - estimate[b, source, x])
        above, here, below = (y - 1) % 3, y % 3, (y + 1) % 3
        for x in range(0, width, LANES):
            count = load(known, here, x) + load(known, here, x + 2) + load(known, above, x + 1)
            shift = load(misfit, here, x) + load(misfit, here, x + 2) + load(misfit, above, x + 1)
            shift = (shift + load(misfit, below, x + 1)) / (count + load(known, below, x + 1) + first_weight)
            own = read(estimate, (b, y, x))
            moved, pull, total, around = own + shift, zeros(), zeros() + second_weight, zeros()
            for down, across, weight in bridges:
                last, first = (below, above) if down else (here, here)
                one, other = load(measured, last, x + 1 + across), load(measured, first, x + 1 - across)
                has_one, has_other = load(known, last, x + 1 + across), load(known, first, x + 1 - across)
                apart = (one - other) * (1 / level_ends)
                share = weight * has_one * has_other / (1 + apart * apart)
                pull, total = pull + share * (0.5 * (one + other) - moved), total + share
                around += has_one + has_other
            write(result, (b, y, x), where_above(fewest_kept, around, own, moved + pull / total))
