"""Splits a frame into several network passes: layers for widely separated depths, and tiles for very large frames.

`in_layers` and `in_tiles` take a `Run` and its arguments, and call it just once if the frame needs no splitting.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from depthloom.geometry.maps import Size
from depthloom.geometry.sky import is_sky
from depthloom.inference import ModelJob
from depthloom.inference.arrays import image_at, regrid
from depthloom.models.forward import Prediction
from depthloom.ops.arrays import resized, sampled
from depthloom.ops.windows import window_max, window_mean

Run = Callable[[np.ndarray, np.ndarray | None, Size], Prediction]  # depth, image, and the result's size

# An empty depth range this many octaves wide separates two layers. Completion uses log depth, so tolerates more.
LAYER_GAP = {"upsample": 3, "complete": 6}
SPECKS, SPECK_GAP = 0.01, 6  # a near layer with under this share of the pixels needs a gap of this many octaves
MIXED = 0.05  # a gap still counts as empty with up to this share of the smaller layer's pixels, left by resampling
BINS_PER_OCTAVE = 4
MOST_CUTS = 3
# The boundary between layers is predicted from a map with near pixels set to 1 and far pixels set to this value.
CONTRAST = {"upsample": 2.0, "complete": 8.0}
UNDECIDED = 0.25  # `farness` runs from 0 to 1. Within this distance of 0.5, a measured pixel keeps its own layer
MAX_DEPTH_RATIO = 64  # a near measurement never moves to a layer this many times farther: a mistake would be too costly

LARGEST_WHOLE = 3840 * 2160  # a result with more pixels than this is tiled
SIDE, OVERLAP = 1280, 192
REACH, FADE = 12, 4  # tiles fade into the overview at REACH ± FADE overview pixels from the nearest measurement
LEAST_WEIGHT = 0.2  # where a tile's blend weight is below this, its `rejected` and `sky` masks are ignored


def in_layers(
    run: Run, job: ModelJob, depth: np.ndarray, image: np.ndarray | None, size: Size, cuts_left: int = MOST_CUTS
) -> Prediction:
    """Predict near and far layers separately where a huge gap divides them, as with a render's background at 1e10."""
    cuts = [_find_cut(frame, LAYER_GAP[job]) for frame in depth] if cuts_left else []
    if not any(cuts):
        return run(depth, image, size)
    if len(depth) > 1:
        frames = zip(depth[:, None], [None] * len(depth) if image is None else image[:, None], strict=True)
        each = zip(*(in_layers(run, job, *frame, size, cuts_left) for frame in frames), strict=True)
        return Prediction._make(None if maps[0] is None else np.concatenate(maps) for maps in each)

    measured, beyond = depth > 0, depth > cuts[0]
    # Predict each layer with the other as a hole. A third pass finds the boundary between the two.
    near, far = (in_layers(run, job, depth * own, image, size, cuts_left - 1) for own in (~beyond, beyond))
    outline = run(np.where(beyond, np.float32(CONTRAST[job]), measured), image, size)
    farness = np.log(outline.depth) / math.log(CONTRAST[job])
    is_far = farness > 0.5
    if job == "upsample":
        lone = beyond & (window_mean(beyond.astype(np.float32), 1) < 1.5 / 9)  # isolated far pixels always stay far
        on_near, on_far, on_lone = (sampled(each, size) for each in (measured & ~beyond, beyond, lone))
        is_far = np.where(on_far, farness > 0.5 - UNDECIDED, is_far) | on_lone
        is_far &= ~on_near | ((farness > 0.5 + UNDECIDED) & (far.depth / MAX_DEPTH_RATIO < near.depth))
    dense = np.where(is_far, far.depth, near.depth)
    pairs = zip(near[1:], far[1:], strict=True)
    merged: list[Any] = [None if one is None else np.where(is_far, other, one) for one, other in pairs]
    uncertainty, rejected, sky = merged
    if uncertainty is not None and outline.uncertainty is not None:
        margin = abs(farness - 0.5) - outline.uncertainty / outline.depth
        uncertainty = np.where(margin < UNDECIDED, dense, uncertainty)
    if rejected is not None:
        rejected = rejected | (measured & (is_far != beyond))
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


def with_sky_behind(prediction: Prediction) -> Prediction:
    """Set all sky pixels to the frame's farthest depth, in place: merged tiles each have a different sky depth."""
    if prediction.sky is not None:
        in_sky, farthest = is_sky(prediction.sky), prediction.depth.max((2, 3), keepdims=True)
        for maps in prediction[:2]:
            if maps is not None:
                np.copyto(maps, farthest, where=in_sky)
    return prediction


def _find_cut(frame: np.ndarray, gap: int) -> float:
    """A depth that separates two layers, found from a histogram of log depth. 0 if the frame is one layer."""
    top = float(frame.max())
    # Find the smallest non-zero depth. Positive floats order like their uint32 bits, and subtracting 1 wraps 0 around.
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
    # No gap was found. Still cut if a few pixels lie far beyond the 90th percentile.
    bulk = depth_at(int(np.searchsorted(nearer, 0.9 * len(values))))
    return bulk * 2**gap if top > bulk * 4**gap else 0


