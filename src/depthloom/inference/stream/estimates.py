"""From a `Result` to the filter's estimate, and back."""

from dataclasses import replace

import numpy as np

from depthloom.inference.arrays import Depth
from depthloom.inference.stream.frames import as_plane, like
from depthloom.inference.stream.lag import leaning, promptness
from depthloom.inference.stream.recalling import Recalled
from depthloom.inference.stream.view import View
from depthloom.ops.steady import Estimate, Weights, steady
from depthloom.result import Result

# In motion, edges are never carried exactly, so a wide difference says that the history is off.
STRICTNESS = 20
# For a model that gives no uncertainty.
USUAL_ERROR = 0.02
# In a still view the sky stays as far as it was, unless that is this many times too far.
HORIZON_SLACK = 2


def filtered(result: Result, recalled: Recalled | None, view: View) -> tuple[Estimate, np.ndarray | None]:
    """The estimate, which shares no memory with `result`, and its lean."""
    depth = as_plane(result.depth)
    error = np.full_like(depth, USUAL_ERROR) if result.uncertainty is None else as_plane(result.uncertainty) / depth
    sky = np.zeros_like(depth) if result.sky is None else as_plane(result.sky)
    if recalled is None:
        return Estimate(depth.copy(), error, np.ones_like(depth), sky.copy()), None
    past, passage = recalled.memory.estimate, recalled.passage
    lean = leaning(recalled.memory.lean, passage, view, depth, error)
    passage = passage._replace(trust=passage.trust * promptness(lean, view))
    weights = Weights(strictness=float(STRICTNESS * recalled.motion**2))
    # The new estimate's worth is not read.
    estimate = steady(past, passage, view.cell, recalled.parallax, Estimate(depth, error, depth, sky), weights)
    if (is_sky := estimate.sky > 0.5).any():
        horizon, earlier = depth.max(), past.depth.max()
        horizon = max(horizon, earlier) if recalled.motion < 1 and earlier < HORIZON_SLACK * horizon else horizon
        np.minimum(estimate.depth, horizon, out=estimate.depth)
        np.copyto(estimate.depth, horizon, where=is_sky)
        np.copyto(estimate.error, 1, where=is_sky)
    return estimate, lean


def as_result(estimate: Estimate, alone: Result, given: Depth) -> Result:
    """With the maps that `alone` has, in the form of `given`."""
    return replace(
        alone,
        depth=like(given, estimate.depth.copy()),
        uncertainty=None if alone.uncertainty is None else like(given, estimate.depth * estimate.error),
        sky=None if alone.sky is None else like(given, estimate.sky.copy()),
    )


def without_earlier_points(result: Result, given: Depth) -> Result:
    """`measured` and `rejected` speak of this frame's input alone."""
    own = given.like(given.values > 0)
    rows, columns = result.measured.shape[-2:]
    rejected = None if result.rejected is None else result.rejected & own
    return replace(result, rejected=rejected, measured=result.measured * own[..., :rows, :columns])


def with_measured(result: Result, measured: np.ndarray, given: Depth) -> Result:
    depth = like(given, np.where(measured > 0, measured, as_plane(result.depth)))
    sky = None if result.sky is None else like(given, as_plane(result.sky) * (measured == 0))
    return replace(result, depth=depth, sky=sky)
