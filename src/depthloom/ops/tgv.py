"""Anisotropic total generalised variation, minimised by unrolled primal-dual steps.

The energy is  α₁‖T(∇u − v)‖₁ + α₀‖∇v‖₁ + (λ/2)‖u − g‖²,  where T lets u jump across the edges h.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import MAP, twinned

# Added to ‖h‖², so that T and its gradients are finite where h = 0.
EPSILON = 1e-12


class Edges(NamedTuple):
    """The Nagel-Enkelmann tensor as T = I − k · h hᵀ. `h` is B×2×H×W, (x, y); `k` is B×1×H×W."""

    h: Tensor
    k: Tensor


def nagel_enkelmann(h: Tensor, beta: Tensor, gamma: Tensor) -> Edges:
    """T = exp(−β‖h‖^γ) n nᵀ + n⊥ n⊥ᵀ with n = h/‖h‖. As n nᵀ + n⊥ n⊥ᵀ = I,  k = (1 − exp(−β‖h‖^γ)) / ‖h‖²."""
    x, y = h.split(1, 1)
    square = (x * x).addcmul_(y, y).add_(EPSILON)
    power = (square.log() * (gamma / 2)).exp_()
    return Edges(h, (1 - (power * -beta).exp_()) / square)


def apply_tensor(edges: Edges, field: Tensor) -> Tensor:
    """T · `field` (B×2×H×W)."""
    return field - edges.h * (edges.k * (edges.h * field).sum(1, keepdim=True))


def gradient(maps: Tensor) -> Tensor:
    """Forward differences of B×C×H×W, 0 at the far border. Returns B×2C×H×W: all along x, then all along y."""
    padded = functional.pad(maps, (0, 1, 0, 1), mode="replicate")
    return torch.cat((padded[..., :-1, 1:] - maps, padded[..., 1:, :-1] - maps), 1)


def divergence(field: Tensor) -> Tensor:
    """−∇ᵀ, from B×2C×H×W to B×C×H×W."""
    x, y = field.chunk(2, 1)
    x, y = functional.pad(x[..., :-1], (1, 1)), functional.pad(y[..., :-1, :], (0, 0, 1, 1))
    return (x[..., 1:] - x[..., :-1]) + (y[..., 1:, :] - y[..., :-1, :])


@twinned(g=MAP, edges=("B×2×H×W", MAP), rates="N×7", weight=MAP, gradients=("g", "edges", "rates", "weight"), gpu=True)
def tgv(g: Tensor, edges: Edges, rates: Tensor, weight: Tensor | None = None) -> Tensor:
    """Smooth `g` (B×1×H×W) and return the solution u. `weight`, of the same shape, multiplies λ in each pixel.

    `rates` has a row for each step: σp·α₁, σq·α₀, τu·α₁, τu·λ, τv·α₁, τv·α₀, θ.
    """
    u = u_bar = g
    v = v_bar = p = torch.zeros_like(edges.h)
    q = torch.cat((p, p), 1)
    for row in rates.unbind():
        p_rate, q_rate, u_rate, pull, v_rate_p, v_rate_q, theta = row.unbind()
        pull = pull if weight is None else pull * weight
        p = _project(p + p_rate * apply_tensor(edges, gradient(u_bar) - v_bar))
        q = _project(q + q_rate * gradient(v_bar))
        flow = apply_tensor(edges, p)
        u_next = (u + u_rate * divergence(flow) + pull * g) / (1 + pull)
        v_next = v + v_rate_p * flow + v_rate_q * divergence(q)
        u_bar, v_bar = u_next + theta * (u_next - u), v_next + theta * (v_next - v)
        u, v = u_next, v_next
    return u


def _project(field: Tensor) -> Tensor:
    """Project each pixel onto the unit ball. Clamp before the square root, whose derivative at 0 is infinite."""
    return field * (field * field).sum(1, keepdim=True).clamp(min=1).rsqrt()