def in_tiles(run: Run, depth: np.ndarray, image: np.ndarray | None, size: Size, run_whole: Run | None) -> Prediction:
    """Predict a frame that is too large for one pass as overlapping, cross-faded tiles.

    A tile lacks context, so the sky and pixels far from any measurement come from an overview: `run_whole` on a shrunk
    frame. Pass None for `run_whole` if the depth has no holes. A frame that needs no tiles goes to `run_whole or run`.
    """
    if size[0] * size[1] <= LARGEST_WHOLE:
        return (run_whole or run)(depth, image, size)
    if run_whole is None:
        return _stitched(run, depth, image, size)
    zoom = SIDE / math.sqrt(size[0] * size[1])
    small = math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)
    shrunk = regrid(depth, (min(small[0], depth.shape[2]), min(small[1], depth.shape[3])))[0]
    overview = run_whole(shrunk, image_at(image, small), small)
    remoteness = window_mean(1 - window_max((shrunk > 0).astype(np.float32), REACH), FADE)
    remote = resized(remoteness, depth.shape[2:]) > 0.999
    # Far from any measurement, the tiles are given the overview's depth, so that none of them is empty.
    filled = np.where(remote, sampled(overview.depth, depth.shape[2:]), 0)
    filled += depth
    dense, uncertainty, rejected, tiles_sky = _stitched(run, filled, image, size)
    del filled

    share = resized(remoteness, size)
    if tiles_sky is not None:
        share[tiles_sky] = 1  # use the overview's sky, since tiles disagree on its depth
    for fine, coarse in ((dense, overview.depth), (uncertainty, overview.uncertainty)):
        if fine is not None and coarse is not None:
            fine *= 1 - share
            fine += resized(coarse, size) * share
    del share
    sky = None if overview.sky is None else resized(overview.sky, size)
    if rejected is not None:
        rejected &= ~remote
        kept = (depth > 0) & ~rejected
        np.copyto(dense, depth, where=kept)
        sky = None if sky is None else sky * ~kept
    return with_sky_behind(Prediction(dense, uncertainty, rejected, sky))


class TileSpan(NamedTuple):
    """A tile's extent along one axis, in input (`given`) and output (`result`) pixels."""

    given: slice
    result: slice
    weight: np.ndarray  # the blend weight at each output pixel. Overlapping spans' weights sum to 1


def _stitched(run: Run, depth: np.ndarray, image: np.ndarray | None, size: Size) -> Prediction:
    """The weighted sum of the tiles. Its `sky` is a mask: true where a tile found sky."""
    totals: dict[str, np.ndarray] = {}
    sides = [max(SIDE, SIDE**2 // across) for across in size[::-1]]  # a narrow frame takes long tiles
    for rows, columns in product(*map(_spans, depth.shape[2:], size, sides)):
        weight = rows.weight[:, None] * columns.weight
        pixels = None if image is None else image[..., rows.result, columns.result]
        tile = run(depth[..., rows.given, columns.given].copy(), pixels, (len(rows.weight), len(columns.weight)))
        for name, maps in tile._replace(sky=None if tile.sky is None else is_sky(tile.sky))._asdict().items():
            if maps is not None:
                if name not in totals:
                    totals[name] = np.zeros((len(depth), 1, *size), maps.dtype)
                total = totals[name][..., rows.result, columns.result]
                total += maps & (weight > LEAST_WEIGHT) if maps.dtype == bool else weight * maps
    return Prediction(**totals)


def _spans(given: int, result: int, side: int) -> list[TileSpan]:
    """Tile an axis of `given` input and `result` output pixels. Tiles share one length, so the model compiles once."""
    factor = result / given
    count = max(1, math.ceil((result - OVERLAP) / (side - OVERLAP)))

    def aligned(first: int, step: int = 1) -> int:
        """The input pixel at or soon after `first` whose edge lies closest to a multiple of `step` output pixels."""
        edges = range(first, first + int(step * OVERLAP / 4 / factor) + 1)
        return min(edges, key=lambda edge: abs(math.remainder(edge * result, step * given)))

    # Prefer an even output length, which suits networks that downsample by 2.
    taken = min(given, aligned(math.ceil((result + (count - 1) * OVERLAP) / count / factor), 2))
    length = round(taken * factor)
    starts = [min(aligned((given - taken) * index // max(count - 1, 1)), given - taken) for index in range(count)]
    placed = [min(round(start * factor), result - length) for start in starts]
    rising = np.arange(1, length + 1, dtype=np.float32)
    # Cube the ramp, so that a tile has almost no weight at its border, where it lacks context.
    weight = (np.minimum(rising, rising[::-1]) / OVERLAP).clip(max=1) ** 3
    total = np.zeros(result, dtype=np.float32)
    for at in placed:
        total[at : at + length] += weight
    return [
        TileSpan(slice(start, start + taken), slice(at, at + length), weight / total[at : at + length])
        for start, at in zip(starts, placed, strict=True)
    ]
