"""Frames that take several passes of a network: layers for depths far apart, and tiles for very many pixels.

Each wrapper takes a `Run` and a `Run`'s arguments. A frame that needs no splitting passes straight through.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.geometry.maps import Size
from depthloom.inference import ModelJob
from depthloom.inference.arrays import regrid, resized
from depthloom.models.base import Prediction, with_sky_behind
from depthloom.ops.windows import window_max, window_mean

Run = Callable[[Tensor, Tensor | None, Size], Prediction]  # depth, image, and the result's size

# An empty range of depth this wide, in octaves, parts two layers. A completer works in log depth, and bears more.
LAYER_GAP = {"upsample": 3, "complete": 6}
SPECKS, SPECK_GAP = 0.01, 6  # a near layer with under this share of the pixels needs a gap of this many octaves
MIXED = 0.05  # a gap may hold this share of the smaller layer's pixels, which resampling has mixed
BINS_PER_OCTAVE = 4
MOST_CUTS = 3
# The outline between two layers is predicted from a map with the near layer at 1 and the far one at this.
CONTRAST = {"upsample": 2.0, "complete": 8.0}
UNDECIDED = 0.25  # the outline runs from 0 to 1. Within this of 0.5, a pixel stays in its measurement's layer
LONGEST_FALL = 64  # no near pixel moves back by more than this factor: one such mistake would outweigh a whole frame

LARGEST_WHOLE = 3840 * 2160  # pixels; a larger result is tiled
SIDE, OVERLAP = 1280, 192
REACH, FADE = 12, 4  # the overview takes over at REACH ± FADE of its own pixels from the nearest measurement
LEAST_VOTE = 0.2  # with less weight than this at a pixel, a tile can neither reject it nor call it sky


def in_layers(
    run: Run, job: ModelJob, depth: Tensor, image: Tensor | None, size: Size, cuts_left: int = MOST_CUTS
) -> Prediction:
    """For a frame such as a room before a renderer's background at 1e10.

    The near layer and the far one are each predicted with the other as a hole. A third pass finds their outline.
    """
    cuts = [_find_cut(frame, LAYER_GAP[job]) for frame in depth.cpu().numpy()] if cuts_left else []
    if not any(cuts):
        return run(depth, image, size)
    if len(depth) > 1:
        frames = zip(depth.split(1), [None] * len(depth) if image is None else image.split(1), strict=True)
        return Prediction.joined([in_layers(run, job, *frame, size, cuts_left) for frame in frames])

    measured, beyond = depth > 0, depth > cuts[0]
    near, far = (in_layers(run, job, depth * own, image, size, cuts_left - 1) for own in (~beyond, beyond))
    outline = run(torch.where(beyond, CONTRAST[job], measured.float()), image, size)
    farness = outline.depth.log() / math.log(CONTRAST[job])
    is_far = farness > 0.5
    if job == "upsample":
        lone = beyond & (window_mean(beyond.float(), 1) < 1.5 / 9)  # a single far pixel has no outline to find
        on_near, on_far, on_lone = (
            functional.interpolate(each.float(), size, mode="nearest-exact") > 0
            for each in (measured & ~beyond, beyond, lone)
        )
        is_far = torch.where(on_far, farness > 0.5 - UNDECIDED, is_far) | on_lone
        is_far &= ~on_near | ((farness > 0.5 + UNDECIDED) & (far.depth < LONGEST_FALL * near.depth))
    dense = torch.where(is_far, far.depth, near.depth)
    uncertainty, rejected, sky = (
        None if one is None or other is None else torch.where(is_far, other, one)
        for one, other in zip(near[1:], far[1:], strict=True)
    )
    if uncertainty is not None and outline.uncertainty is not None:
        margin = (farness - 0.5).abs() - outline.uncertainty / outline.depth
        uncertainty = torch.where(margin < UNDECIDED, dense, uncertainty)
    if rejected is not None:
        rejected = rejected | (measured & (is_far != beyond))
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


def _find_cut(frame: np.ndarray, gap: int) -> float:
    """A depth between two layers, from a histogram of log depth. 0 if the frame is one layer."""
    top = float(frame.max())
    # Positive floats sort as their bits do, and taking 1 sends the zeros to the far end.
    nearest = float(((frame.view(np.uint32) - np.uint32(1)).min() + np.uint32(1)).view(np.float32))
    if top <= 2**gap * nearest:
        return 0
    values = frame[frame > 0]
    octaves = np.log2(np.maximum(values / top, np.finfo(np.float32).tiny))
    counts = np.bincount((-BINS_PER_OCTAVE * octaves).astype(np.int32))[::-1]
    nearer = np.concatenate(([0], counts.cumsum()))

    def depth_at(edge: float) -> float:
        return top * 2 ** ((edge - len(counts)) / BINS_PER_OCTAVE)

    for width, fewest in ((gap, SPECKS * len(values)), (SPECK_GAP, 1)):
        bins = width * BINS_PER_OCTAVE
        below, above = nearer[:-bins], len(values) - nearer[bins:]
        within = len(values) - below - above
        parted = np.flatnonzero((below >= fewest) & (above > 0) & (within <= MIXED * np.minimum(below, above)))
        if len(parted):
            return depth_at(int(parted[within[parted].argmin()]) + bins / 2)
    # With no gap, a thin tail may still reach far beyond the rest.
    bulk = depth_at(int(np.searchsorted(nearer, 0.9 * len(values))))
    return bulk * 2**gap if top > bulk * 4**gap else 0


def in_tiles(run: Run, depth: Tensor, image: Tensor | None, size: Size, run_whole: Run | None) -> Prediction:
    """For a frame too large for one pass: overlapping tiles that fade into each other.

    A tile cannot see far. So the sky, and whatever lies far from any measurement, come from an overview: `run_whole` on
    the frame shrunk to a tile's number of pixels. Depth with no holes needs none. `run_whole` also serves small frames.
    """
    if size[0] * size[1] <= LARGEST_WHOLE:
        return (run_whole or run)(depth, image, size)
    if run_whole is None:
        return _stitched(run, depth, image, size)
    zoom = SIDE / math.sqrt(size[0] * size[1])
    small = math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)
    shrunk = regrid(depth, (min(small[0], depth.shape[2]), min(small[1], depth.shape[3])))[0]
    overview = run_whole(shrunk, resized(image, small), small)
    remoteness = window_mean(1 - window_max((shrunk > 0).float(), REACH), FADE)
    remote = functional.interpolate(remoteness, depth.shape[2:], mode="bilinear") > 0.999
    # Far from any measurement, the tiles are given the overview's depth, so that none of them is empty.
    filled = functional.interpolate(overview.depth, depth.shape[2:], mode="nearest-exact").mul_(remote).add_(depth)
    dense, uncertainty, rejected, tiles_sky = _stitched(run, filled, image, size)
    del filled

    share = functional.interpolate(remoteness, size, mode="bilinear")
    if tiles_sky is not None:
        share.masked_fill_(tiles_sky, 1)  # each tile puts its sky at a depth of its own
    for fine, coarse in ((dense, overview.depth), (uncertainty, overview.uncertainty)):
        if fine is not None and coarse is not None:
            fine.lerp_(functional.interpolate(coarse, size, mode="bilinear"), share)
    del share
    sky = None if overview.sky is None else functional.interpolate(overview.sky, size, mode="bilinear")
    if rejected is not None:
        rejected &= ~remote
        kept = (depth > 0) & ~rejected
        torch.where(kept, depth, dense, out=dense)
        sky = None if sky is None else sky.masked_fill_(kept, 0)
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


class TileSpan(NamedTuple):
    """A tile along one axis."""

    given: slice
    result: slice
    weight: Tensor  # over `result`; those of all spans sum to 1


def _stitched(run: Run, depth: Tensor, image: Tensor | None, size: Size) -> Prediction:
    """The weighted sum of the tiles. Its `sky` is a mask: true where a tile found sky."""
    totals: dict[str, Tensor] = {}
    sides = [max(SIDE, SIDE**2 // across) for across in size[::-1]]  # a narrow frame takes long tiles
    for rows, columns in product(*map(_spans, depth.shape[2:], size, sides)):
        weight = (rows.weight[:, None] * columns.weight).to(depth.device)
        pixels = None if image is None else image[..., rows.result, columns.result]
        tile = run(depth[..., rows.given, columns.given].contiguous(), pixels, (len(rows.weight), len(columns.weight)))
        for name, maps in tile._replace(sky=None if tile.sky is None else tile.sky > 0.5)._asdict().items():
            if maps is not None:
                if name not in totals:
                    totals[name] = maps.new_zeros(len(depth), 1, *size)
                total = totals[name][..., rows.result, columns.result]
                total += weight * maps if maps.is_floating_point() else maps & (weight > LEAST_VOTE)
    return Prediction(**totals)


def _spans(given: int, result: int, side: int) -> list[TileSpan]:
    """Tiles along an axis of `given` input and `result` output pixels. All have one length, to compile only once."""
    factor = result / given
    count = max(1, math.ceil((result - OVERLAP) / (side - OVERLAP)))

    def aligned(first: int, step: int = 1) -> int:
        """The input pixel at or soon after `first` whose edge lies closest to a multiple of `step` output pixels."""
        edges = range(first, first + int(step * OVERLAP / 4 / factor) + 1)
        return min(edges, key=lambda edge: abs(math.remainder(edge * result, step * given)))

    # Networks that halve their input do better at an even length.
    taken = min(given, aligned(math.ceil((result + (count - 1) * OVERLAP) / count / factor), 2))
    length = round(taken * factor)
    starts = [min(aligned((given - taken) * index // max(count - 1, 1)), given - taken) for index in range(count)]
    placed = [min(round(start * factor), result - length) for start in starts]
    rising = torch.arange(1, length + 1, dtype=torch.float32)
    # Cubed, so that a tile counts for next to nothing at its rim, where it lacks context.
    weight = (torch.minimum(rising, rising.flip(0)) / OVERLAP).clamp(max=1) ** 3
    total = torch.zeros(result, dtype=torch.float32)
    for at in placed:
        total[at : at + length] += weight
    return [
        TileSpan(slice(start, start + taken), slice(at, at + length), weight / total[at : at + length])
        for start, at in zip(starts, placed, strict=True)
    ]
