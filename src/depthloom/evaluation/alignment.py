"""How a prediction's numbers stand to the truth's, and fitting them to it."""

from typing import Literal

import numpy as np

from depthloom.metrics import SMALLEST_TRUTH

Alignment = Literal["none", "median", "scale-shift", "inverse"]

DESCRIPTIONS = {
    "median": "scaled so that its median is the truth's",
    "scale-shift": "scaled and shifted to the truth, by least squares",
    "inverse": "taken as inverse depth, then scaled and shifted to the truth's, by least squares",
}
_FEWEST_RANKED = 20
_MOST_RANKED = 20_000


def filled_pixels(values: np.ndarray, alignment: Alignment | None) -> np.ndarray:
    """Under an unknown shift a negative value is one like any other, and an inverse depth of 0 is far away."""
    finite = np.isfinite(values)
    return finite if alignment == "inverse" else finite & (values != 0 if alignment == "scale-shift" else values > 0)


def aligned(values: np.ndarray, truth: np.ndarray, alignment: Alignment | None) -> np.ndarray:
    """Float32 depth, 0 where the prediction is empty. The fit is over the scored pixels of this one frame."""
    filled = filled_pixels(values, alignment)
    depth = np.where(filled, values, 0).astype(np.float64)
    both = filled & (truth > SMALLEST_TRUTH)
    got, want = depth[both], truth[both].astype(np.float64)
    if alignment == "median" and both.any():
        depth *= np.median(want) / np.median(got)
    elif alignment == "scale-shift" and both.any():
        depth = _fitted(depth, got, want).clip(min=SMALLEST_TRUTH)
    elif alignment == "inverse" and both.any():
        depth = 1 / _fitted(depth, got, 1 / want).clip(min=1 / want.max())
    return (depth * filled).clip(max=np.finfo(np.float32).max).astype(np.float32)


def _fitted(values: np.ndarray, got: np.ndarray, want: np.ndarray) -> np.ndarray:
    centred = got - got.mean()
    scale = centred @ want / (centred @ centred) if np.ptp(got) else 0
    return scale * (values - got.mean()) + want.mean()


def rank_correlation(got: np.ndarray, want: np.ndarray) -> float:
    """Near 1 for depth and -1 for its inverse. It is 0 where too few values, or too flat a scene, cannot tell."""
    from scipy.stats import rankdata

    got, want = (values[:: 1 + len(values) // _MOST_RANKED] for values in (got, want))
    if len(want) < _FEWEST_RANKED or not np.ptp(got) or want.std() < 0.02 * want.mean():
        return 0
    return float(np.corrcoef(rankdata(got), rankdata(want))[0, 1])
