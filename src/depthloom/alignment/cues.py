"""What a picture should also show of a scan: the outlines of things, and changes of reflectance on them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from depthloom.alignment.neighbours import Neighbours, find_neighbours
from depthloom.alignment.panorama import EDGES_ACROSS, EDGES_DOWN, MARKINGS, angles_of
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import image_coordinates
from depthloom.geometry.scan import Scan

_FEWEST_POINTS, _MOST_POINTS = 200, 400_000
_WIDEST = np.radians(75)  # from the camera's axis
_JUMP, _SMOOTH = 0.06, 0.03  # the relative change of range at an outline, and on one surface
_MOST_MARKINGS = 4000


@dataclass(frozen=True, eq=False)
class Cue:
    """Points that should fall where one layer of the panorama is high, or low if their weight is negative."""

    points: np.ndarray  # N×3, in the camera's frame
    weights: np.ndarray
    layer: int
    trust: float  # beside the other cues

    def moved(self, transform: np.ndarray) -> "Cue":
        return replace(self, points=self.points @ transform[:3, :3].T + transform[:3, 3])


def find_cues(scan: Scan, camera: Calibration, margin: float) -> list[Cue]:
    """Of the points within about `margin` radians of the view of `camera`, which states its size."""
    transform = np.eye(4) if camera.camera_from_lidar is None else camera.camera_from_lidar
    scan = _in_view(scan.moved(transform), replace(camera, camera_from_lidar=None), margin)
    if len(scan.points) < _FEWEST_POINTS:
        return []
    origin = transform[:3, 3] if scan.origins is None else scan.origins.mean(axis=0)
    # A cloud in a vehicle's frame has its origin on the road, from where the points do not lie as they were seen.
    origins = [origin, np.zeros(3)] if np.linalg.norm(origin) > 1 else [origin]
    views = [_View(scan, each.astype(np.float32)) for each in origins]
    view = views[0] if len(views) == 1 else min(views, key=_View.roughness)
    along, between = view.line_axis, 1 - view.line_axis
    cues = [view.outlines(along, 1.0), view.outlines(between, 0.5)]
    if view.reflectance is not None:
        cues += [view.markings(along, 0.7), view.borders(along, 0.5)]
    return [cue for cue in cues if len(cue.weights)]


def _in_view(scan: Scan, camera: Calibration, margin: float) -> Scan:
    assert camera.size is not None
    points = scan.points
    ahead = np.flatnonzero(points[:, 2] > np.cos(_WIDEST) * np.sqrt(np.einsum("ij,ij->i", points, points)))
    if len(ahead) > _MOST_POINTS:
        ahead = np.sort(np.random.default_rng(0).choice(ahead, _MOST_POINTS, replace=False))
    columns, rows = image_coordinates(points[ahead], camera)[0].T
    (height, width), rim = camera.size, margin * camera.intrinsics[0, 0]
    return scan[ahead[(columns > -rim) & (columns < width + rim) & (rows > -rim) & (rows < height + rim)]]


class _View:
    """A scan as it is seen from `origin`."""

    def __init__(self, scan: Scan, origin: np.ndarray) -> None:
        neighbours: Neighbours = find_neighbours(scan.points - origin)
        self.beside, self.line_axis, self.origin = neighbours.beside, neighbours.line_axis, origin
        self.beams = scan.points[neighbours.kept] - origin
        self.ranges = np.sqrt(np.einsum("ij,ij->i", self.beams, self.beams)).clip(min=1e-6)
        self.log_range = np.log(self.ranges)
        self.reflectance = None if scan.intensity is None else _levelled(scan.intensity[neighbours.kept])

    def roughness(self) -> float:
        """The share of points with no neighbour on their own surface."""
        ahead = self.beside[self.line_axis, 0]
        return float(np.mean((ahead < 0) | (abs(self.log_range[ahead] - self.log_range) > _SMOOTH)))

    def outlines(self, axis: int, trust: float) -> Cue:
        """Where a surface ends, before something farther or before no return at all."""
        smooth = _SMOOTH if axis == self.line_axis else 2 * _SMOOTH
        points, weights, depth = [], [], self.log_range
        for ahead, behind in (self.beside[axis], self.beside[axis, ::-1]):
            slope = abs(depth - depth[behind])
            is_surface = (behind >= 0) & (slope < smooth)
            beyond = np.where(ahead[ahead] >= 0, depth[ahead[ahead]] - depth, np.inf)
            drops = (ahead >= 0) & (depth[ahead] - depth > _JUMP + 3 * slope) & (beyond > _JUMP)
            ends = (ahead < 0) & (np.mean(ahead < 0) < 0.15)  # where gaps are common, they are the sensor's pattern
            chosen = np.flatnonzero(is_surface & (drops | ends))
            # The outline is half a step beyond the last return.
            inner = self.beams[behind[chosen]] * (self.ranges[chosen] / self.ranges[behind[chosen]])[:, None]
            points.append(1.5 * self.beams[chosen] - 0.5 * inner + self.origin)
            weights.append(np.where(drops[chosen], 1, 0.5))
        return Cue(np.concatenate(points), np.concatenate(weights), (EDGES_ACROSS, EDGES_DOWN)[axis], trust)

    def markings(self, axis: int, trust: float) -> Cue:
        """Returns that are brighter or darker than their neighbours on the same surface."""
        assert self.reflectance is not None
        excess = np.zeros_like(self.reflectance)
        for beside in self.beside[axis]:
            other = beside
            for _ in range(3):
                is_fellow = (other >= 0) & (abs(self.log_range[other] - self.log_range) < 0.1)
                excess += (self.reflectance - self.reflectance[other]) * is_fellow / 3
                other = np.where(other >= 0, beside[other], -1)
        excess /= np.sqrt(self._local_mean(excess**2) + 0.25**2)
        chosen = np.argsort(-abs(excess))[: min(_MOST_MARKINGS, np.count_nonzero(excess))]
        return Cue(self.beams[chosen] + self.origin, excess[chosen], MARKINGS, trust)

    def borders(self, axis: int, trust: float) -> Cue:
        """Steps of reflectance. What is bright to a laser may be dark to a camera, and the border still shows."""
        assert self.reflectance is not None
        ahead, behind = self.beside[axis]
        first, second, third, fourth = (self.reflectance[each] for each in (behind, ..., ahead, ahead[ahead]))
        step = (abs(first + second - third - fourth) - abs(first - second) - abs(third - fourth)) / 2
        is_whole = (ahead >= 0) & (behind >= 0) & (ahead[ahead] >= 0)
        chosen = np.flatnonzero(is_whole & (step > 0.1) & (abs(self.log_range[ahead] - self.log_range) < 0.1))
        points = (self.beams[chosen] + self.beams[ahead[chosen]]) / 2 + self.origin
        return Cue(points, np.minimum(step[chosen] / 0.1 - 1, 3), (EDGES_ACROSS, EDGES_DOWN)[axis], trust)

    def _local_mean(self, values: np.ndarray) -> np.ndarray:
        """Over about three degrees."""
        cells = np.degrees(angles_of(self.beams))
        columns, rows = (cells - cells.min(axis=0)).astype(np.intp).T
        shape = rows.max() + 1, columns.max() + 1
        places = rows * shape[1] + columns
        total, count = (
            cv2.blur(np.bincount(places, each, shape[0] * shape[1]).reshape(shape), (3, 3)).ravel()[places]
            for each in (values, np.ones_like(values))
        )
        return total / count


def _levelled(intensity: np.ndarray) -> np.ndarray | None:
    """On one scale for every sensor, with the glare of retroreflectors cut off; None if it says nothing."""
    is_known = np.isfinite(intensity)
    if not is_known.any():
        return None
    low, middle, high = np.percentile(intensity[is_known][::4], (10, 50, 90))
    if high <= low:
        return None
    return ((np.where(is_known, intensity, middle) - middle) / (high - low)).clip(-2, 2).astype(np.float32)
