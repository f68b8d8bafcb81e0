"""Every measure of one estimate of one frame."""

import cv2
import numpy as np

from depthloom.captures.capture import METRES
from depthloom.evaluation import geometry
from depthloom.evaluation.cases import Case
from depthloom.metrics import SMALLEST_TRUTH, depth_errors, normal_errors, uncertainty_quality
from depthloom.result import Result

Scores = dict[str, float]


class Measures:
    """Finds a case's holes, edges and normals once, for all the methods."""

    def __init__(self, case: Case, unit: str) -> None:
        self._case, self._unit = case, unit
        self._scored = case.truth > SMALLEST_TRUTH
        given = cv2.resize((case.depth > 0).astype(np.uint8), case.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        edges = geometry.near_edges(case.surface)
        self._regions = {"holes": self._scored & (given == 0), "edges": self._scored & edges}
        reasons = {
            "holes": "the input has a measurement at every scored pixel",
            "edges": "no scored pixel is at a jump between neighbouring measurements",
        }
        self.left_out = {name: reasons[name] for name, region in self._regions.items() if not region.any()}

        self._smooth = self._scored & geometry.has_normal(case.surface) & ~edges
        if unit == "disparity":
            self.left_out["normals"] = "disparity is not depth"
        elif not geometry.shows_surfaces(case.surface):
            self.left_out["normals"] = "the truth is too sparse"
        elif case.camera is None:
            self.left_out["normals"] = "they need the camera's intrinsics; give --calib or --fov"
        else:
            self._rays = geometry.pixel_rays(case.camera)
            self._smooth &= geometry.has_normal(np.isfinite(self._rays[..., 0]))
            self._normals = geometry.normals(case.surface, self._rays, self._smooth)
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
            scores |= normal_errors(geometry.normals(estimate.depth, self._rays, self._smooth), self._normals)
        return scores | {"coverage": float(np.mean(estimate.depth[self._scored] != 0))}
