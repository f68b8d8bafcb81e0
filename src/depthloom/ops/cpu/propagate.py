"""Fused propagation and neighbour sampling, with the kernels of their backward passes.

Maps are read from *planes*: copies padded with zeros, one pixel before and two after on each axis. Sample positions
are clamped to the plane, so "zeros" and "border" padding share one loop with no bounds checks.
"""

from typing import Any

import numpy as np

from depthloom.ops.cpu.elementary import absolute, larger, tanh
from depthloom.ops.cpu.lanes import LANES, Lanes, add_quads, corners, floor, ramp, read, where_above, write, zeros
from depthloom.ops.cpu.runtime import Arrays, empty, inlined, kernel, run_in_bands
from depthloom.ops.propagate import OVERHANG

MARGIN = 3
BLOCK_ROWS = 32
Graph = tuple[np.ndarray, np.ndarray, np.float32]  # the neighbours' offsets, their weights, and the OVERHANG value


def sample_fused(values: np.ndarray, offsets: np.ndarray, padding: str) -> np.ndarray:
    batch, neighbours, _, height, width = offsets.shape
    planes, found = _planes(batch, height, width), empty(batch, neighbours, height, width)
    _inside(planes)[:] = values[:, 0]
    run_in_bands(_sample_rows, batch * height, width, planes, offsets, np.float32(OVERHANG[padding]), found)
    return found


def propagate_fused(
    depth: np.ndarray, offsets: np.ndarray, affinity: np.ndarray, steps: int, padding: str, measured: np.ndarray | None
) -> np.ndarray:
    return propagate_keeping(2, depth, (offsets, affinity, np.float32(OVERHANG[padding])), steps, measured)[0]


def propagate_keeping(kept: int, depth: np.ndarray, graph: Graph, steps: int, measured: np.ndarray | None) -> Arrays:
    """Return the result, and the planes of the last `kept` steps."""
    batch, _, height, width = depth.shape
    planes = _planes(kept, batch, height, width)
    _inside(planes[0])[:] = depth[:, 0]
    for step in range(steps):
        before, after = planes[step % kept], planes[(step + 1) % kept]
        if measured is not None:
            np.copyto(_inside(before), measured[:, 0], where=measured[:, 0] > 0)
        run_in_bands(_step_rows, batch * height, width, before, graph, after)
    return _inside(planes[steps % kept])[:, None].copy(), planes


def propagate_backward(gradient: np.ndarray, graph: Graph, planes: np.ndarray, measured: np.ndarray | None) -> Arrays:
    """The gradients of the depth, the offsets and the affinities. `planes` holds each step's input."""
    offsets, affinity, overhang = graph
    batch, _, height, width = affinity.shape
    centre = 1 - affinity.sum(1)
    # adjoints[t] is the gradient at the input of step t.
    adjoints = empty(len(planes) + 1, batch, height, width)
    adjoints[-1] = gradient[:, 0]
    for step in reversed(range(len(planes))):
        later = adjoints[step + 1]
        adjoints[step] = centre * later + scatter(offsets, affinity, later, overhang)
        if measured is not None:
            adjoints[step][measured[:, 0] > 0] = 0
    gradients = empty(*offsets.shape), empty(*affinity.shape)
    run_in_bands(_differentiate_rows, batch * height, width, planes, adjoints[1:], graph, gradients)
    return adjoints[0][:, None].copy(), *gradients


def _inside(planes: Any) -> Any:
    return planes[..., 1:-2, 1:-2]


def _planes(*shape: int) -> np.ndarray:
    return np.zeros((*shape[:-2], shape[-2] + MARGIN, shape[-1] + MARGIN), np.float32)


def scatter(offsets: np.ndarray, amounts: np.ndarray, scale: np.ndarray, overhang: np.float32) -> np.ndarray:
    """The transpose of sampling: add `amounts` (B×K×H×W) times `scale` (B×H×W) to the pixels that were read."""
    batch, height, width = scale.shape
    total = empty(*scale.shape)
    run_in_bands(_scatter_images, batch, height * width, (offsets, amounts, overhang), scale, total)
    return total


