"""Non-local spatial propagation: d ← (1 − Σaₖ) · d + Σ aₖ · bilinear(d, pixel + offsetₖ)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba, suits_triton

Padding = Literal["zeros", "border"]


def sample_plain(values: Tensor, offsets: Tensor, padding: Padding) -> Tensor:
    """Read `values` (B×1×H×W) at each pixel's neighbours. `offsets` is B×K×2×H×W, (x, y) in pixels. Returns B×K×H×W."""
    return _read(values, _grid(offsets), padding)


def sample(values: Tensor, offsets: Tensor, padding: Padding) -> Tensor:
    """`sample_plain`, by the fastest route that suits the inputs."""
    if suits_triton(values, offsets):
        from depthloom.ops.gpu.propagate import sample_triton

        _check_shapes(offsets, values)
        return sample_triton(values, offsets, padding)
    if suits_numba(values, offsets) and not needs_gradient(offsets):
        from depthloom.ops.cpu.propagate import sample_fused

        _check_shapes(offsets, values)
        return sample_fused(values, offsets, padding)
    return sample_plain(values, offsets, padding)


def propagate_plain(
    depth: Tensor, offsets: Tensor, affinity: Tensor, steps: int, padding: Padding, measured: Tensor | None = None
) -> Tensor:
    """The definition. `depth` is B×1×H×W, `offsets` B×K×2×H×W and `affinity` B×K×H×W, all float32 or float64.

    The positive pixels of `measured` (B×1×H×W) are put back before each step.
    """
    grid = _grid(offsets)
    centre = 1 - affinity.sum(1, keepdim=True)
    for _ in range(steps):
        if measured is not None:
            depth = torch.where(measured > 0, measured, depth)
        depth = centre * depth + (affinity * _read(depth, grid, padding)).sum(1, keepdim=True)
    return depth


def propagate(
    depth: Tensor, offsets: Tensor, affinity: Tensor, steps: int, padding: Padding, measured: Tensor | None = None
) -> Tensor:
    """`propagate_plain`, by the fastest route that suits the inputs."""
    if suits_triton(depth, offsets, affinity, measured):
        from depthloom.ops.gpu.propagate import propagate_triton

        _check_shapes(offsets, depth, measured, affinity)
        return propagate_triton(depth, offsets, affinity, steps, padding, measured)
    if suits_numba(depth, offsets, affinity, measured) and not needs_gradient(measured):
        from depthloom.ops.cpu.propagate import propagate_fused

        _check_shapes(offsets, depth, measured, affinity)
        return propagate_fused(depth, offsets, affinity, steps, padding, measured)
    return propagate_plain(depth, offsets, affinity, steps, padding, measured)


def _check_shapes(
    offsets: Tensor, values: Tensor, measured: Tensor | None = None, affinity: Tensor | None = None
) -> None:
    batch, neighbours, _, height, width = offsets.shape
    require_shape((batch, neighbours, 2, height, width), offsets=offsets)
    require_shape((batch, 1, height, width), values=values, measured=measured)
    require_shape((batch, neighbours, height, width), affinity=affinity)


def _grid(offsets: Tensor) -> Tensor:
    height, width = offsets.shape[-2:]
    x = torch.arange(width, device=offsets.device) + offsets[:, :, 0]
    y = torch.arange(height, device=offsets.device)[:, None] + offsets[:, :, 1]
    # ONNX runtimes transpose much faster than they join along the last axis.
    return torch.stack(((2 * x + 1) / width - 1, (2 * y + 1) / height - 1), 2).permute(0, 1, 3, 4, 2).contiguous()


def _read(values: Tensor, grid: Tensor, padding: Padding) -> Tensor:
    read = functional.grid_sample(values, grid.flatten(1, 2), padding_mode=padding, align_corners=False)
    return read.view(grid.shape[:-1])
