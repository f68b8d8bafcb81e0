"""Sparse or holed depth to dense depth."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from depthloom.errors import InputError
from depthloom.inference.arrays import Size, as_depth, as_image, as_size, describe, resize_image
from depthloom.inference.precision import Precision
from depthloom.inference.running import Device, Model, find_network, predict
from depthloom.models.base import Prediction
from depthloom.result import Result


def complete(
    depth: Any,
    image: Any = None,
    *,
    model: Model = "dcga-lite",
    device: Device = None,
    keep_measured: bool = False,
    size: Size | None = None,
    precision: Precision = "auto",
    prior: Any = None,
) -> Result:
    """Fill in a sparse or holed depth map.

    `depth` is H×W in any unit, or a batch; 0, negative, NaN and infinite values are unmeasured. `image` is RGB
    (H×W×3, or 3×H×W as a tensor) or grey. `keep_measured` returns every measured pixel untouched, even a rejected one.
    `size`, as (height, width), gives the same view on another grid; the image may then have either size.
    `precision` is that of the convolutions: depth itself stays float32.
    `prior` is a monocular network's map of the same view, as depth, inverse depth or log depth, at any size, scale
    and shift. It is believed only where the points bear it out.
    """
    return complete_and_judge(depth, image, model, device, keep_measured, size, precision, prior)[0]


def complete_and_judge(
    depth: Any,
    image: Any,
    model: Model,
    device: Device,
    keep_measured: bool,
    size: Size | None,
    precision: Precision,
    prior: Any,
) -> tuple[Result, list[bool]]:
    """What `complete` returns, and for each frame with a prior, whether that was believed anywhere."""
    given = as_depth(depth)
    pixels = as_image(image, len(given.values))
    size = given.size if size is None else as_size(size)
    if pixels is not None and pixels.shape[2:] not in (size, given.size):
        raise InputError(
            f"the image is {describe(pixels.shape)} but the depth is {describe(given.size)}; give an image of that "
            "size and view. To enlarge the depth to the image, set size to the image's, or use upsample."
        )
    priors = []
    if prior is not None:
        from depthloom.inference.prior.maps import as_priors  # only a prior needs OpenCV and SciPy

        priors = as_priors(prior, len(given.values), given.size, size)
    network = find_network(model, "complete", device, given.values)
    sparse, sources = (given.values, None) if size == given.size else _regrid(given.values, size)
    pixels = resize_image(pixels, size)
    run = partial(predict, network, size=size, precision=precision)
    prediction = run(sparse, pixels)
    believed = [_apply_prior(prediction, sparse, pixels, frame, each, run) for frame, each in enumerate(priors)]
    dense, uncertainty, rejected, sky = prediction
    if keep_measured:
        sparse = sparse.to(dense.device)
        dense = torch.where(sparse > 0, sparse, dense)
        sky = None if sky is None else sky * (sparse == 0)
    if rejected is not None and sources is not None:
        marks = torch.zeros(given.values.numel(), dtype=torch.bool, device=sources.device)
        marks[sources[rejected.to(sources.device)]] = True
        rejected = marks.view_as(given.values)
    return Result(given.like(dense), given.like(uncertainty), given.like(rejected), given.like(sky)), believed


def _apply_prior(
    prediction: Prediction,
    sparse: Tensor,
    pixels: Tensor | None,
    frame: int,
    prior: np.ndarray,
    run: Callable[[Tensor, Tensor | None], Prediction],
) -> bool:
    """`blend_prior`, on one frame of a batch."""
    from depthloom.inference.prior.blending import blend_prior

    own = slice(frame, frame + 1)
    alone = Prediction._make(None if maps is None else maps[own] for maps in prediction)
    image = None if pixels is None else pixels[own]
    return blend_prior(alone, sparse[own], image, prior, lambda fewer: run(fewer, image))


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
