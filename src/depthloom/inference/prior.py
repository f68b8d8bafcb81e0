"""Fits a monocular prior to the measured points, cross-validates it against the model, and blends it in."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.errors import InputError, check_size
from depthloom.geometry.maps import Size, as_array, scaled
from depthloom.geometry.sky import is_sky
from depthloom.inference.arrays import DepthInput, describe, one_channel
from depthloom.inference.prior_fit import FittedPrior, some_of
from depthloom.inference.splitting import Run
from depthloom.models.forward import Prediction
from depthloom.ops.inputs import LOG_LIMIT, as_floats

SHAPE_TOLERANCE = 1.25  # allowed ratio of aspect ratios, since networks round their sizes to whole patches
VALUE_LIMIT = 1e3  # clip priors to this many median deviations, so that a marker such as 1e30 cannot swamp a resize
FEWEST_POINTS = 4  # a line needs three points to be tested, and one more is held out
FOLDS, MOST_SCORED = 4, 500  # the number of cross-validation folds, and the most points scored in each
FEWEST_BLOCKS = 16
MANY_BLOCKS = 160  # from this many blocks, use only two folds. From half as many, odd folds use wider blocks
EDGE_PIXELS = 8000  # compare edges at about this many pixels, where a network's blurred edges look sharp

# The prior's weight at a pixel is r² / (r² + k²), where r is the model's expected error divided by the prior's.
# Each value of k below is one hypothesis. A further hypothesis is that the prior is useless (weight 0).
HYPOTHESES = (0.06, 0.125, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 4)
LEAST_GAIN = 0.04  # the share by which a hypothesis must lower the held-out error
BLOCK_EVIDENCE, MOST_BLOCKS = 0.5, 300  # observations that a held-out block is worth, and a soft cap on the blocks
LEAST_CHANCE = 0.1  # the prior's weight fades to 0 as the probability that it helps falls to this value
NEAR = 10.0  # within about this many pixels of a measurement, favour the model over the prior


class BothEstimates(NamedTuple):
    """The model's and the prior's log depth at the same pixels, each with its expected error."""

    model: np.ndarray
    model_error: np.ndarray
    prior: np.ndarray
    prior_error: np.ndarray
    gap: np.ndarray  # the distance to the nearest measurement, in pixels

    def prior_weights(self) -> Iterator[np.ndarray]:
        """The prior's weights for each k in `HYPOTHESES`. Disagreeing with the model counts against the prior."""
        prior_variance = self.prior_error**2 + (0.15 * (self.prior - self.model)) ** 2
        ratio = (self.model_error * self.gap / (self.gap + NEAR)) ** 2 / prior_variance
        return (ratio / (ratio + k**2) for k in HYPOTHESES)


class Prior:
    """A `Run` that blends priors into `run`'s output. `maps` has one prior per frame, and `size` is the result's."""

    def __init__(self, run: Run, maps: Any, given: DepthInput, size: Size) -> None:
        frames, view = len(given.values), given.size
        stored = as_array(maps, "prior", masked=np.nan)
        shape = stored.shape
        if stored.ndim >= 3 and 1 <= shape[-1] <= 4:
            stored = one_channel(stored[..., :3], "prior")
        if stored.ndim < 2 or stored.shape[:-2] not in ((frames,), (frames, 1), () if frames == 1 else None):
            raise InputError(f"prior has shape {shape}; give H×W, one for each depth map.")
        height, width = stored.shape[-2:]
        check_size(height, width, "prior")
        stretches = [width * rows / (height * columns) for rows, columns in (view, size)]
        # Accept any square prior, since many networks resize every image to a square.
        if height != width and min(max(stretch, 1 / stretch) for stretch in stretches) > SHAPE_TOLERANCE:
            raise InputError(
                f"the prior is {describe(stored.shape)} but the depth is {describe(view)}, so it shows another view or "
                "lies on its side. If it is the whole view, stretched, resize it to the depth's shape."
            )
        self._run, self._maps, self.was_used = run, stored.reshape(frames, height, width), False

    def __call__(self, sparse: np.ndarray, image: np.ndarray | None, size: Size) -> Prediction:
        """The model's prediction, with each frame's prior blended in as far as cross-validation shows that it helps."""
        prediction, image = self._run(sparse, image, size), as_floats(image)
        for index, stored in enumerate(self._maps):
            pixels, *maps = (None if each is None else each[index : index + 1] for each in (image, *prediction))
            points = sparse[index, 0]
            self.was_used |= _blend(self._run, Prediction._make(maps), points, pixels, _standardised(stored, size))
        return prediction


