"""Every measure of one estimate of one frame, and the edges and normals that some of them need."""

import cv2
import numpy as np

from depthloom.captures.capture import METRES
from depthloom.evaluation.protocols import Case
from depthloom.geometry.maps import resize_nearest
from depthloom.geometry.projection import pixel_rays
from depthloom.metrics import SMALLEST_TRUTH, depth_errors, normal_errors, uncertainty_quality
from depthloom.result import EDGE, Result

Scores = dict[str, float]

_RADIUS = 2  # pixels to each side, of an edge's band and of a normal's window
_WINDOW = np.ones((2 * _RADIUS + 1,) * 2, np.uint8)
_WIDEST_GAP = 4  # pixels between two measurements that still count as neighbours
_SPARSE_EDGE = 0.2  # on a far road, neighbours in KITTI's truth differ by well over `EDGE`


class Measures:
    """Finds a case's holes, edges and normals once, for all the methods. `left_out` says why any is not scored."""

    def __init__(self, case: Case, unit: str) -> None:
        self._case, self._unit = case, unit
        self._scored, edges = case.truth > SMALLEST_TRUTH, near_edges(case.surface)
        holes = ~resize_nearest(case.depth > 0, case.size)
        self._regions = {"holes": self._scored & holes, "edges": self._scored & edges}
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
        scores = depth_errors(estimate.depth, case.truth)
        if self._unit != METRES:
            del scores["irmse"], scores["imae"]
        if estimate.uncertainty is not None:
            scores |= uncertainty_quality(estimate.depth, estimate.uncertainty, case.truth)
        if estimate.rejected is not None and case.outliers is not None and case.outliers.any():
            scores["outliers_rejected"] = float(np.mean(estimate.rejected[case.outliers]))
            scores["inliers_rejected"] = float(np.mean(estimate.rejected[(case.depth > 0) & ~case.outliers]))
        for name, region in self._regions.items():
            if name not in self.left_out:
                errors = depth_errors(estimate.depth[region], case.truth[region])
                scores |= {f"{name}_{metric}": errors[metric] for metric in ("rmse", "mae")}
        if "normals" not in self.left_out:
            scores |= normal_errors(self._normals(estimate.depth), self._true_normals)
        return scores | {"coverage": float(np.mean(estimate.depth[self._scored] != 0))}

    def _normals(self, depth: np.ndarray) -> np.ndarray:
        """N×3, not of unit length, from the least-squares tangents of each window's points. 0 where it has a gap."""
        points = self._rays * depth[..., None]
        ramp, box = np.arange(-_RADIUS, _RADIUS + 1, dtype=np.float32), np.ones(len(_WINDOW), np.float32)
        across, down = (cv2.sepFilter2D(points, -1, *kernels)[self._smooth] for kernels in ((ramp, box), (box, ramp)))
        return np.cross(across.astype(np.float64), down) * _has_full_window(depth)[self._smooth, None]


def near_edges(depth: np.ndarray) -> np.ndarray:
    """The pixels within `_RADIUS` of either side of a jump, along a row or a column."""
    share = _SPARSE_EDGE if _is_scattered(depth) else EDGE
    return cv2.dilate((_jumps(depth, share) | _jumps(depth.T, share).T).astype(np.uint8), _WINDOW) > 0


def _is_scattered(depth: np.ndarray) -> bool:
    """As a LiDAR's measurements are. A depth camera's lie side by side."""
    return 4 * int(np.count_nonzero(_has_full_window(depth))) < int(np.count_nonzero(depth))


def _has_full_window(depth: np.ndarray) -> np.ndarray:
    return cv2.erode((depth > 0).astype(np.uint8), _WINDOW, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0


def _jumps(depth: np.ndarray, share: float) -> np.ndarray:
    """Neighbours in a row that differ by over `share`, unless the slope on both sides leads one to expect it.

    Inverse depth is linear on a plane, so a floor has no jump, however steep its angle to the view.
    """
    rows, columns = np.nonzero(depth)
    inverse = 1 / depth[rows, columns]
    gaps, steps = np.diff(columns), np.diff(inverse)
    close = (np.diff(rows) == 0) & (gaps <= _WIDEST_GAP)
    limit = share * np.minimum(inverse[:-1], inverse[1:])
    slopes = np.pad(np.where(close, steps / gaps.clip(min=1), np.nan), 1, constant_values=np.nan)
    surprise = np.fmax(abs(steps - slopes[:-2] * gaps), abs(steps - slopes[2:] * gaps))  # NaN with no slope to go by
    (first,) = np.nonzero(close & (abs(steps) > limit) & ~(surprise <= limit))
    marked = np.zeros(depth.shape, bool)
    for side in (first, first + 1):
        marked[rows[side], columns[side]] = True
    return marked
