"""Going between the levels of a pyramid of B×C×H×W maps, so that a plane stays a plane up to the border."""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import needs_gradient, require_shape, suits_numba


def extended(maps: Tensor, axis: int, before: bool = True) -> Tensor:
    """One more row or column after the last, on the line through the last two, and likewise `before` the first."""
    length = maps.shape[axis]
    first, last = (
        2 * maps.narrow(axis, outer, 1) - maps.narrow(axis, inner, 1)
        for outer, inner in ((0, min(1, length - 1)), (length - 1, max(length - 2, 0)))
    )
    return torch.cat((first, maps, last) if before else (maps, last), axis)


def halved(maps: Tensor) -> Tensor:
    """An odd side is rounded up."""
    for axis in (2, 3):
        maps = extended(maps, axis, before=False) if maps.shape[axis] % 2 else maps
    return functional.avg_pool2d(maps, 2)


def gentler_slopes(maps: Tensor) -> Tensor:
    """Of the slopes to either side, the one nearer 0: beside an edge, that is the surface's."""
    slopes = []
    for axis in (3, 2):
        links = extended(maps, axis).diff(dim=axis)
        before, after = (links.narrow(axis, start, maps.shape[axis]) for start in (0, 1))
        slopes.append(torch.where(before.abs() < after.abs(), before, after))
    return torch.cat(slopes, 1)


def finer_start_plain(g: Tensor, noise: Tensor, coarse_g: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Where a level starts, from the solution `u` and slopes `v` of the level above, which is `g` halved.

    It takes on that level's change. It takes its depth and slopes too, where they are within about `noise` of its own:
    beside an edge they are not, as the coarse pixels there mix two surfaces.
    """
    framed = extended(extended(torch.cat((coarse_g, u - coarse_g, v / 2), 1), 2), 3)
    doubled = functional.interpolate(framed, scale_factor=2.0, mode="bilinear")
    smooth, change, slopes = doubled[..., 2 : g.shape[2] + 2, 2 : g.shape[3] + 2].split((1, 1, 2), 1)

    def toward(own: Tensor, offered: Tensor) -> Tensor:
        return own + (offered - own) / (1 + ((offered - own) / noise).square())

    return toward(g, smooth) + change, toward(gentler_slopes(g), slopes)


def finer_start(g: Tensor, noise: Tensor, coarse_g: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """`finer_start_plain`, by the fastest route that suits the inputs."""
    if suits_numba(g, noise, coarse_g, u, v) and not needs_gradient(g, noise, coarse_g, u, v):
        from depthloom.ops.cpu.pyramid import finer_start_fused

        batch, _, height, width = g.shape
        require_shape((batch, 1, height, width), g=g, noise=noise)
        require_shape((batch, 1, (height + 1) // 2, (width + 1) // 2), coarse_g=coarse_g, u=u)
        require_shape((batch, 2, *u.shape[2:]), v=v)
        return finer_start_fused(g, noise, coarse_g, u, v)
    return finer_start_plain(g, noise, coarse_g, u, v)
