"""Sparse or holed depth to dense depth."""

from typing import Any

import torch
from torch import Tensor

from depthloom.errors import InputError
from depthloom.inference.arrays import Size, as_depth, as_image, as_size, describe, resize_image
from depthloom.inference.precision import Precision
from depthloom.inference.result import Result
from depthloom.inference.running import Device, Model, find_network, predict


def complete(
    depth: Any,
    image: Any = None,
    *,
    model: Model = "dcga-lite",
    device: Device = None,
    keep_measured: bool = False,
    size: Size | None = None,
    precision: Precision = "auto",
) -> Result:
    """Fill in a sparse or holed depth map.

    `depth` is H×W in any unit, or a batch; 0, negative, NaN and infinite values are unmeasured. `image` is RGB
    (H×W×3, or 3×H×W as a tensor) or grey. `keep_measured` returns every measured pixel untouched, even a rejected one.
    `size`, as (height, width), gives the same view on another grid; the image may then have either size.
    `precision` is that of the convolutions: depth itself stays float32.
    """
    given = as_depth(depth)
    pixels = as_image(image, len(given.values))
    size = given.size if size is None else as_size(size)
    if pixels is not None and pixels.shape[2:] not in (size, given.size):
        raise InputError(
            f"the image is {describe(pixels.shape)} but the depth is {describe(given.size)}; give an image of that "
            "size and view. To enlarge the depth to the image, set size to the image's, or use upsample."
        )
    network = find_network(model, "complete", device, given.values)
    sparse, sources = (given.values, None) if size == given.size else _regrid(given.values, size)
    dense, uncertainty, rejected, _ = predict(network, sparse, resize_image(pixels, size), size, precision)
    if keep_measured:
        sparse = sparse.to(dense.device)
        dense = torch.where(sparse > 0, sparse, dense)
    if rejected is not None and sources is not None:
        marks = torch.zeros(given.values.numel(), dtype=torch.bool, device=sources.device)
        marks[sources[rejected.to(sources.device)]] = True
        rejected = marks.view_as(given.values)
    return Result(given.like(dense), given.like(uncertainty), given.like(rejected))


def _regrid(depth: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """The points on another grid, and each one's flat index in `depth`. The one nearest a pixel's centre takes it."""
    frame, _, row, column = (depth > 0).nonzero(as_tuple=True)
    y, x = (row + 0.5) * (size[0] / depth.shape[2]), (column + 0.5) * (size[1] / depth.shape[3])
    target = (frame * size[0] + y.long().clamp(max=size[0] - 1)) * size[1] + x.long().clamp(max=size[1] - 1)
    off_centre = ((y % 1 - 0.5).square() + (x % 1 - 0.5).square()).mul(1024).long()
    count, unused = depth.numel(), 1024 * depth.numel()
    keys = off_centre * count + (frame * depth.shape[2] + row) * depth.shape[3] + column
    best = keys.new_full((len(depth) * size[0] * size[1],), unused).scatter_reduce_(0, target, keys, "amin")
    best = best.view(len(depth), 1, *size)
    return depth.flatten()[best % count] * (best < unused), best % count
