"""Frames whose depths lie too far apart for one pass, such as a room before a renderer's background at 1e10.

The near layer and the far one are each predicted with the other as a hole. A third pass finds the outline between them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.models.base import Job, Prediction, with_sky_behind
from depthloom.ops.windows import window_mean

Run = Callable[[Tensor, Tensor | None], Prediction]


class Gaps(NamedTuple):
    """The empty stretches of depth that part two layers, in octaves."""

    least: int
    beside_specks: int  # where next to nothing is nearer


# A completer works in log depth, and bears much more.
GAPS: dict[Job, Gaps] = {"upsample": Gaps(3, 6), "complete": Gaps(6, 6)}
SPECKS = 0.01
# A gap may hold this share of the smaller layer's pixels: those that resampling has mixed.
MIXED = 0.05
BINS_PER_OCTAVE = 4
MOST_CUTS = 3
# The outline is predicted from a map with the near layer at 1 and the far one at this.
CONTRAST: dict[Job, float] = {"upsample": 2.0, "complete": 8.0}
# It runs from 0 to 1, and this close to the middle it is in doubt: a pixel then stays in its measurement's layer.
DOUBT = 0.25
# No pixel of the near layer moves back by more than this factor. One such mistake would outweigh a whole frame.
LONGEST_FALL = 64


def in_layers(run: Run, job: Job, depth: Tensor, image: Tensor | None, cuts_left: int = MOST_CUTS) -> Prediction:
    """`run(depth, image)`, in several passes for any frame that needs them."""
    cuts = [_find_cut(frame, GAPS[job]) for frame in depth.cpu().numpy()] if cuts_left else []
    if not any(cuts):
        return run(depth, image)
    if len(depth) > 1:
        images = [None] * len(depth) if image is None else image.split(1)
        frames = [in_layers(run, job, *frame, cuts_left) for frame in zip(depth.split(1), images, strict=True)]
        return Prediction.joined(frames)

    beyond = depth > cuts[0]
    near, far = (in_layers(run, job, depth * own, image, cuts_left - 1) for own in (~beyond, beyond))
    outline = run(torch.where(beyond, CONTRAST[job], (depth > 0).float()), image)
    place = near.depth.device
    return _joined(near, far, outline, (depth > 0).to(place), beyond.to(place), job)


def _joined(
    near: Prediction, far: Prediction, outline: Prediction, measured: Tensor, beyond: Tensor, job: Job
) -> Prediction:
    farness = outline.depth.log() / math.log(CONTRAST[job])
    is_far = farness > 0.5
    if job == "upsample":
        lone = beyond & (window_mean(beyond.float(), 1) < 1.5 / 9)  # it has no outline to find
        on_near, on_far, on_lone = (
            functional.interpolate(each.float(), farness.shape[2:], mode="nearest-exact") > 0
            for each in (measured & ~beyond, beyond, lone)
        )
        is_far = torch.where(on_far, farness > 0.5 - DOUBT, is_far) | on_lone
        is_far &= ~on_near | ((farness > 0.5 + DOUBT) & (far.depth < LONGEST_FALL * near.depth))
    dense = torch.where(is_far, far.depth, near.depth)
    uncertainty, rejected, sky = (
        None if one is None or other is None else torch.where(is_far, other, one)
        for one, other in zip(near[1:], far[1:], strict=True)
    )
    if uncertainty is not None and outline.uncertainty is not None:
        margin = (farness - 0.5).abs() - outline.uncertainty / outline.depth
        uncertainty = torch.where(margin < DOUBT, dense, uncertainty)
    if rejected is not None:
        rejected = rejected | (measured & (is_far != beyond))
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


def _find_cut(frame: np.ndarray, gaps: Gaps) -> float:
    """A depth between two layers, or 0 if the frame is one."""
    top = float(frame.max())
    # Positive floats sort as their bits do, and taking 1 sends the zeros to the far end.
    nearest = float(((frame.view(np.uint32) - np.uint32(1)).min() + np.uint32(1)).view(np.float32))
    if top <= 2**gaps.least * nearest:
        return 0
    values = frame[frame > 0]
    octaves = np.log2(np.maximum(values / top, np.finfo(np.float32).tiny))
    counts = np.bincount((-BINS_PER_OCTAVE * octaves).astype(np.int32))[::-1]
    nearer = np.concatenate(([0], counts.cumsum()))

    def depth_at(edge: float) -> float:
        return top * 2 ** ((edge - len(counts)) / BINS_PER_OCTAVE)

    for width, fewest in ((gaps.least, SPECKS * len(values)), (gaps.beside_specks, 1)):
        bins = width * BINS_PER_OCTAVE
        below, above = nearer[:-bins], len(values) - nearer[bins:]
        within = len(values) - below - above
        parted = np.flatnonzero((below >= fewest) & (above > 0) & (within <= MIXED * np.minimum(below, above)))
        if len(parted):
            return depth_at(int(parted[within[parted].argmin()]) + bins / 2)
    # With no gap, a thin tail may still reach far beyond the rest.
    bulk = depth_at(int(np.searchsorted(nearer, 0.9 * len(values))))
    return bulk * 2**gaps.least if top > bulk * 4**gaps.least else 0
