"""The error measures of one frame. A data set's score is the mean of its frames' scores."""

from collections.abc import Sequence
from statistics import fmean

import cv2
import numpy as np

from depthloom.captures.capture import METRES
from depthloom.evaluation import BLUNDER, SMALLEST_TRUTH
from depthloom.evaluation.protocols import Case
from depthloom.geometry.maps import resize_nearest
from depthloom.geometry.projection import pixel_rays
from depthloom.result import EDGE, Result

Scores = dict[str, float]

DELTA_THRESHOLDS = {f"delta_{ratio:.2f}": ratio for ratio in (1.02, 1.05, 1.10, 1.25)}
DELTA_THRESHOLDS |= {f"delta_1.25^{power}": 1.25**power for power in (2, 3)}
_RADIUS = 2  # in pixels: the half-width of the band scored around an edge, and of the window that a normal is fitted to
_WINDOW = np.ones((2 * _RADIUS + 1,) * 2, np.uint8)
_WIDEST_GAP = 4  # two measurements up to this many pixels apart count as neighbours when finding edges
_SPARSE_EDGE = 0.2  # the relative depth jump that is an edge in sparse truth; `EDGE` would mark distant flat road


class Measures:
    """Scores each method's result on one case. `left_out` maps "holes", "edges" or "normals" to why it is skipped."""

    def __init__(self, case: Case, unit: str) -> None:
        self._case, self._unit = case, unit
        self._scored, edges = case.truth > SMALLEST_TRUTH, near_edges(case.surface)
        holes = ~resize_nearest(case.depth > 0, case.size)
        self._regions = {"holes": holes[self._scored], "edges": edges[self._scored]}
        reasons = {
            "holes": "the input has a measurement at every scored pixel",
            "edges": "no scored pixel is at a jump between neighbouring measurements",
        }
        self.left_out = {name: reasons[name] for name, region in self._regions.items() if not region.any()}
        if unit == "disparity":
            self.left_out["normals"] = "disparity is not depth"
        elif _is_scattered(case.surface):
            self.left_out["normals"] = "the truth is too sparse"
        elif case.camera is None:
            self.left_out["normals"] = "they need the camera's intrinsics; give --calib or --fov"
        else:
            self._rays = np.dstack([*pixel_rays(case.camera), np.ones(case.size, np.float32)])
            self._smooth = self._scored & ~edges & _has_full_window(case.surface * np.isfinite(self._rays[..., 0]))
            self._true_normals = self._normals(case.surface)
            if not self._smooth.any():
                self.left_out["normals"] = "every scored pixel is beside a gap or an edge"

    def of(self, estimate: Result) -> Scores:
        case = self._case
        got, want = (depth[self._scored].astype(np.float64) for depth in (estimate.depth, case.truth))
        scores = depth_errors(got, want) | trust(got, want, estimate.valid[self._scored])
        if self._unit != METRES:
            del scores["irmse"], scores["imae"]
        if estimate.uncertainty is not None:
            scores |= uncertainty_quality(abs(got - want), estimate.uncertainty[self._scored].astype(np.float64))
        if estimate.rejected is not None and case.outliers is not None and case.outliers.any():
            scores["outliers_rejected"] = float(np.mean(estimate.rejected[case.outliers]))
            scores["inliers_rejected"] = float(np.mean(estimate.rejected[(case.depth > 0) & ~case.outliers]))
        for name, region in self._regions.items():
            if name not in self.left_out:
                errors = depth_errors(got[region], want[region])
                scores |= {f"{name}_{metric}": errors[metric] for metric in ("rmse", "mae")}
        if "normals" not in self.left_out:
            scores |= normal_errors(self._normals(estimate.depth), self._true_normals)
        return scores | {"coverage": float(np.mean(got != 0))}

    def _normals(self, depth: np.ndarray) -> np.ndarray:
        """N×3 unnormalised normals at the `_smooth` pixels, by least squares; 0 where the window has missing depth."""
        points = self._rays * depth[..., None]
        ramp, box = np.arange(-_RADIUS, _RADIUS + 1, dtype=np.float32), np.ones(len(_WINDOW), np.float32)
        across, down = (cv2.sepFilter2D(points, -1, *kernels)[self._smooth] for kernels in ((ramp, box), (box, ramp)))
        return np.cross(across.astype(np.float64), down) * _has_full_window(depth)[self._smooth, None]


