"""Propagation and neighbour sampling in Triton: one launch a step, with no sampled neighbours kept in memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from depthloom.ops.propagate import OVERHANG

BLOCK = 256


@torch.library.custom_op("depthloom::sample", mutates_args=())
def sample_triton(values: Tensor, offsets: Tensor, padding: str) -> Tensor:
    batch, neighbours, _, height, width = offsets.shape
    found = _empty_samples(values, offsets, padding)
    with torch.cuda.device_of(values):
        _sample[triton.cdiv(height * width, BLOCK), batch](
            values.contiguous(), offsets.contiguous(), found, height, width, neighbours, OVERHANG[padding], BLOCK
        )
    return found


@sample_triton.register_fake
def _empty_samples(values: Tensor, offsets: Tensor, padding: str) -> Tensor:
    return values.new_empty(offsets[:, :, 0].shape)


@torch.library.custom_op("depthloom::propagate", mutates_args=())
def propagate_triton(
    depth: Tensor, offsets: Tensor, affinity: Tensor, steps: int, padding: str, measured: Tensor | None
) -> Tensor:
    batch, neighbours, height, width = affinity.shape
    offsets, affinity = offsets.contiguous(), affinity.contiguous()
    before, after = depth.clone(memory_format=torch.contiguous_format), depth.new_empty(depth.shape)
    with torch.cuda.device_of(depth):
        for _ in range(steps):
            if measured is not None:
                torch.where(measured > 0, measured, before, out=before)
            _step[triton.cdiv(height * width, BLOCK), batch](
                before, offsets, affinity, after, height, width, neighbours, OVERHANG[padding], BLOCK
            )
            before, after = after, before
    return before


@propagate_triton.register_fake
def _empty_depth(depth: Tensor, *_: object) -> Tensor:
    return depth.new_empty(depth.shape)


@triton.jit
def _along(at: tl.tensor, side: int, overhang: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Clamp the coordinate `at` (NaN goes to the lower limit), and return its floor and its fraction."""
    at = tl.where(at > -overhang, at, -overhang)
    at = tl.where(at < side - 1 + overhang, at, side - 1 + overhang)
    before = tl.floor(at)
    return before.to(tl.int32), at - before


@triton.jit
def _row(values: tl.tensor, y: tl.tensor, left: tl.tensor, across: tl.tensor, height: int, width: int) -> tl.tensor:
    inside = (y >= 0) & (y < height)
    first = tl.load(values + y * width + left, inside & (left >= 0) & (left < width), 0.0)
    second = tl.load(values + y * width + left + 1, inside & (left + 1 < width), 0.0)
    return first + across * (second - first)


@triton.jit
def _bilinear(
    values: tl.tensor, offsets: tl.tensor, pixel: tl.tensor, height: int, width: int, overhang: tl.constexpr
) -> tl.tensor:
    """Sample the map `values` at each pixel's offset position. `offsets` points at H×W x offsets, then the y ones."""
    count = height * width
    left, across = _along(pixel % width + tl.load(offsets + pixel, pixel < count, 0.0), width, overhang)
    top, down = _along(pixel // width + tl.load(offsets + count + pixel, pixel < count, 0.0), height, overhang)
    above = _row(values, top, left, across, height, width)
    return above + down * (_row(values, top + 1, left, across, height, width) - above)


@triton.jit
def _sample(
    values: tl.tensor,
    offsets: tl.tensor,
    found: tl.tensor,
    height: int,
    width: int,
    neighbours: tl.constexpr,
    overhang: tl.constexpr,
    block: tl.constexpr,
) -> None:
    pixel, image, count = tl.program_id(0) * block + tl.arange(0, block), tl.program_id(1).to(tl.int64), height * width
    for k in tl.static_range(neighbours):
        plane = (image * neighbours + k) * count
        value = _bilinear(values + image * count, offsets + 2 * plane, pixel, height, width, overhang)
        tl.store(found + plane + pixel, value, pixel < count)


@triton.jit
def _step(
    before: tl.tensor,
    offsets: tl.tensor,
    affinity: tl.tensor,
    after: tl.tensor,
    height: int,
    width: int,
    neighbours: tl.constexpr,
    overhang: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """d⁺ = d + Σ aₖ · (dₖ − d)."""
    pixel, image, count = tl.program_id(0) * block + tl.arange(0, block), tl.program_id(1).to(tl.int64), height * width
    centre = tl.load(before + image * count + pixel, pixel < count, 0.0)
    depth = centre
    for k in tl.static_range(neighbours):
        plane = (image * neighbours + k) * count
        value = _bilinear(before + image * count, offsets + 2 * plane, pixel, height, width, overhang)
        depth += tl.load(affinity + plane + pixel, pixel < count, 0.0) * (value - centre)
    tl.store(after + image * count + pixel, depth, pixel < count)
