"""The valid mask of `geometry/validity.py`, in operations that a graph can hold."""

import torch
from torch import Tensor

from depthloom.geometry import validity as rule
from depthloom.geometry.maps import DENSE_SHARE
from depthloom.geometry.sky import is_sky_or_rim
from depthloom.models.forward import Prediction
from depthloom.ops.arrays import padded
from depthloom.ops.windows import part, window_mean


def valid_mask(prediction: Prediction, given: Tensor | None) -> Tensor:
    """`given` is a completion model's input. Its sparse points count even where no surface passes through them."""
    depth, uncertainty, _, sky = prediction
    assert uncertainty is not None
    excess = (uncertainty / (rule.USUAL_LIMIT * depth)).clamp(max=rule.MAX_EXCESS)
    around, ramp = window_mean(excess, rule.WINDOW // 2), torch.tensor(rule.RAMP)
    if given is not None:
        is_sparse = (given > 0).float().mean() <= DENSE_SHARE
        # Compare inverse depths, in which 0 stands for a pixel that does not count.
        steps = depth * _most_nearby((excess < rule.DUST_ERROR / rule.USUAL_LIMIT) / depth) - 1
        weighed = window_mean(excess, rule.SPARSE_WINDOW // 2) * (rule.FLAT_WEIGHT + rule.STEP_WEIGHT * steps)
        around = torch.where(is_sparse, weighed, around)
        ramp = torch.where(is_sparse, rule.SPARSE_RAMP, ramp)
    certain = (excess <= rule.SURE) | (torch.maximum(excess, around) <= 1)
    solid = certain & ~_flying(1 / depth, ramp)
    if sky is not None:
        solid = solid & ~is_sky_or_rim(sky)
    if given is None:
        return solid
    is_speck = 9 * window_mean(solid.float(), 1) < rule.SPECK + 0.5
    return (solid & ~(is_speck & is_sparse)) | ((excess <= 1) & (given == depth) & is_sparse)


def _most_nearby(maps: Tensor) -> Tensor:
    """A window's maximum by shifts, as a pooling layer's window cannot follow the input's size."""
    reach = torch.sym_max(*maps.shape[2:]) // rule.REACHES
    for axis in (2, 3):
        for covered in (0, 1, 4, 13):  # each shift trebles the window, up to MAX_REACH
            shift = torch.sym_min(reach - covered, most := 2 * covered + 1)
            if not isinstance(shift, int) or shift > 0:
                framed = padded(maps, (0, 0, most, most) if axis == 2 else (most, most, 0, 0), repeat=True)
                for start in (most - torch.sym_max(shift, 0), most + torch.sym_max(shift, 0)):
                    maps = torch.maximum(maps, framed.narrow(axis, start, maps.shape[axis]))
    return maps


def _flying(nearness: Tensor, ramp: Tensor) -> Tensor:
    """As `flying_pixels`, for inverse depth."""
    focal = rule.FOCAL_PER_COLUMN * torch.ones_like(nearness[0, 0, 0]).sum()
    span = torch.sym_min(torch.sym_max(nearness.shape[3] * round(1e4 * rule.FOCAL_PER_COLUMN) // 600_000, 3), 64)

    def gentler_slope(axis: int, reach: int) -> Tensor:
        framed = padded(nearness, (0, 0, reach, reach) if axis == 2 else (reach, reach, 0, 0), repeat=True)
        steps = (part(framed, axis, reach, None) - part(framed, axis, None, -reach)).abs()
        return torch.minimum(part(steps, axis, reach, None), part(steps, axis, None, -reach))

    steep, edge_on = nearness * (rule.STEEP / focal), nearness * (rule.EDGE_ON / focal)
    down, across = (
        gentler_slope(axis, 1) > torch.maximum(steep, torch.minimum(edge_on, gentler_slope(axis, span) * (ramp / span)))
        for axis in (2, 3)
    )
    return down | across
