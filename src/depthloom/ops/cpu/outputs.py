"""The Numba twins of `ops/outputs.py`."""

import numpy as np

from depthloom.ops.cpu.elementary import exp, larger
from depthloom.ops.cpu.lanes import LANES, load, read, where_above, write, zeros
from depthloom.ops.cpu.runtime import Arrays, empty, kernel, run_in_bands
from depthloom.ops.outputs import BEYOND, FEWEST_KEPT, FIRST_WEIGHT, HALF_WEIGHT_GAP, OPPOSITE_PAIRS, SECOND_WEIGHT


def stitch_fused(estimate: np.ndarray, log_depth: np.ndarray, kept: np.ndarray) -> np.ndarray:
    batch, _, height, width = estimate.shape
    result = empty(*estimate.shape)
    run_in_bands(_stitch_rows, batch * height, width, tuple(each[:, 0] for each in (estimate, log_depth, kept, result)))
    return result


@kernel
def _stitch_rows(start: int, stop: int, maps: Arrays) -> None:
    estimate, log_depth, kept, result = maps
    _, height, width = estimate.shape
    # Three ring buffers, each holding three zero-padded image rows. Image row y is in slot y % 3.
    rings = np.zeros((3, 3, width + 2 + LANES), np.float32)
    known, measured, misfit = rings[0], rings[1], rings[2]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for new in range(y - 1 if row == start or y == 0 else y + 1, y + 2):
            source, slot = min(max(new, 0), height - 1), new % 3
            for x in range(width):
                flag = np.float32(kept[b, source, x] & (source == new))
                known[slot, x + 1], measured[slot, x + 1] = flag, flag * log_depth[b, source, x]
                misfit[slot, x + 1] = flag * (log_depth[b, source, x] - estimate[b, source, x])
        above, here, below = (y - 1) % 3, y % 3, (y + 1) % 3
        for x in range(0, width, LANES):
            count = load(known, here, x) + load(known, here, x + 2) + load(known, above, x + 1)
            shift = load(misfit, here, x) + load(misfit, here, x + 2) + load(misfit, above, x + 1)
            shift = (shift + load(misfit, below, x + 1)) / (count + load(known, below, x + 1) + FIRST_WEIGHT)
            own = read(estimate, (b, y, x))
            moved, pull, total, around = own + shift, zeros(), zeros() + SECOND_WEIGHT, zeros()
            for down, across, weight in OPPOSITE_PAIRS:
                last, first = (below, above) if down else (here, here)
                one, other = load(measured, last, x + 1 + across), load(measured, first, x + 1 - across)
                has_one, has_other = load(known, last, x + 1 + across), load(known, first, x + 1 - across)
                apart = (one - other) * (1 / HALF_WEIGHT_GAP)
                share = weight * has_one * has_other / (1 + apart * apart)
                pull, total = pull + share * (0.5 * (one + other) - moved), total + share
                around += has_one + has_other
            write(result, (b, y, x), where_above(FEWEST_KEPT, around, own, moved + pull / total))


def with_sky_fused(
    depth: np.ndarray, uncertainty: np.ndarray, logits: np.ndarray, kept: np.ndarray, image: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    outputs = empty(*depth.shape), empty(*depth.shape), empty(*depth.shape)
    maps = [np.ascontiguousarray(each)[:, 0] for each in (depth, uncertainty, kept, logits, *outputs)]
    for picture, *frame in zip(image, *maps, strict=True):
        is_black = picture[:, 0].max() <= 0 and picture.max() <= 0  # test one row first, for speed
        lowest = len(frame[2]) - frame[2].any(1)[::-1].argmax()
        _move_sky_to_horizon(tuple(frame), 0 if is_black else int(lowest))
    return outputs


@kernel
def _move_sky_to_horizon(maps: Arrays, sky_rows: int) -> None:
    depth, uncertainty, kept, logits, new_depth, new_uncertainty, sky = maps
    height, width = depth.shape
    flags, peaks, peak = np.empty(width, np.float32), np.empty(LANES, np.float32), zeros()
    for y in range(height):
        for x in range(width):
            flags[x] = kept[y, x]
        for x in range(0, width, LANES):
            flag, value = read(flags, (x,)), read(depth, (y, x))
            chance = where_above(flag, 0, 0, np.float32(y < sky_rows) / (1 + exp(0 - read(logits, (y, x)))))
            write(sky, (y, x), chance)
            peak = larger(peak, where_above(chance, 0.5, 0, where_above(flag, 0, BEYOND * value, value)))
    write(peaks, (0,), peak)
    horizon = peaks.max() if 0 < peaks.max() < np.inf else depth.max()
    for y in range(height):
        for x in range(0, width, LANES):
            chance = read(sky, (y, x))
            write(new_depth, (y, x), where_above(chance, 0.5, horizon, read(depth, (y, x))))
            write(new_uncertainty, (y, x), where_above(chance, 0.5, horizon, read(uncertainty, (y, x))))
