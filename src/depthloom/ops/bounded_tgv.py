"""Second-order total generalised variation with a bound for each link between pixels, from a given start.

The energy is  Σ a·|∇u − v| + Σ b·|∇v| + (λ/2)‖u − g‖²,  with each |·| rounded off near 0 as Huber's is. Where a is 0,
u may jump for nothing. Scaling u, v, g, a and b together scales the answer, so a and b carry the noise level.
"""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba


def bounded_tgv_plain(g: Tensor, u: Tensor, v: Tensor, bounds: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    """Primal-dual steps from `u` (B×1×H×W, like `g`) and its slopes `v` (B×2×H×W: along x, along y). Returns both.

    `bounds` (B×3×H×W) holds a for the link to the right, a for the link below, and b.
    `rates` has a row for each step: the share of the duals that is kept, σp, σq, τu, τv and τu·λ.
    """
    # A field's three planes are u and v's two; each has a dual for its links across, and one for its links down.
    limit_across = bounds[:, (0, 2, 2), :, :-1]
    limit_down = bounds[:, (1, 2, 2), :-1]
    least_across, least_down = -limit_across, -limit_down
    across, down = torch.zeros_like(limit_across), torch.zeros_like(limit_down)
    field = torch.cat((u, v), 1)
    for keep, sigma_p, sigma_q, tau_u, tau_v, pull in (row.unbind() for row in rates):
        sigma, tau = (torch.stack((a, b, b)).view(3, 1, 1) for a, b in ((sigma_p, sigma_q), (tau_u, tau_v)))
        slope_x, slope_y = (functional.pad(field[:, axis : axis + 1], (0, 0, 0, 0, 0, 2)) for axis in (1, 2))
        across = (keep * across + sigma * (field.diff(dim=3) - slope_x[..., :-1])).clamp(least_across, limit_across)
        down = (keep * down + sigma * (field.diff(dim=2) - slope_y[:, :, :-1])).clamp(least_down, limit_down)
        right, below = functional.pad(across, (1, 1)), functional.pad(down, (0, 0, 1, 1))
        pushed = torch.cat((pull / tau_u * (g - field[:, :1]), right[:, :1, :, 1:], below[:, :1, 1:]), 1)
        field = field + tau * (right.diff(dim=3) + below.diff(dim=2) + pushed)
    return field[:, :1], field[:, 1:]


def bounded_tgv(g: Tensor, u: Tensor, v: Tensor, bounds: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    """`bounded_tgv_plain`, by the fastest route that suits the inputs."""
    if suits_numba(g, u, v, bounds, rates) and not needs_gradient(g, u, v, bounds, rates):
        from depthloom.ops.cpu.bounded_tgv import bounded_tgv_fused

        for planes, given in ((1, {"g": g, "u": u}), (2, {"v": v}), (3, {"bounds": bounds})):
            require_shape((len(g), planes, *g.shape[2:]), **given)
        require_shape((len(rates), 6), rates=rates)
        return bounded_tgv_fused(g, u, v, bounds, rates)
    return bounded_tgv_plain(g, u, v, bounds, rates)
