"""The Numba twins of `ops/candidates.py`."""

import numpy as np

from depthloom.ops.candidates import BLEND_CHANNELS, Candidates
from depthloom.ops.cpu.elementary import absolute, clamp, exp, larger, log, smaller
from depthloom.ops.cpu.lanes import LANES, Lanes, read, sqrt, where_above, write, zeros
from depthloom.ops.cpu.runtime import Arrays, empty, inlined, kernel, run_in_bands

# The first channel of each per-quadrant group in `prefill`'s features. The 8 per-cell features start at SINGLE.
STEP, ACROSS, DOWN, WEIGHT, CONTRAST, EMPTY, SINGLE = range(0, 28, 4)

# The first channel of each part of `blend`'s `head`, after the five logits (see LAYOUT in `ops/candidates.py`).
SLOPE, RESIDUAL, TRUST, ERRORS, APPEARANCE = 5, 7, 8, 9, 11


def prefill_fused(log_depth: np.ndarray, measured: np.ndarray, colour: np.ndarray) -> Candidates:
    batch, _, height, width = colour.shape
    given, flags = (_to_even(each[:, 0]) for each in (log_depth, measured))
    cell = empty(batch, 4, height, width, dtype=np.int64)
    log_depths, across, down, weight = (empty(*cell.shape) for _ in range(4))
    front, features = empty(batch, 1, height, width), empty(batch, SINGLE + 8, height, width)
    surfaces = np.empty((batch, 2, height, width), np.float32)
    candidates = Candidates(log_depths, across, down, weight, cell, front, features)
    run_in_bands(_search, batch * 4, height * width, flags, cell)
    run_in_bands(_weigh, batch * height, width, given, colour, candidates, surfaces)
    surfaces = np.pad(surfaces, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")
    run_in_bands(_neighbour_features, batch * height, width, surfaces, front, features)
    return candidates


def _to_even(maps: np.ndarray) -> np.ndarray:
    down, across = maps.shape[1] % 2, maps.shape[2] % 2
    return np.pad(maps, ((0, 0), (0, down), (0, across))) if down or across else maps


@inlined
def compress(difference: Lanes, unit: float) -> Lanes:
    return difference / sqrt(4 * unit * (absolute(difference) + unit))


@kernel
def _search(start: int, stop: int, measured: np.ndarray, found: np.ndarray) -> None:
    """Fill `found` with each cell's nearest measured pixel in each quadrant, as row · 2³² + column, or −1."""
    height, width = measured.shape[1:]
    above = np.empty(width // 2, np.int64)
    for task in range(start, stop):
        b, k = divmod(task, 4)
        rightward, downward = k in (1, 2), k >= 2
        above[:] = -1
        for y in range(0, height, 2):
            row, behind = (height - 1 - y, min(height - y, height - 1)) if downward else (y, max(y - 1, 0))
            best = -1
            for x in range(0, width, 2):
                column, back = (width - 1 - x, min(width - x, width - 1)) if rightward else (x, max(x - 1, 0))
                # The key packs (y + x, x), mirrored per quadrant, so that the largest key is the nearest pixel.
                key = ((y + x) << 32) + x
                here = key - (2 << 32) - 1 if measured[b, behind, back] else -1
                here = key - (1 << 32) - 1 if measured[b, row, back] else here
                here = key - (1 << 32) if measured[b, behind, column] else here
                here = key if measured[b, row, column] else here
                best = above[x >> 1] = max(best, above[x >> 1], here)
                at_x = best & 0xFFFFFFFF
                at_y = (best >> 32) - at_x
                at = ((height - 1 - at_y if downward else at_y) << 32) + (width - 1 - at_x if rightward else at_x)
                found[b, k, row >> 1, column >> 1] = at if best >= 0 else -1


@kernel
def _weigh(
    start: int, stop: int, given: np.ndarray, colour: np.ndarray, candidates: Arrays, surfaces: np.ndarray
) -> None:
    """Fill `candidates` from `_search`'s result in `cell`, and `surfaces` with interpolated and minimum log depth."""
    log_depths, across, down, weight, cell, _, features = candidates
    height, width = colour.shape[2:]
    fallback = np.empty(width, np.int64)
    found, distance, tangent = np.zeros((3, 4, width), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(width):
            fallback[x] = max(cell[b, 0, y, x], cell[b, 1, y, x], cell[b, 2, y, x], cell[b, 3, y, x], 0)
        for k in range(4):
            for x in range(width):
                at = cell[b, k, y, x]
                found[k, x] = at >= 0
                at = at if at >= 0 else fallback[x]
                at_y, at_x = np.uint32(at >> 32), np.uint32(at & 0xFFFFFFFF)
                top, left = at_y >> np.uint32(1), at_x >> np.uint32(1)
                cell[b, k, y, x] = np.int64(top) * width + np.int64(left)
                log_depths[b, k, y, x] = given[b, at_y, at_x]
                across[b, k, y, x], down[b, k, y, x] = at_x - 2 * x - 0.5, at_y - 2 * y - 0.5
                contrast = np.float32(0)
                for channel in range(3):
                    contrast += abs(colour[b, channel, top, left] - colour[b, channel, y, x])
                features[b, CONTRAST + k, y, x] = contrast
            for x in range(0, width, LANES):
                dx, dy, present = read(across, (b, k, y, x)), read(down, (b, k, y, x)), read(found, (k, x))
                r = sqrt(dx * dx + dy * dy)
                write(distance, (k, x), r)
                shortening = present * 0.3 / sqrt(r * (1 + r * (1 / 64)))
                write(features, (b, ACROSS + k, y, x), dx * shortening)
                write(features, (b, DOWN + k, y, x), dy * shortening)
                write(features, (b, EMPTY + k, y, x), 1 - present)
                at_contrast = (b, CONTRAST + k, y, x)
                write(features, at_contrast, compress(read(features, at_contrast), 0.05) * present)
        for x in range(0, width, LANES):
            for k in range(4):
                j = (k + 1) % 4
                dx, dy = read(across, (b, k, y, x)), read(down, (b, k, y, x))
                next_x, next_y = read(across, (b, j, y, x)), read(down, (b, j, y, x))
                lengths = read(distance, (k, x)) * read(distance, (j, x))
                half = (lengths - dx * next_x - dy * next_y) / (absolute(dx * next_y) + absolute(dy * next_x))
                write(tangent, (k, x), where_above(read(found, (k, x)) * read(found, (j, x)), 0, larger(half, 0), 1))
            total = inverse = zeros()
            least = most = read(log_depths, (b, 0, y, x))
            nearest = read(distance, (0, x))
            for k in range(4):
                r, own = read(distance, (k, x)), read(log_depths, (b, k, y, x))
                share = (read(tangent, (k, x)) + read(tangent, ((k + 3) % 4, x))) * read(found, (k, x)) / r + 1e-12
                write(weight, (b, k, y, x), share)
                total, inverse = total + share, inverse + share * exp(0 - own)
                least, most, nearest = smaller(least, own), larger(most, own), smaller(nearest, r)
            base = log(total / inverse)
            for k in range(4):
                share = read(weight, (b, k, y, x)) / total
                write(weight, (b, k, y, x), share)
                write(features, (b, WEIGHT + k, y, x), 2 * share)
                write(features, (b, STEP + k, y, x), compress(read(log_depths, (b, k, y, x)) - base, 0.02))
            write(surfaces, (b, 0, y, x), base)
            write(surfaces, (b, 1, y, x), least)
            write(features, (b, SINGLE + 4, y, x), compress(most - least, 0.02))
            write(features, (b, SINGLE + 5, y, x), 4 / (2 + nearest))
            write(features, (b, SINGLE + 6, y, x), 48 / (24 + nearest) - 1)
            write(features, (b, SINGLE + 7, y, x), base / (1 + absolute(base)))


@kernel
def _neighbour_features(start: int, stop: int, surfaces: np.ndarray, front: np.ndarray, features: np.ndarray) -> None:
    """Compute `front` and the features that depend on neighbouring cells. `surfaces` is padded by one cell."""
    height, width = front.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(0, width, LANES):
            base, least = read(surfaces, (b, 0, y + 1, x + 1)), read(surfaces, (b, 1, y, x))
            left, right = read(surfaces, (b, 0, y + 1, x)), read(surfaces, (b, 0, y + 1, x + 2))
            above, below = read(surfaces, (b, 0, y, x + 1)), read(surfaces, (b, 0, y + 2, x + 1))
            for neighbour in range(1, 9):
                least = smaller(least, read(surfaces, (b, 1, y + neighbour // 3, x + neighbour % 3)))
            write(front, (b, 0, y, x), least)
            write(features, (b, SINGLE, y, x), compress(right - left, 0.01))
            write(features, (b, SINGLE + 1, y, x), compress(below - above, 0.01))
            write(features, (b, SINGLE + 2, y, x), compress(left + right + above + below - 4 * base, 0.01))
            write(features, (b, SINGLE + 3, y, x), compress(least - base, 0.02))


def blend_fused(candidates: Candidates, head: np.ndarray) -> tuple[np.ndarray, ...]:
    batch, _, height, width = head.shape
    outputs = empty(3, batch, 1, height, width)
    run_in_bands(_blend_rows, batch * height, width, candidates[:6], head.transpose(0, 2, 3, 1), outputs)
    return tuple(outputs)


@kernel
def _blend_rows(start: int, stop: int, candidates: Arrays, cells: np.ndarray, outputs: np.ndarray) -> None:
    """`cells` is the head as B×H×W×C, as a trunk stores it. One row at a time is copied to planes, for SIMD."""
    log_depths, across, down, weight, cell, front = candidates
    height, width = cells.shape[1:3]
    flat, head = cells.reshape(len(cells), -1, BLEND_CHANNELS), np.empty((APPEARANCE, width), np.float32)
    logits, carried = np.zeros((2, 5, width), np.float32)
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(width):
            here = np.uint64(y * width + x)
            for channel in range(4, APPEARANCE):
                head[channel, x] = flat[b, here, channel]
            for k in range(4):
                at = np.uint64(cell[b, k, y, x])
                logit = np.float32(2) * (flat[b, here, k] + flat[b, at, TRUST])
                for channel in range(APPEARANCE, BLEND_CHANNELS):
                    logit -= (flat[b, at, channel] - flat[b, here, channel]) ** 2
                logits[k, x] = logit
        for x in range(0, width, LANES):
            slope_x, slope_y = read(head, (SLOPE, x)), read(head, (SLOPE + 1, x))
            slope_x, slope_y = 0.004 * slope_x * (1 + absolute(slope_x)), 0.004 * slope_y * (1 + absolute(slope_y))
            top = 2 * read(head, (4, x)) - 4
            write(logits, (4, x), top)
            write(carried, (4, x), read(front, (b, 0, y, x)))
            least = most = read(log_depths, (b, 0, y, x))
            spacing = total = inverse = disagreement = zeros()
            for k in range(4):
                dx, dy, log_depth = read(across, (b, k, y, x)), read(down, (b, k, y, x)), read(log_depths, (b, k, y, x))
                distance, prior = sqrt(dx * dx + dy * dy), read(weight, (b, k, y, x))
                rise = (slope_x * dx + slope_y * dy) / (1 + distance * (1 / 64))
                write(carried, (k, x), log_depth - clamp(rise, -3, 3))
                odds = read(logits, (k, x)) + log(prior + 1e-3)
                write(logits, (k, x), odds)
                top, least, most = larger(top, odds), smaller(least, log_depth), larger(most, log_depth)
                spacing += prior * distance
            for k in range(5):
                share = exp(larger(read(logits, (k, x)) - top, -70))
                write(logits, (k, x), share)
                total, inverse = total + share, inverse + share * exp(0 - read(carried, (k, x)))
            mean, spacing = log(total / inverse), sqrt(smaller(spacing, 256))
            for k in range(5):
                disagreement += read(logits, (k, x)) * absolute(read(carried, (k, x)) - mean)
            error = 0.003 * spacing * exp(clamp(2 * read(head, (ERRORS, x)), -8, 8))
            error += 0.5 * disagreement / total * exp(clamp(2 * read(head, (ERRORS + 1, x)), -8, 8))
            residual = read(head, (RESIDUAL, x)) * (0.01 * spacing + 0.1 * smaller(most - least, 1))
            write(outputs, (0, b, 0, y, x), mean + residual)
            write(outputs, (1, b, 0, y, x), smaller(error, 2))
            write(outputs, (2, b, 0, y, x), 0.4 + 0.4 * spacing)
