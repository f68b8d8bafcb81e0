"""The valid mask of `geometry/validity.py`, in operations that a graph can hold."""

import math

import torch
from torch import Tensor

from depthloom.geometry.maps import DENSE_SHARE
from depthloom.geometry.validity import EDGE_ON, MAX_EXCESS, SPECK, STEEP, SURE, USUAL_FOV, USUAL_LIMIT, WINDOW
from depthloom.models.forward import Prediction
from depthloom.ops.arrays import padded
from depthloom.ops.windows import part, window_mean

_FOCAL_PER_COLUMN = 0.5 / math.tan(math.radians(USUAL_FOV / 2))


def valid_mask(prediction: Prediction, given: Tensor | None) -> Tensor:
    """`given` is a completion model's input. Its sparse points count even where no surface passes through them."""
    depth, uncertainty, _, sky = prediction
    assert uncertainty is not None
    excess = (uncertainty / (USUAL_LIMIT * depth)).clamp(max=MAX_EXCESS)
    certain = (excess <= SURE) | (torch.maximum(excess, window_mean(excess, WINDOW // 2)) <= 1)
    solid = certain & ~_flying(1 / depth)
    if sky is not None:
        solid = solid & (sky <= 0.5)
    if given is None:
        return solid
    is_sparse = (given > 0).float().mean() <= DENSE_SHARE
    is_speck = 9 * window_mean(solid.float(), 1) < SPECK + 0.5
    return (solid & ~(is_speck & is_sparse)) | (certain & (given == depth) & is_sparse)


def _flying(nearness: Tensor) -> Tensor:
    """As `flying_pixels`, for inverse depth."""
    focal = _FOCAL_PER_COLUMN * torch.ones_like(nearness[0, 0, 0]).sum()
    span = torch.sym_min(torch.sym_max(nearness.shape[3] * round(1e4 * _FOCAL_PER_COLUMN) // 600_000, 3), 64)

    def gentler_slope(axis: int, reach: int) -> Tensor:
        framed = padded(nearness, (0, 0, reach, reach) if axis == 2 else (reach, reach, 0, 0), repeat=True)
        steps = (part(framed, axis, reach, None) - part(framed, axis, None, -reach)).abs()
        return torch.minimum(part(steps, axis, reach, None), part(steps, axis, None, -reach))

    steep, edge_on = nearness * (STEEP / focal), nearness * (EDGE_ON / focal)
    down, across = (
        gentler_slope(axis, 1) > torch.maximum(steep, torch.minimum(edge_on, gentler_slope(axis, span) * (1.5 / span)))
        for axis in (2, 3)
    )
    return down | across