def depth_errors(got: np.ndarray, want: np.ndarray) -> Scores:
    """Errors of the depths `got` against the true depths `want`. For metres, `irmse` and `imae` are in 1/km."""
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


def trust(got: np.ndarray, want: np.ndarray, valid: np.ndarray) -> Scores:
    """`kept`: the share of the pixels that are valid and right. `blunders`: the share of the valid that are wrong."""
    is_right = abs(got - want) <= BLUNDER * want
    kept = {"kept": float(np.mean(valid & is_right))}
    return kept | {"blunders": float(np.mean(~is_right[valid]))} if valid.any() else kept


def mean_scores(frames: Sequence[Scores]) -> Scores:
    names = dict.fromkeys(name for scores in frames for name in scores)
    means = {name: fmean(scores[name] for scores in frames if name in scores) for name in names}
    if "uncertainty" in means and means["mae"] > 0:
        means["uncertainty_over_error"] = means["uncertainty"] / means["mae"]
    return means


def uncertainty_quality(error: np.ndarray, expected: np.ndarray) -> Scores:
    """The mean predicted error (`expected`), and the relative fall in MAE when the most uncertain 10% are dropped."""
    # Pixels whose `expected` equals `cut` contribute their mean error, so that pixel order does not affect the result.
    kept = len(error) - len(error) // 10
    cut = np.partition(expected, kept - 1)[kept - 1]
    below = expected < cut
    kept_error = (error[below].sum() + (kept - below.sum()) * error[expected == cut].mean()) / kept
    removed = 1 - kept_error / error.mean() if error.any() else 0
    return {"uncertainty": float(expected.mean()), "error_removed": float(removed)}


def normal_errors(normals: np.ndarray, truth: np.ndarray) -> Scores:
    """Angular errors in degrees of N×3 unnormalised normals. A zero (missing) normal counts as 90° off."""
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(normals, truth), axis=1), (normals * truth).sum(axis=1)))
    angles[~normals.any(axis=1)] = 90
    errors = {"mean": angles.mean(), "median": np.median(angles), "11.25": np.mean(angles < 11.25)}
    return {f"normals_{name}": float(value) for name, value in errors.items()}


def near_edges(depth: np.ndarray) -> np.ndarray:
    """A mask of the pixels within `_RADIUS` of a depth discontinuity along a row or a column."""
    share = _SPARSE_EDGE if _is_scattered(depth) else EDGE
    return cv2.dilate((_jumps(depth, share) | _jumps(depth.T, share).T).astype(np.uint8), _WINDOW) > 0


def _is_scattered(depth: np.ndarray) -> bool:
    """Whether under a quarter of the measured pixels have a fully measured window around them, as with LiDAR."""
    return 4 * int(np.count_nonzero(_has_full_window(depth))) < int(np.count_nonzero(depth))


def _has_full_window(depth: np.ndarray) -> np.ndarray:
    return cv2.erode((depth > 0).astype(np.uint8), _WINDOW, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0


def _jumps(depth: np.ndarray, share: float) -> np.ndarray:
    """Mark row neighbours whose relative depth difference exceeds `share`, unless the adjacent slopes predict it.

    Slopes are taken in inverse depth, which is linear on a plane, so a floor seen at a grazing angle is not marked.
    """
    rows, columns = np.nonzero(depth)
    inverse = 1 / depth[rows, columns]
    gaps, steps = np.diff(columns), np.diff(inverse)
    close = (np.diff(rows) == 0) & (gaps <= _WIDEST_GAP)
    limit = share * np.minimum(inverse[:-1], inverse[1:])
    slopes = np.pad(np.where(close, steps / gaps.clip(min=1), np.nan), 1, constant_values=np.nan)
    residual = np.fmax(abs(steps - slopes[:-2] * gaps), abs(steps - slopes[2:] * gaps))  # NaN if neither slope exists
    (first,) = np.nonzero(close & (abs(steps) > limit) & ~(residual <= limit))
    marked = np.zeros(depth.shape, bool)
    for side in (first, first + 1):
        marked[rows[side], columns[side]] = True
    return marked
