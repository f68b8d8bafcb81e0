"""Frames too large for one pass, as overlapping tiles that fade into each other.

A tile cannot see far. So the sky, and whatever lies far from any measurement, come from an overview: the whole frame
at a tile's number of pixels.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.inference.arrays import Size
from depthloom.inference.regrid import regrid
from depthloom.models.base import Prediction, with_sky_behind
from depthloom.ops.windows import window_max, window_mean

LARGEST_WHOLE = 3840 * 2160
SIDE, OVERLAP = 1280, 192
# In the overview's pixels. The tiles' say fades out at REACH ± FADE from the nearest measurement.
REACH, FADE = 12, 4
# With less weight than this at a pixel, a tile can neither reject it nor call it sky.
HEARD = 0.2

Run = Callable[[Tensor, Tensor | None, Size], Prediction]


class Span(NamedTuple):
    """A tile along one axis."""

    given: slice
    result: slice
    weight: Tensor  # over `result`; those of all spans sum to 1


def needs_tiles(size: Size) -> bool:
    return size[0] * size[1] > LARGEST_WHOLE


def overview_size(size: Size) -> Size:
    zoom = SIDE / math.sqrt(size[0] * size[1])
    return math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)


def shrunk(depth: Tensor, size: Size) -> Tensor:
    """`depth` with no more rows or columns than the overview of `size`."""
    rows, columns = overview_size(size)
    return regrid(depth, (min(rows, depth.shape[2]), min(columns, depth.shape[3])))[0]


def in_tiles(run: Run, depth: Tensor, image: Tensor | None, size: Size, overview: Prediction | None) -> Prediction:
    """`run(depth, image, size)`, on `depth`'s device. Only depth with no holes can do without an `overview`."""
    if overview is None:
        return _stitched(run, depth, image, size)
    coarse, coarse_error, _, coarse_sky = (None if maps is None else maps.to(depth.device) for maps in overview)
    assert coarse is not None
    occupied = (shrunk(depth, size) > 0).float()
    remoteness = window_mean(1 - window_max(occupied, REACH), FADE)
    remote = functional.interpolate(remoteness, depth.shape[2:], mode="bilinear") > 0.999
    propped = functional.interpolate(coarse, depth.shape[2:], mode="nearest-exact").mul_(remote).add_(depth)
    dense, uncertainty, rejected, tiles_sky = _stitched(run, propped, image, size)
    del propped

    share = functional.interpolate(remoteness, size, mode="bilinear")
    if tiles_sky is not None:
        share.masked_fill_(tiles_sky, 1)  # each tile puts its sky at a depth of its own
    for fine, rough in ((dense, coarse), (uncertainty, coarse_error)):
        if fine is not None and rough is not None:
            fine.lerp_(functional.interpolate(rough, size, mode="bilinear"), share)
    del share
    sky = None if coarse_sky is None else functional.interpolate(coarse_sky, size, mode="bilinear")
    if rejected is not None:
        rejected &= ~remote
        kept = (depth > 0) & ~rejected
        torch.where(kept, depth, dense, out=dense)
        sky = None if sky is None else sky.masked_fill_(kept, 0)
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


def _stitched(run: Run, depth: Tensor, image: Tensor | None, size: Size) -> Prediction:
    """Its `sky` is true where a tile found sky."""
    totals: dict[str, Tensor] = {}
    sides = [max(SIDE, SIDE**2 // across) for across in size[::-1]]  # a narrow frame takes long tiles
    for rows, columns in product(*map(_spans, depth.shape[2:], size, sides)):
        weight = (rows.weight[:, None] * columns.weight).to(depth.device)
        pixels = None if image is None else image[..., rows.result, columns.result]
        tile = run(depth[..., rows.given, columns.given].contiguous(), pixels, (len(rows.weight), len(columns.weight)))
        for name, maps in tile._replace(sky=None if tile.sky is None else tile.sky > 0.5)._asdict().items():
            if maps is not None:
                if name not in totals:
                    totals[name] = torch.zeros(len(depth), 1, *size, dtype=maps.dtype, device=depth.device)
                maps, total = maps.to(depth.device), totals[name][..., rows.result, columns.result]
                total += weight * maps if maps.is_floating_point() else maps & (weight > HEARD)
    return Prediction(**totals)


def _spans(given: int, result: int, side: int) -> list[Span]:
    """All of one length, so that the engine compiles once."""
    factor = result / given
    count = max(1, math.ceil((result - OVERLAP) / (side - OVERLAP)))

    def aligned(first: int, step: int = 1) -> int:
        """From `first` on, the edge between given pixels that best meets a multiple of `step` in the result."""
        edges = range(first, first + int(step * OVERLAP / 4 / factor) + 1)
        return min(edges, key=lambda edge: abs(math.remainder(edge * result, step * given)))

    # Networks that halve their input do better at an even length.
    taken = min(given, aligned(math.ceil((result + (count - 1) * OVERLAP) / count / factor), 2))
    length = round(taken * factor)
    starts = [min(aligned((given - taken) * index // max(count - 1, 1)), given - taken) for index in range(count)]
    placed = [min(round(start * factor), result - length) for start in starts]
    rising = torch.arange(1, length + 1, dtype=torch.float32)
    # Cubed, so that a tile has next to no say at its rim, where it lacks context.
    weight = (torch.minimum(rising, rising.flip(0)) / OVERLAP).clamp(max=1) ** 3
    total = torch.zeros(result, dtype=torch.float32)
    for at in placed:
        total[at : at + length] += weight
    return [
        Span(slice(start, start + taken), slice(at, at + length), weight / total[at : at + length])
        for start, at in zip(starts, placed, strict=True)
    ]