@inlined
def _along(at: Lanes, side: int, overhang: np.float32) -> tuple[Lanes, Lanes, Lanes]:
    """Clamp the coordinate `at`. Returns its floor as a plane index, its fraction, and 0 if clamped or else 1."""
    low, high = -overhang, np.float32(side - 1) + overhang
    # Comparisons with NaN are false, so this nesting also maps NaN to `low`.
    clamped = where_above(at, low, where_above(high, at, at, high), low)
    before = floor(clamped)
    return before + 1, clamped - before, where_above(at, low, where_above(high, at, 1, 0), 0)


@inlined
def _locate(offsets: np.ndarray, b: int, k: int, y: int, x: int, overhang: np.float32) -> tuple[Lanes, ...]:
    """Locate neighbour `k` of the pixels from (`y`, `x`) on. Returns `_along`'s three values for x, then for y."""
    at_x, at_y = ramp() + x + read(offsets, (b, k, 0, y, x)), y + read(offsets, (b, k, 1, y, x))
    return _along(at_x, offsets.shape[4], overhang) + _along(at_y, offsets.shape[3], overhang)


@inlined
def _bilinear(plane: np.ndarray, top: Lanes, left: Lanes, down: Lanes, across: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Interpolate `plane` bilinearly. Returns the value and its derivatives along x and y."""
    top_left, top_right, bottom_left, bottom_right = corners(plane, top, left)
    rise_above, rise_below = top_right - top_left, bottom_right - bottom_left
    above = top_left + across * rise_above
    drop = bottom_left + across * rise_below - above
    return above + down * drop, rise_above + down * (rise_below - rise_above), drop


@kernel
def _sample_rows(
    start: int, stop: int, planes: np.ndarray, offsets: np.ndarray, overhang: np.float32, found: np.ndarray
) -> None:
    _, neighbours, height, width = found.shape
    for row in range(start, stop):
        b, y = divmod(row, height)
        plane = planes[b]
        for k in range(neighbours):
            for x in range(0, width, LANES):
                left, across, _, top, down, _ = _locate(offsets, b, k, y, x, overhang)
                write(found, (b, k, y, x), _bilinear(plane, top, left, down, across)[0])


@kernel
def _step_rows(start: int, stop: int, before: np.ndarray, graph: Graph, after: np.ndarray) -> None:
    """d⁺ = d + Σ aₖ · (dₖ − d)."""
    offsets, affinity, overhang = graph
    _, neighbours, height, width = affinity.shape
    inside = after[:, 1:-2, 1:-2]
    # Take one neighbour at a time over a block of rows, since the CPU prefetches a few long runs of memory best.
    for block in range(start, stop, BLOCK_ROWS):
        for k in range(neighbours):
            for row in range(block, min(block + BLOCK_ROWS, stop)):
                b, y = divmod(row, height)
                plane = before[b]
                for x in range(0, width, LANES):
                    left, across, _, top, down, _ = _locate(offsets, b, k, y, x, overhang)
                    centre = read(plane, (y + 1, x + 1))
                    change = read(affinity, (b, k, y, x)) * (_bilinear(plane, top, left, down, across)[0] - centre)
                    write(inside, (b, y, x), (read(inside, (b, y, x)) if k else centre) + change)


@kernel
def _scatter_images(start: int, stop: int, graph: Graph, scale: np.ndarray, total: np.ndarray) -> None:
    offsets, amounts, overhang = graph
    _, neighbours, height, width = amounts.shape
    for b in range(start, stop):
        # Accumulate the four bilinear corners in separate slots, since overlapping vector stores would stall the CPU.
        quads = np.zeros((height + MARGIN, width + MARGIN, 4), np.float32)
        for y in range(height):
            for k in range(neighbours):
                for x in range(0, width, LANES):
                    left, across, _, top, down, _ = _locate(offsets, b, k, y, x, overhang)
                    amount = read(amounts, (b, k, y, x)) * read(scale, (b, y, x))
                    below = amount * down
                    above = amount - below
                    shares = above - above * across, above * across, below - below * across, below * across
                    add_quads(quads, top, left, shares)
        for y in range(height):
            for x in range(width):
                total[b, y, x] = quads[y + 1, x + 1, 0] + quads[y + 1, x, 1] + quads[y, x + 1, 2] + quads[y, x, 3]


@kernel
def _differentiate_rows(
    start: int, stop: int, planes: np.ndarray, adjoints: np.ndarray, graph: Graph, gradients: Arrays
) -> None:
    """With gₜ the gradient at step t's output: ∂aₖ = Σₜ gₜ · (dₖ − d) and ∂offsetₖ = aₖ · Σₜ gₜ · ∇dₖ."""
    offsets, affinity, overhang = graph
    to_offsets, to_affinity = gradients
    steps, _, height, width = adjoints.shape
    for row in range(start, stop):
        b, y = divmod(row, height)
        for k in range(affinity.shape[1]):
            for x in range(0, width, LANES):
                left, across, free_x, top, down, free_y = _locate(offsets, b, k, y, x, overhang)
                to_share = to_x = to_y = zeros()
                for step in range(steps):
                    gradient = read(adjoints, (step, b, y, x))
                    value, slope_x, slope_y = _bilinear(planes[step, b], top, left, down, across)
                    to_share += gradient * (value - read(planes, (step, b, y + 1, x + 1)))
                    to_x, to_y = to_x + gradient * slope_x, to_y + gradient * slope_y
                share = read(affinity, (b, k, y, x))
                write(to_affinity, (b, k, y, x), to_share)
                write(to_offsets, (b, k, 0, y, x), share * to_x * free_x)
                write(to_offsets, (b, k, 1, y, x), share * to_y * free_y)


def neighbourhood_fused(
    guide: np.ndarray,
    confidence: np.ndarray,
    reach: np.ndarray | None,
    temperature: float,
    gamma: np.ndarray,
    padding: str,
) -> tuple[np.ndarray, np.ndarray]:
    batch, _, height, width = guide.shape
    reach = np.ones_like(confidence) if reach is None else reach
    offsets, raw = empty(batch, 8, 2, height, width), empty(batch, 8, height, width)
    # `guide` is read where it lies: it is a slice of a head whose channels may be last, and a copy would take longer.
    run_in_bands(lambda *rest: _place_rows(guide, *rest), batch * height, width, reach, offsets, raw)
    affinity = sample_fused(confidence, offsets, padding)
    run_in_bands(_weigh_rows, batch * height, width, raw, 1 / temperature, 1 / float(gamma), affinity)
    return offsets, affinity


@kernel
def _place_rows(
    guide: np.ndarray, start: int, stop: int, reach: np.ndarray, offsets: np.ndarray, raw: np.ndarray
) -> None:
    height, width = guide.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for k in range(8):
            down, across = divmod(k + (k >= 4), 3)  # the neighbour's place in the 3×3 window, skipping the centre
            for x in range(width):
                offsets[b, k, 0, y, x] = (guide[b, 2 * k, y, x] + np.float32(across - 1)) * reach[b, 0, y, x]
                offsets[b, k, 1, y, x] = (guide[b, 2 * k + 1, y, x] + np.float32(down - 1)) * reach[b, 0, y, x]
                raw[b, k, y, x] = guide[b, 16 + k, y, x]


@kernel
def _weigh_rows(start: int, stop: int, raw: np.ndarray, sharpness: float, gain: float, affinity: np.ndarray) -> None:
    """Turn `affinity`, which holds each neighbour's confidence on entry, into normalised affinities in place."""
    height, width = raw.shape[2:]
    for row in range(start, stop):
        b, y = divmod(row, height)
        for x in range(0, width, LANES):
            total = zeros()
            for k in range(8):
                value = tanh(read(raw, (b, k, y, x)) * sharpness) * gain * read(affinity, (b, k, y, x))
                write(affinity, (b, k, y, x), value)
                total += absolute(value)
            scale = 1 / larger(total + 1e-4, 1)
            for k in range(8):
                write(affinity, (b, k, y, x), read(affinity, (b, k, y, x)) * scale)