def _standardised(stored: np.ndarray, size: Size) -> np.ndarray:
    """The prior resized to `size`, with median 0 and median deviation 1, as float32 with NaN where it is unknown."""
    known = np.isfinite(stored)
    if not known.any():
        return np.full(size, np.nan, np.float32)
    values = np.where(known, stored.astype(np.float64) / 8, np.nan)  # keeps the differences below from overflowing
    offsets = values - np.median(values[known])
    deviations = np.abs(offsets[known & (offsets != 0)])
    with np.errstate(over="ignore"):
        values = (offsets / (np.median(deviations) if deviations.size else 1)).clip(-VALUE_LIMIT, VALUE_LIMIT)
    how = cv2.INTER_AREA if stored.shape[0] >= size[0] and stored.shape[1] >= size[1] else cv2.INTER_LINEAR
    total, share = (
        cv2.resize(each.astype(np.float32), size[::-1], interpolation=how) for each in (np.nan_to_num(values), known)
    )
    return np.where(share > 0.5, total / np.maximum(share, 0.5), np.float32(np.nan))


def _blend(run: Run, prediction: Prediction, sparse: np.ndarray, image: np.ndarray | None, prior: np.ndarray) -> bool:
    """Blend `prior` into one frame's `prediction` in place. Returns False if the prior went unused."""
    depth, known = prediction.depth[0, 0], np.isfinite(prior)
    kept = (sparse > 0) & (True if prediction.rejected is None else ~prediction.rejected[0, 0])
    sky = np.zeros_like(kept) if prediction.sky is None else is_sky(prediction.sky[0, 0])
    free = known & ~kept & ~sky
    has_gaps = (free & (sparse == 0)).any()  # rejected measurements alone do not justify cross-validating
    if not has_gaps or np.count_nonzero(kept & known) < FEWEST_POINTS or not np.ptp(prior[kept & known]):
        return False
    unit = float(np.median(sparse[kept].astype(np.float64)))
    if (tested := _cross_validate(run, sparse * kept, unit, image, prior)) is None:
        return False
    held_out, truth, blocks = tested

    fitted = FittedPrior(prior, kept & known, _log_depth(sparse[kept & known], unit))
    model, curve, gap = _log_depth(depth, unit, np.float32), fitted.curve(np.nan_to_num(prior)), _gaps(kept)
    model_error = _relative_error(prediction, gap)
    if prediction.uncertainty is None:  # `_relative_error` is then unscaled, so calibrate it on the held-out points
        factor = float(np.abs(held_out.model - truth).mean() / held_out.model_error.mean()) + 1e-6
        held_out, model_error = held_out._replace(model_error=factor * held_out.model_error), factor * model_error
    log_odds = _log_odds(curve[known & ~sky], model[known & ~sky], _edge_correlation(prior, image))
    chances = _posterior(held_out, truth, blocks, log_odds)
    if not chances.any():
        return False

    both = BothEstimates(model, model_error, *fitted.everywhere(curve), gap)
    weight = free * sum(chance * each for chance, each in zip(chances.tolist(), both.prior_weights(), strict=True))
    dense = np.multiply(depth, np.exp(weight * (both.prior - model)), dtype=np.float64)
    # Calibrate the prior's error on the held-out points. Add 10% for rare large errors that a small sample misses.
    factor = 1.1 * float(np.abs(held_out.prior - truth).mean() / held_out.prior_error.mean())
    uncertainty = dense * ((1 - weight) * model_error + weight * factor * both.prior_error)
    dense[sky] = uncertainty[sky] = dense.max()
    limits = np.finfo(np.float32)
    for maps, values in ((prediction.depth, dense), (prediction.uncertainty, uncertainty)):
        if maps is not None:
            maps[:] = values.clip(limits.smallest_subnormal, limits.max)
    return True


def _cross_validate(
    run: Run, points: np.ndarray, unit: float, image: np.ndarray | None, prior: np.ndarray
) -> tuple[BothEstimates, np.ndarray, int] | None:
    """The model's and prior's estimates at held-out points, the true log depth there, and the number of blocks."""
    folds, count = [], 0
    for hidden, blocks in _folds(points > 0):
        fewer = points.copy()
        fewer.flat[hidden] = 0
        usable, scored = (fewer > 0) & np.isfinite(prior), hidden[np.isfinite(prior.flat[hidden])]
        if not len(scored) or np.count_nonzero(usable) < FEWEST_POINTS - 1:
            continue
        count += min(blocks, len(scored))
        scored = scored[some_of(len(scored), MOST_SCORED)]
        prediction, gap = run(fewer[None, None], image, prior.shape), _gaps(fewer > 0)
        model, truth = (_log_depth(each.flat[scored], unit) for each in (prediction.depth[0, 0], points))
        fitted = FittedPrior(prior, usable, _log_depth(points[usable], unit)).at(scored)
        folds.append((model, _relative_error(prediction, gap).flat[scored], *fitted, gap.flat[scored], truth))
    if not folds:
        return None
    *columns, truth = map(np.concatenate, zip(*folds, strict=True))
    return BothEstimates(*columns), truth, count


