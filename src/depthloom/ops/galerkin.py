"""Galerkin attention: z = Q · (LN(K)ᵀ · LN(V)) / n, linear in the number of pixels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from depthloom.ops.arrays import is_traced
from depthloom.ops.dispatch import check_shapes, needs_gradient, suits_numba, suits_triton

EPSILON = 1e-5
# Tokens per tile: few enough that a tile's keys and values stay in one core's cache.
TILE_TOKENS = 2048
# The Triton kernel keeps three C×C matrices in on-chip memory, which limits the channels C.
MAX_TRITON_CHANNELS = 64


class Projections(NamedTuple):
    """`query`, `key` and `value` are C×C (out × in); the layer norms' terms are heads × C/heads."""

    query: Tensor
    key: Tensor
    value: Tensor
    key_gain: Tensor
    key_bias: Tensor
    value_gain: Tensor
    value_bias: Tensor


def galerkin_plain(target: Tensor, context: Tensor, weights: Projections) -> Tensor:
    """The reference version. Q comes from `target` (B×M×C); K and V from `context` (B×N×C). Returns B×M×C."""
    query = functional.linear(target, weights.query)
    return attend(query, functional.linear(context, weights.key), functional.linear(context, weights.value), weights)


def attend(query: Tensor, key: Tensor, value: Tensor, weights: Projections) -> Tensor:
    """Compute Galerkin attention from queries, keys and values that are already projected."""
    heads, width = weights.key_gain.shape
    # Scale keys and values by 1/√tokens each, since dividing after their product could overflow float16.
    share = key.shape[1] ** -0.5

    def normalise(tokens: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        unit = functional.layer_norm(tokens.unflatten(-1, (heads, width)), (width,), eps=EPSILON)
        return (unit * (gain * share) + bias * share).transpose(1, 2)

    key = normalise(key, weights.key_gain, weights.key_bias)
    kernel = key.transpose(2, 3) @ normalise(value, weights.value_gain, weights.value_bias)
    return (query.unflatten(-1, (heads, width)).transpose(1, 2) @ kernel).transpose(1, 2).flatten(2)


def galerkin_folded(target: Tensor, context: Tensor, weights: Projections) -> Tensor:
    """Compute `galerkin_plain` faster, by folding the query projection and the norms' gains into one C×C matrix."""
    heads = len(weights.key_gain)
    projection = _centred_projection(weights).expand(len(context), -1, -1)
    tiled = context.is_cpu and not needs_gradient(context, projection)
    tiles = context.split(TILE_TOKENS, 1) if tiled else (context,)
    moments = [_Moments.apply(projection.bmm(tile.mT), heads, context.shape[1]) for tile in tiles]
    products, means = (torch.stack(parts).sum(0) for parts in zip(*moments, strict=True))
    return target @ _fold(products, means, weights)


def galerkin(target: Tensor, context: Tensor, weights: Projections) -> Tensor:
    """Compute `galerkin_plain` with the fastest implementation that supports the inputs."""
    if is_traced() or context.dtype == torch.float64:
        return galerkin_plain(target, context, weights)
    check_shapes({"context": context, "weights": weights}, {"context": "B×N×C", "weights": ("C×C",) * 3})
    inputs, heads = (target, context, *weights), len(weights.key_gain)
    if suits_triton(*weights) and not needs_gradient(context) and context.shape[2] <= MAX_TRITON_CHANNELS:
        from depthloom.ops.gpu.galerkin import moments_triton

        products, means = moments_triton(context, _centred_projection(weights), heads, EPSILON)
        return target @ _fold(products, means, weights)
    if suits_numba(*inputs) and not needs_gradient(*inputs):
        from depthloom.ops.cpu.galerkin import moments_fused, times_each

        return times_each(target, _fold(*moments_fused(context, _centred_projection(weights), heads), weights))
    return galerkin_folded(target, context, weights)


def _centred_projection(weights: Projections) -> Tensor:
    """Stack the key and value projections as 2C×C, with layer norm's subtraction of each head's mean folded in."""
    width = weights.key_gain.shape[1]
    rows = torch.cat((weights.key, weights.value)).unflatten(0, (-1, width))
    return (rows - rows.mean(1, keepdim=True)).flatten(0, 1)


def _fold(products: Tensor, means: Tensor, weights: Projections) -> Tensor:
    """Build the B×C×C matrix that maps a target token to its attention output, from the outputs of `_Moments`.

    With K = γₖk + βₖ and V = γᵥv + βᵥ:  KᵀV / n = γₖγᵥᵀ ∘ mean(kvᵀ) + γₖ mean(k) βᵥᵀ + βₖ mean(V)ᵀ.
    """
    key_mean, value_mean = means[:, 0] * weights.key_gain, means[:, 1] * weights.value_gain + weights.value_bias
    kernel = (
        products * weights.key_gain[..., None] * weights.value_gain[:, None]
        + key_mean[..., None] * weights.value_bias[:, None]
        + weights.key_bias[..., None] * value_mean[:, :, None]
    )
    with torch.autocast(kernel.device.type, enabled=False):
        return torch.einsum("hic,bhij->bchj", weights.query.unflatten(0, weights.key_gain.shape), kernel).flatten(2)


class _Moments(torch.autograd.Function):
    """Normalise one tile of centred keys and values (B×2C×T), and return its part of the means over `count` tokens.

    Returns mean(kvᵀ) as B×heads×w×w, and mean(k), mean(v) as B×2×heads×w, where w = C / heads. Tokens are the last
    axis, so that the operations vectorise even when w is small.
    """

    @staticmethod
    def forward(ctx: Any, centred: Tensor, heads: int, count: int) -> tuple[Tensor, Tensor]:
        centred = centred.unflatten(1, (2, heads, -1))
        # Scale keys and values by 1/√count each, since dividing after their product could overflow float16.
        ctx.share = count**-0.5
        scale = ((centred * centred).mean(3, keepdim=True) + EPSILON).rsqrt_().mul_(ctx.share)
        unit = centred * scale
        ctx.save_for_backward(unit, scale)
        return (unit[:, 0] @ unit[:, 1].mT).float(), unit.sum(4).float() * ctx.share

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_products: Tensor, to_means: Tensor) -> tuple[Tensor, None, None]:
        unit, scale = ctx.saved_tensors
        to_products, to_means = to_products.to(unit.dtype), (to_means * ctx.share).to(unit.dtype)
        to_unit = torch.stack((to_products @ unit[:, 1], to_products.mT @ unit[:, 0]), 1).add_(to_means[..., None])
        # Through x̂ = x / rms(x):  ∂x = (∂x̂ − x̂ · mean(x̂ ∂x̂)) / rms(x).
        along = (to_unit * unit).mean(3, keepdim=True).div_(ctx.share).div_(ctx.share)
        return to_unit.addcmul_(unit, along, value=-1).mul_(scale).flatten(1, 3), None, None
