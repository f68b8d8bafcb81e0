"""Error measures of one frame. A data set's score is their mean over its frames, as in both papers."""

import numpy as np

SMALLEST_TRUTH = 1e-4
DELTA_THRESHOLDS = {
    "delta_1.02": 1.02,
    "delta_1.05": 1.05,
    "delta_1.10": 1.10,
    "delta_1.25": 1.25,
    "delta_1.25^2": 1.25**2,
    "delta_1.25^3": 1.25**3,
}


def depth_errors(depth: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score H×W `depth` where `truth` is measured. For depth in metres, `irmse` and `imae` are in 1/km."""
    got, want = _scored(depth, truth)
    error = np.abs(got - want)
    positive = got.clip(min=SMALLEST_TRUTH)  # bicubic interpolation can overshoot below zero
    inverse_error = 1000 * np.abs(1 / positive - 1 / want)
    ratio = np.maximum(positive / want, want / positive)
    errors = {
        "rmse": np.sqrt(np.mean(error**2)),
        "mae": error.mean(),
        "irmse": np.sqrt(np.mean(inverse_error**2)),
        "imae": inverse_error.mean(),
        "rel": np.mean(error / want),
        **{name: np.mean(ratio < threshold) for name, threshold in DELTA_THRESHOLDS.items()},
    }
    return {name: float(value) for name, value in errors.items()}


def uncertainty_quality(depth: np.ndarray, uncertainty: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The mean `uncertainty`, and the share by which the mean error falls without the least trusted tenth."""
    got, want = _scored(depth, truth)
    expected, _ = _scored(uncertainty, truth)
    error = np.abs(got - want)
    # Pixels tied at the cut share the places that remain, so that their order in the frame does not count.
    kept = len(error) - len(error) // 10
    cut = np.partition(expected, kept - 1)[kept - 1]
    below = expected < cut
    kept_error = (error[below].sum() + (kept - below.sum()) * error[expected == cut].mean()) / kept
    removed = 1 - kept_error / error.mean() if error.any() else 0
    return {"uncertainty": float(expected.mean()), "error_removed": float(removed)}


def normal_errors(normals: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The angles, in degrees, between N×3 normals of any length. A missing one, 0, is 90° off, like a guess."""
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(normals, truth), axis=1), (normals * truth).sum(axis=1)))
    angles[~normals.any(axis=1)] = 90
    errors = {"mean": angles.mean(), "median": np.median(angles), "11.25": np.mean(angles < 11.25)}
    return {f"normals_{name}": float(value) for name, value in errors.items()}


def _scored(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(truth) & (truth > SMALLEST_TRUTH)
    if not known.any():
        raise ValueError("the truth has no measured pixel")
    return values[known].astype(np.float64), truth[known].astype(np.float64)
