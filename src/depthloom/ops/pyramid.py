"""The denoiser's solver: TGV steps on one level of a pyramid, and the initialisation of the next finer level."""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.windows import extended


def half_size(maps: Tensor) -> Tensor:
    """Halve the size by averaging 2×2 blocks. An odd side first gains one extrapolated row or column."""
    for axis in (2, 3):
        maps = extended(maps, axis).narrow(axis, 1, maps.shape[axis] + 1) if maps.shape[axis] % 2 else maps
    return functional.avg_pool2d(maps, 2)


def gentler_slopes(maps: Tensor) -> Tensor:
    """Along x and y, pick the smaller of the forward and backward differences, which avoids crossing a depth edge."""
    slopes = []
    for axis in (3, 2):
        links = extended(maps, axis).diff(dim=axis)
        before, after = (links.narrow(axis, start, maps.shape[axis]) for start in (0, 1))
        slopes.append(torch.where(before.abs() < after.abs(), before, after))
    return torch.cat(slopes, 1)


@twinned(g=MAP, noise=MAP, coarse_g="B×1×h×w", u="B×1×h×w", v="B×2×h×w")
def finer_start(g: Tensor, noise: Tensor, coarse_g: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Return the initial depth and slopes for `g`, from the solution `u` and slopes `v` of its half-size `coarse_g`.

    The coarse correction `u − coarse_g` is always added. The coarse depth and slopes are blended in only where they are
    within about `noise` of `g`'s, because at a depth edge coarse pixels mix two surfaces.
    """
    framed = extended(torch.cat((coarse_g, u - coarse_g, v / 2), 1), 2, 3)
    doubled = functional.interpolate(framed, scale_factor=2.0, mode="bilinear")
    smooth, change, slopes = doubled[..., 2 : g.shape[2] + 2, 2 : g.shape[3] + 2].split((1, 1, 2), 1)

    def toward(own: Tensor, offered: Tensor) -> Tensor:
        return own + (offered - own) / (1 + ((offered - own) / noise).square())

    return toward(g, smooth) + change, toward(gentler_slopes(g), slopes)


@twinned(g=MAP, u=MAP, v="B×2×H×W", bounds="B×3×H×W", rates="N×6")
def bounded_tgv(g: Tensor, u: Tensor, v: Tensor, bounds: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    """Smooth `g` by primal-dual steps, starting from depth `u` and its x and y slopes `v`. Returns the new u and v.

    `bounds` (B×3×H×W) holds each pixel's smoothing weights: first-order along x, first-order along y, and second-order.
    `rates` has a row for each step: the dual variables' decay factor, σp, σq, τu, τv and τu·λ.
    """
    # `field` stacks u, vx and vy. `across` and `down` are the dual variables of its differences along x and along y.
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