def _folds(kept: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each fold's held-out flat indices, and the number of square blocks that they lie in."""
    points = np.flatnonzero(kept)
    # Hold out blocks as wide as the frame's real gaps, since single points are too easy to guess from neighbours.
    narrow, wide = (_blocks(points, kept.shape[1], 2 * gap) for gap in np.percentile(_gaps(kept)[~kept], (25, 75)))
    for fold in range(min(FOLDS, len(points))):
        blocks = wide if fold % 2 and narrow.max() >= MANY_BLOCKS / 2 else narrow
        if fold < 2 or blocks.max() < MANY_BLOCKS:
            yield points[blocks % FOLDS == fold], len(range(fold, blocks.max() + 1, FOLDS))


def _blocks(points: np.ndarray, width: int, side: float) -> np.ndarray:
    """The number of each point's square block, in a fixed random order. `side` shrinks until there are enough."""
    rows, columns = np.divmod(points, width)
    side = math.ceil(side)
    while True:
        names, blocks = np.unique(rows // side * width + columns // side, return_inverse=True)
        if len(names) >= min(len(points), FEWEST_BLOCKS):
            return np.random.default_rng(0).permutation(len(names))[blocks]
        side = max(1, side * 2 // 3)


def _log_odds(prior: np.ndarray, model: np.ndarray, edge_correlation: float) -> float:
    """The log odds, before cross-validation, that the prior helps: high if it correlates with the model and image."""
    prior, model = prior - prior.mean(), model - model.mean()
    correlation = (prior * model).mean() / (prior.std() * model.std() + 1e-12)
    return 8 * (correlation - 0.8) + 2.5 * np.log(min(max(edge_correlation, 0.01), 0.25) / 0.09)


def _posterior(held_out: BothEstimates, truth: np.ndarray, blocks: int, log_odds: float) -> np.ndarray:
    """The posterior of `HYPOTHESES` under a Laplace likelihood. What it lacks of 1 goes to "the prior is useless"."""
    weights = np.vstack((np.zeros_like(truth), *held_out.prior_weights()))
    errors = np.abs(held_out.model + weights * (held_out.prior - held_out.model) - truth)
    losses = np.log((errors / np.sqrt(held_out.model_error)).mean(1) + 1e-6)
    scores = BLOCK_EVIDENCE * blocks / (1 + blocks / MOST_BLOCKS) * (losses[0] - losses - LEAST_GAIN)
    scores += log_odds - np.log(len(HYPOTHESES))
    scores[0] = 0
    chances = np.exp(scores - scores.max())
    chances = chances[1:] / chances.sum()
    return chances * (1 - LEAST_CHANCE / max(chances.sum(), LEAST_CHANCE)) / (1 - LEAST_CHANCE)


def _edge_correlation(prior: np.ndarray, image: np.ndarray | None) -> float:
    """The correlation of the prior's and the image's oriented edges: 0.1 to 0.5 for one view, 0.05 with no edges."""
    if image is not None:
        size = scaled(prior.shape, min(1, math.sqrt(EDGE_PIXELS / prior.size)))
        pictures = prior, image[0].transpose(1, 2, 0)
        first, second = (_edges(cv2.resize(each, size[::-1], interpolation=cv2.INTER_AREA)) for each in pictures)
        if (norm := math.sqrt((first**2).sum() * (second**2).sum())) > 1e-9:
            return float((first * second).sum() / norm)
    return 0.05


def _edges(picture: np.ndarray) -> np.ndarray:
    """The structure tensor (unsigned edges) minus its local mean, which removes smooth slopes such as floors."""
    across, down = (np.atleast_3d(np.nan_to_num(cv2.Sobel(picture, cv2.CV_64F, *axis))) for axis in ((1, 0), (0, 1)))
    tensor = np.stack([term.sum(2) for term in (across**2 - down**2, 2 * across * down, across**2 + down**2)], 2)
    tensor /= (tensor[..., 2:] + np.median(tensor[..., 2]) + 1e-6) ** 0.75  # so that strong edges do not dominate
    return tensor - cv2.GaussianBlur(tensor, (0, 0), 4)


def _relative_error(prediction: Prediction, gap: np.ndarray) -> np.ndarray:
    """Expected error divided by depth. If the model gives no uncertainty, √(distance to a point) stands in."""
    if prediction.uncertainty is None:
        return np.sqrt(gap + 1)
    return (prediction.uncertainty[0, 0] / prediction.depth[0, 0]).clip(1e-9, 1e9)


def _log_depth(depth: np.ndarray, unit: float, dtype: type = np.float64) -> np.ndarray:
    ratio = np.divide(depth, unit, dtype=np.float64).clip(math.exp(-LOG_LIMIT), math.exp(LOG_LIMIT))
    return np.log(ratio.astype(dtype, copy=False))


def _gaps(kept: np.ndarray) -> np.ndarray:
    """Each pixel's distance to the nearest true pixel of `kept`."""
    return cv2.distanceTransform((~kept).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
