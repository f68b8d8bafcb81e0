"""Statistics over square windows of B×C×H×W maps, with the border repeated, and hole filling built on them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import is_traced, may_branch

# In an exported model, holes up to 2 to this power pixels wide are filled from their surroundings.
TRACED_LEVELS = 11


def window_mean(maps: Tensor, radius: int) -> Tensor:
    return _reduce(maps, radius, torch.add) / (2 * radius + 1) ** 2


def window_max(maps: Tensor, radius: int) -> Tensor:
    return _reduce(maps, radius, torch.maximum)


def window_min(maps: Tensor, radius: int) -> Tensor:
    return _reduce(maps, radius, torch.minimum)


def wide_mean(maps: Tensor) -> Tensor:
    """A smooth local mean over about 40×40 pixels. Near the border, only pixels inside the map count."""
    summed = torch.cat((maps, torch.ones_like(maps)), 1)
    blocks = functional.avg_pool2d(functional.pad(summed, (0, 7, 0, 7)), 8)
    total, weight = functional.avg_pool2d(functional.pad(blocks, (2, 2, 2, 2)), 5, 1).chunk(2, 1)
    enlarged = functional.interpolate(total / weight, scale_factor=8.0, mode="bilinear")
    return enlarged[..., : maps.shape[2], : maps.shape[3]]


def extended(maps: Tensor, *axes: int) -> Tensor:
    """Pad both ends of each axis (2 for rows, 3 for columns) by one pixel, extrapolating linearly."""
    for axis in axes:
        padded = functional.pad(maps, (0, 0, 1, 1) if axis == 2 else (1, 1, 0, 0), mode="replicate")
        first, last = (
            2 * padded.narrow(axis, edge, 1) - padded.narrow(axis, inner, 1) for edge, inner in ((0, 2), (-1, -3))
        )
        maps = torch.cat((first, maps, last), axis)
    return maps


def unevenness(maps: Tensor) -> Tensor:
    """Each pixel's departure from the mean of its 3×3 window. On a plane it is 0, at the border too."""
    return maps - window_mean(extended(maps, 2, 3), 1)[..., 1:-1, 1:-1]


def slopes(maps: Tensor, one_sided: bool = False) -> tuple[Tensor, Tensor]:
    """Central differences along x and along y. At the border they are halved, unless `one_sided`."""
    padded = extended(maps, 2, 3) if one_sided else functional.pad(maps, (1, 1, 1, 1), mode="replicate")
    return (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2, (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2


def fill_holes(values: Tensor, known: Tensor) -> Tensor:
    """Push-pull: each hole takes the mean of the nearest known values. `known` is 1 or 0; `values` is 0 in holes."""
    if may_branch(known) and known.all():
        return values
    pyramid = [torch.cat((values, known), 1)]
    for _ in range(TRACED_LEVELS if is_traced() else max(values.shape[-2:]).bit_length()):
        pyramid.append(functional.avg_pool2d(functional.pad(pyramid[-1], (1, 1, 1, 1)), 3, 2))
    total, weight = pyramid[0].mean((2, 3), keepdim=True).split(1, 1)
    filled = total / weight.clamp(min=1e-30)
    for level in reversed(pyramid):
        total, weight = level.split(1, 1)
        around = functional.interpolate(filled, level.shape[-2:], mode="bilinear")
        filled = torch.lerp(around, total / weight.clamp(min=1e-30), (4 * weight).clamp(max=1))
    return torch.where(known > 0, values, filled)


def _reduce(maps: Tensor, radius: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    height, width = maps.shape[-2:]
    padded = functional.pad(maps, (radius,) * 4, mode="replicate")
    rows = padded[..., :height, :]
    for shift in range(1, 2 * radius + 1):
        rows = combine(rows, padded[..., shift : shift + height, :])
    result = rows[..., :width]
    for shift in range(1, 2 * radius + 1):
        result = combine(result, rows[..., shift : shift + width])
    return result
