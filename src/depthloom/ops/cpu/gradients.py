"""The Numba twins that have a backward pass, as autograd functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from depthloom.ops.cpu.propagate import propagate_backward, propagate_keeping, sample_fused, scatter
from depthloom.ops.cpu.tgv import tgv_backward, tgv_fused
from depthloom.ops.dispatch import as_arrays, as_tensors
from depthloom.ops.propagate import OVERHANG
from depthloom.ops.tgv import Edges


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, offsets: Tensor, padding: str) -> Tensor:
        ctx.save_for_backward(offsets)
        ctx.overhang = np.float32(OVERHANG[padding])
        return as_tensors(sample_fused(as_arrays(values), as_arrays(offsets), padding))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        offsets, amounts = as_arrays((*ctx.saved_tensors, gradient))
        return as_tensors(scatter(offsets, amounts, np.ones_like(amounts[:, 0]), ctx.overhang)[:, None]), None, None


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, depth: Tensor, offsets: Tensor, affinity: Tensor, steps: int, padding: str, measured: Tensor | None
    ) -> Tensor:
        offsets, affinity, ctx.overhang = offsets.contiguous(), affinity.contiguous(), np.float32(OVERHANG[padding])
        arguments = as_arrays((depth, (offsets, affinity, ctx.overhang), steps, measured))
        result, planes = as_tensors(propagate_keeping(steps + 1, *arguments))
        ctx.save_for_backward(offsets, affinity, planes[:steps], measured)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        offsets, affinity, planes, measured = as_arrays(ctx.saved_tensors)
        gradients = propagate_backward(as_arrays(gradient), (offsets, affinity, ctx.overhang), planes, measured)
        return *as_tensors(gradients), None, None, None


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        g, h, k, weight, rates = as_arrays(inputs)
        return as_tensors(tgv_fused(g, (h, k), rates, weight))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        saved = as_arrays(ctx.saved_tensors)
        return as_tensors(tgv_backward(as_arrays(gradient), saved[:-1], saved[-1]))


sample_differentiable, propagate_differentiable = _Sample.apply, _Propagate.apply


def tgv_differentiable(g: Tensor, edges: Edges, rates: Tensor, weight: Tensor | None) -> Tensor:
    return _Solve.apply(g, *edges, torch.ones_like(g) if weight is None else weight, rates)
