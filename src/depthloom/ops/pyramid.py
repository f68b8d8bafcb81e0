"""The coarse-to-fine solver: TGV steps on each level of a pyramid, starting from the level above."""

from collections.abc import Sequence

from depthloom.ops.arrays import Array, cast, functional, is_traced, joined, namespace, pooled, torch
from depthloom.ops.dispatch import MAP, twinned
from depthloom.ops.windows import extended, part


def half_size(maps: Array) -> Array:
    """Halve the size by averaging 2×2 blocks. An odd side first gains one extrapolated row or column."""
    height, width = maps.shape[2:]
    if is_traced():  # the pool drops the extra row or column of an even side
        return functional.avg_pool2d(extended(maps, 2, 3)[..., 1:, 1:], 2)
    if height % 2 or width % 2:
        maps = extended(maps, 2, 3)[..., 1 : height + height % 2 + 1, 1 : width + width % 2 + 1]
    return pooled(maps)


def gentler_slopes(maps: Array) -> Array:
    """Along x and y, pick the smaller of the forward and backward differences, which avoids crossing a depth edge."""
    xp, slopes = namespace(maps), []
    for axis in (3, 2):
        links = xp.diff(extended(maps, axis), 1, axis)
        before, after = part(links, axis, None, -1), part(links, axis, 1, None)
        slopes.append(xp.where(abs(before) < abs(after), before, after))
    return joined(*slopes)


def coarse_to_fine(g: Array, bounds: Sequence[Array], log_rates: Sequence[Array]) -> Array:
    """Smooth `g` by TGV on a pyramid, so that a few steps reach far. `bounds` and `log_rates` start at full size.

    Each level's `bounds` has four channels: `bounded_tgv`'s three, then `finer_start`'s `noise`.
    """
    pyramid = [g]
    for _ in bounds[1:]:
        pyramid.append(half_size(pyramid[-1]))
    u, v = pyramid[-1], gentler_slopes(pyramid[-1])
    for level in reversed(range(len(pyramid))):
        if level + 1 < len(pyramid):
            u, v = finer_start(pyramid[level], bounds[level][:, 3:], pyramid[level + 1], u, v)
        u, v = bounded_tgv(pyramid[level], u, v, bounds[level][:, :3], namespace(g).exp(cast(log_rates[level], g)))
    return u


@twinned(g=MAP, noise=MAP, coarse_g="B×1×h×w", u="B×1×h×w", v="B×2×h×w")
def finer_start(g: Array, noise: Array, coarse_g: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Return the initial depth and slopes for `g`, from the solution `u` and slopes `v` of its half-size `coarse_g`.

    The coarse correction `u − coarse_g` is always added. The coarse depth and slopes are blended in only where they are
    within about `noise` of `g`'s, because at a depth edge coarse pixels mix two surfaces.
    """
    framed = extended(torch.cat((coarse_g, u - coarse_g, v / 2), 1), 2, 3)
    doubled = functional.interpolate(framed, scale_factor=2.0, mode="bilinear")
    smooth, change, slopes = doubled[..., 2 : g.shape[2] + 2, 2 : g.shape[3] + 2].split((1, 1, 2), 1)

    def toward(own: Array, offered: Array) -> Array:
        return own + (offered - own) / (1 + ((offered - own) / noise).square())

    return toward(g, smooth) + change, toward(gentler_slopes(g), slopes)


@twinned(g=MAP, u=MAP, v="B×2×H×W", bounds="B×3×H×W", rates="N×6")
def bounded_tgv(g: Array, u: Array, v: Array, bounds: Array, rates: Array) -> tuple[Array, Array]:
    """Smooth `g` by primal-dual steps, starting from depth `u` and its x and y slopes `v`. Returns the new u and v.

    `bounds` (B×3×H×W) holds each pixel's smoothing weights: first-order along x, first-order along y, and second-order.
    `rates` has a row for each step: the dual variables' decay factor, σp, σq, τu, τv and τu·λ.
    """
    # `field` stacks u, vx and vy. `across` and `down` are the dual variables of its differences along x and along y.
    along_x, along_y, second = bounds.split(1, 1)
    limit_across, limit_down = joined(along_x, second, second)[..., :-1], joined(along_y, second, second)[:, :, :-1]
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
