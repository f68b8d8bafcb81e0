"""The primal-dual solver in Triton: two launches a step, in place.

No launch has a race: `_ascend` writes duals and reads neighbouring primals, and `_descend` does the reverse.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 256
# Channel counts. `primal` holds u, vx, vy, then their extrapolations ū, v̄x, v̄y. `dual` holds four (x, y) pairs: p, T p,
# q for vx, and q for vy. Primal variable i is updated with the divergence of pair 1 + i.
PRIMAL, DUAL = tl.constexpr(6), tl.constexpr(8)


@torch.library.custom_op("depthloom::tgv", mutates_args=())
def tgv_triton(g: Tensor, h: Tensor, k: Tensor, rates: Tensor, weight: Tensor | None) -> Tensor:
    batch, _, height, width = g.shape
    weight = torch.ones_like(g) if weight is None else weight
    g, h, k, weight = (tensor.contiguous() for tensor in (g, h, k, weight))
    primal, dual = (g.new_zeros(batch, channels.value, height, width) for channels in (PRIMAL, DUAL))
    primal[:, ::3] = g
    grid = triton.cdiv(height * width, BLOCK), batch
    with torch.cuda.device_of(g):
        for rate in rates.contiguous():
            _ascend[grid](primal, dual, h, k, rate, height, width, BLOCK)
            _descend[grid](primal, dual, g, weight, rate, height, width, BLOCK)
    return _empty_depth(g).copy_(primal[:, :1])


@tgv_triton.register_fake
def _empty_depth(g: Tensor, *_: object) -> Tensor:
    return g.new_empty(g.shape)


@triton.jit
def _gradient(at: tl.tensor, pixel: tl.tensor, count: int, width: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Load the values at the addresses `at`, and return them with their forward differences along x and y."""
    here = tl.load(at, pixel < count, 0.0)
    has_right, has_below = (pixel < count) & (pixel % width < width - 1), pixel < count - width
    along_x = tl.where(has_right, tl.load(at + 1, has_right, 0.0) - here, 0.0)
    return here, along_x, tl.where(has_below, tl.load(at + width, has_below, 0.0) - here, 0.0)


@triton.jit
def _divergence(at: tl.tensor, pixel: tl.tensor, count: int, width: int) -> tl.tensor:
    live, x = pixel < count, pixel % width
    along_x = tl.load(at, live & (x < width - 1), 0.0) - tl.load(at - 1, live & (x > 0), 0.0)
    at += count
    return along_x + (tl.load(at, pixel < count - width, 0.0) - tl.load(at - width, live & (pixel >= width), 0.0))


@triton.jit
def _ascend(
    primal: tl.tensor,
    dual: tl.tensor,
    h: tl.tensor,
    k: tl.tensor,
    rate: tl.tensor,
    height: int,
    width: int,
    block: tl.constexpr,
) -> None:
    pixel, image, count = tl.program_id(0) * block + tl.arange(0, block), tl.program_id(1).to(tl.int64), height * width
    live, bar, at = pixel < count, primal + (image * PRIMAL + 3) * count + pixel, dual + image * DUAL * count + pixel
    _, ux, uy = _gradient(bar, pixel, count, width)
    vx, vxx, vyx = _gradient(bar + count, pixel, count, width)
    vy, vxy, vyy = _gradient(bar + 2 * count, pixel, count, width)
    hx = tl.load(h + 2 * image * count + pixel, live, 0.0)
    hy = tl.load(h + (2 * image + 1) * count + pixel, live, 0.0)
    damping, p_rate, q_rate = tl.load(k + image * count + pixel, live, 0.0), tl.load(rate), tl.load(rate + 1)

    # p ← proj(p + σp α₁ T(∇ū − v̄)), with T a = a − k h (h · a)
    across = damping * (hx * (ux - vx) + hy * (uy - vy))
    px = tl.load(at, live, 0.0) + p_rate * (ux - vx - hx * across)
    py = tl.load(at + count, live, 0.0) + p_rate * (uy - vy - hy * across)
    shrink = tl.rsqrt(tl.maximum(px * px + py * py, 1.0))
    px, py = px * shrink, py * shrink
    across = damping * (hx * px + hy * py)
    tl.store(at, px, live)
    tl.store(at + count, py, live)
    tl.store(at + 2 * count, px - hx * across, live)
    tl.store(at + 3 * count, py - hy * across, live)

    # q ← proj(q + σq α₀ ∇v̄)
    qxx, qyx = tl.load(at + 4 * count, live, 0.0) + q_rate * vxx, tl.load(at + 5 * count, live, 0.0) + q_rate * vyx
    qxy, qyy = tl.load(at + 6 * count, live, 0.0) + q_rate * vxy, tl.load(at + 7 * count, live, 0.0) + q_rate * vyy
    shrink = tl.rsqrt(tl.maximum(qxx * qxx + qyx * qyx + qxy * qxy + qyy * qyy, 1.0))
    tl.store(at + 4 * count, qxx * shrink, live)
    tl.store(at + 5 * count, qyx * shrink, live)
    tl.store(at + 6 * count, qxy * shrink, live)
    tl.store(at + 7 * count, qyy * shrink, live)


@triton.jit
def _descend(
    primal: tl.tensor,
    dual: tl.tensor,
    g: tl.tensor,
    weight: tl.tensor,
    rate: tl.tensor,
    height: int,
    width: int,
    block: tl.constexpr,
) -> None:
    pixel, image, count = tl.program_id(0) * block + tl.arange(0, block), tl.program_id(1).to(tl.int64), height * width
    live, at, flow = pixel < count, primal + image * PRIMAL * count + pixel, dual + (image * DUAL + 2) * count + pixel
    for i in tl.static_range(3):
        value, outflow = tl.load(at + i * count, live, 0.0), _divergence(flow + 2 * i * count, pixel, count, width)
        if i == 0:  # u⁺ = (u + τu (α₁ div(T p) + λ g)) / (1 + τu λ)
            pull = tl.load(rate + 3) * tl.load(weight + image * count + pixel, live, 0.0)
            error = tl.load(g + image * count + pixel, live, 0.0) - value
            change = (tl.load(rate + 2) * outflow + pull * error) / (1 + pull)
        else:  # v⁺ = v + τv (α₁ T p + α₀ div q)
            change = tl.load(rate + 4) * tl.load(flow + (i - 1) * count, live, 0.0) + tl.load(rate + 5) * outflow
        tl.store(at + i * count, value + change, live)
        tl.store(at + (i + 3) * count, value + change + tl.load(rate + 6) * change, live)
