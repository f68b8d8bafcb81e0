"""Extract features that a LiDAR scan and an image share: object outlines, and surface markings such as paint."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_image, scaled, size_of
from depthloom.geometry.projection import image_coordinates
from depthloom.geometry.scan import Scan

MARKINGS = 2  # the markings' index in `Panorama.layers`; layer 0 holds vertical edges, and layer 1 horizontal ones
_MESH = 8  # `panorama` projects every 8th pixel exactly, and interpolates between them
_MIN_POINTS, _MAX_POINTS, _MAX_MARKINGS = 200, 400_000, 4000
_MAX_ANGLE = np.radians(75)  # points further than this from the optical axis are ignored
_JUMP, _SMOOTH = 0.06, 0.03  # relative range change between neighbours: least at an outline, most on a surface
# Neighbours are sought up to _REACH cells away, on an angular grid with one point per cell of at least _CELL.
_CELL, _MAX_CELLS, _REACH = np.radians(0.1), 40_000, 9
# Cell offsets (ahead, aside) to search. _BETWEEN starts at 2, since the adjacent cell may hold the same scan line.
_ALONG = [(ahead, aside) for ahead in range(1, _REACH + 1) for aside in range(-2, 3) if abs(aside) <= ahead]
_BETWEEN = [(ahead, aside) for ahead in range(2, _REACH + 1) for aside in (-1, 0, 1)]


class ScanFeatures(NamedTuple):
    """Scan points that should project onto high values of a `Panorama` layer, or low ones if their weight is < 0."""

    points: np.ndarray  # N×3, in the camera's frame
    weights: np.ndarray
    layer: int
    importance: float  # the weight of this kind of feature relative to the other kinds


def angles_of(points: np.ndarray) -> np.ndarray:
    """N×2 azimuth (to the right) and elevation (downwards) of points in the camera's axes."""
    x, y, z = points.T
    return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.sqrt(x * x + z * z))])


def find_features(scan: Scan, camera: Calibration, margin: float) -> list[ScanFeatures]:
    """The features of the points within about `margin` radians of the view of `camera`, which states its size."""
    scan = _in_view(scan.moved(camera.camera_from_points), replace(camera, camera_from_lidar=None), margin)
    if len(scan) < _MIN_POINTS:
        return []
    assert scan.origins is not None
    origin = scan.origins.mean(axis=0).astype(np.float32)
    view = _RangeImage(scan, origin)
    # A cloud in a vehicle's frame has its origin on the road, not at the LiDAR. View it from the camera if smoother.
    if np.linalg.norm(origin) > 1:
        view = min(view, _RangeImage(scan, 0 * origin), key=_RangeImage.roughness)
    found = [view.outlines(view.line_axis, 1.0), view.outlines(1 - view.line_axis, 0.5)]
    if view.reflectance is not None:
        found += [view.markings(view.reflectance), view.borders(view.reflectance)]
    return [each for each in found if len(each.weights)]


def _in_view(scan: Scan, camera: Calibration, margin: float) -> Scan:
    assert camera.size is not None
    points = scan.points
    ahead = np.flatnonzero(points[:, 2] > np.cos(_MAX_ANGLE) * np.sqrt(np.einsum("ij,ij->i", points, points)))
    if len(ahead) > _MAX_POINTS:
        ahead = np.sort(np.random.default_rng(0).choice(ahead, _MAX_POINTS, replace=False))
    columns, rows = image_coordinates(points[ahead], camera)[0].T
    (height, width), rim = camera.size, margin * camera.intrinsics[0, 0]
    return scan[ahead[(columns > -rim) & (columns < width + rim) & (rows > -rim) & (rows < height + rim)]]


class _RangeImage:
    """A scan viewed from `origin`. `beside[axis, side]` holds each point's neighbour's index, or -1 if it has none."""

    def __init__(self, scan: Scan, origin: np.ndarray) -> None:
        kept, self.beside, self.line_axis = _neighbours(scan.points - origin)
        self.origin, self.beams = origin, scan.points[kept] - origin
        self.ranges = np.sqrt(np.einsum("ij,ij->i", self.beams, self.beams)).clip(min=1e-6)
        self.log_range = np.log(self.ranges)
        self.reflectance = None if scan.intensity is None else _normalised(scan.intensity[kept])

    def roughness(self) -> float:
        """The fraction of points whose next neighbour along the scan line is missing or on another surface."""
        ahead = self.beside[self.line_axis, 0]
        return float(np.mean((ahead < 0) | (abs(self.log_range[ahead] - self.log_range) > _SMOOTH)))

    def outlines(self, axis: int, importance: float) -> ScanFeatures:
        """Find silhouette points: where the next point along `axis` is much farther away, or is missing."""
        smooth = _SMOOTH if axis == self.line_axis else 2 * _SMOOTH
        points, weights, depth = [], [], self.log_range
        for ahead, behind in (self.beside[axis], self.beside[axis, ::-1]):
            slope = abs(depth - depth[behind])
            is_surface = (behind >= 0) & (slope < smooth)
            beyond = np.where(ahead[ahead] >= 0, depth[ahead[ahead]] - depth, np.inf)
            drops = (ahead >= 0) & (depth[ahead] - depth > _JUMP + 3 * slope) & (beyond > _JUMP)
            ends = (ahead < 0) & (np.mean(ahead < 0) < 0.15)  # frequent gaps are the scan pattern, not outlines
            chosen = np.flatnonzero(is_surface & (drops | ends))
            # Place the outline half an angular step beyond the surface's last point.
            inner = self.beams[behind[chosen]] * (self.ranges[chosen] / self.ranges[behind[chosen]])[:, None]
            points.append(1.5 * self.beams[chosen] - 0.5 * inner + self.origin)
            weights.append(np.where(drops[chosen], 1, 0.5))
        return ScanFeatures(np.concatenate(points), np.concatenate(weights), axis, importance)

    def markings(self, reflectance: np.ndarray) -> ScanFeatures:
        """Find points whose reflectance is higher or lower than that of their neighbours on the same surface."""
        excess = np.zeros_like(reflectance)
        for beside in self.beside[self.line_axis]:
            other = beside
            for _ in range(3):
                is_same_surface = (other >= 0) & (abs(self.log_range[other] - self.log_range) < 0.1)
                excess += (reflectance - reflectance[other]) * is_same_surface / 3
                other = np.where(other >= 0, beside[other], -1)
        excess /= np.sqrt(self._local_mean(excess**2) + 0.25**2)
        chosen = np.argsort(-abs(excess))[: min(_MAX_MARKINGS, np.count_nonzero(excess))]
        return ScanFeatures(self.beams[chosen] + self.origin, excess[chosen], MARKINGS, 0.7)

    def borders(self, reflectance: np.ndarray) -> ScanFeatures:
        """Find steps in reflectance. They are image edges even if the side that is bright to the laser looks dark."""
        ahead, behind = self.beside[self.line_axis]
        first, second, third, fourth = (reflectance[each] for each in (behind, ..., ahead, ahead[ahead]))
        step = (abs(first + second - third - fourth) - abs(first - second) - abs(third - fourth)) / 2
        is_whole = (ahead >= 0) & (behind >= 0) & (ahead[ahead] >= 0)
        chosen = np.flatnonzero(is_whole & (step > 0.1) & (abs(self.log_range[ahead] - self.log_range) < 0.1))
        points = (self.beams[chosen] + self.beams[ahead[chosen]]) / 2 + self.origin
        return ScanFeatures(points, np.minimum(step[chosen] / 0.1 - 1, 3), self.line_axis, 0.5)

    def _local_mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of the points' values in a window of 3° around each."""
        cells = np.degrees(angles_of(self.beams))
        columns, rows = (cells - cells.min(axis=0)).astype(np.intp).T
        shape = rows.max() + 1, columns.max() + 1
        places = rows * shape[1] + columns
        total, count = (
            cv2.blur(np.bincount(places, each, shape[0] * shape[1]).reshape(shape), (3, 3)).ravel()[places]
            for each in (values, np.ones_like(values))
        )
        return total / count


def _normalised(intensity: np.ndarray) -> np.ndarray | None:
    """Scale intensity by its percentiles, so sensors compare, and clip retroreflectors. None if it is constant."""
    is_known = np.isfinite(intensity)
    if not is_known.any():
        return None
    low, middle, high = np.percentile(intensity[is_known][::4], (10, 50, 90))
    if high <= low:
        return None
    return ((np.where(is_known, intensity, middle) - middle) / (high - low)).clip(-2, 2).astype(np.float32)


def _neighbours(beams: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the kept beams' indices (one per grid cell), their 2×2×N neighbours, and the scan lines' axis."""
    angles = angles_of(beams)
    angles -= angles.min(axis=0)
    cell = _CELL
    if len(beams) > 2 * _MAX_CELLS:
        cell = max(cell, np.sqrt(np.prod(angles.max(axis=0)) / _MAX_CELLS))
    columns, rows = (angles / cell).astype(np.intp).T + _REACH
    width = columns.max() + _REACH + 1
    grid, places = np.full((rows.max() + _REACH + 1) * width, -1, np.int32), rows * width + columns
    grid[places] = np.arange(len(places))
    kept = np.flatnonzero(grid[places] == np.arange(len(places)))
    places = places[kept]
    grid[places] = np.arange(len(places))

    strides = 1, width
    crowding = [np.count_nonzero(grid[places[::8, None] + stride * np.arange(1, 8)] >= 0) for stride in strides]
    line_axis = int(crowding[1] > 1.2 * crowding[0])
    beside = np.empty((2, 2, len(places)), np.intp)  # [axis, side, point]: an index among the kept beams, or -1
    for axis in (0, 1):
        nearest_first = sorted(_ALONG if axis == line_axis else _BETWEEN, key=lambda to: to[0] ** 2 + 4 * to[1] ** 2)
        steps = np.array(nearest_first) @ (strides[axis], strides[1 - axis])
        beside[axis] = [_first_filled(grid, places, sign * steps) for sign in (1, -1)]
    return kept, beside, line_axis


def _first_filled(grid: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each flat index in `places`, try the offsets `steps` in order. Return the first point found, or -1."""
    found, waiting = np.empty(len(places), np.intp), np.arange(len(places))
    for step in steps:
        found[waiting] = there = grid[places + step]
        is_empty = np.flatnonzero(there < 0)
        waiting, places = waiting[is_empty], places[is_empty]
    return found


class Panorama(NamedTuple):
    """An image's edges and markings, resampled by azimuth and elevation to remove distortion and focal length."""

    layers: np.ndarray  # 3×H×W: vertical edges, horizontal edges, markings; local mean 0, and 0 outside the image
    contrast: np.ndarray  # H×W: the local mean slope of brightness, in grey levels a pixel
    corner: np.ndarray  # the azimuth and elevation of the first pixel
    step: float


def rays_of(angles: np.ndarray) -> np.ndarray:
    """Unit vectors at N×2 azimuths and elevations."""
    azimuth, elevation = angles.T
    horizontal = np.cos(elevation)
    return np.column_stack([np.sin(azimuth) * horizontal, np.sin(elevation), np.cos(azimuth) * horizontal])


def small_grey(image: np.ndarray, camera: Calibration, step: float) -> np.ndarray:
    """Convert to grey and shrink to about two pixels per `step` radians, which is all that `panorama` needs."""
    grey = image if image.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY)
    zoom = 2 / (step * camera.resized(size_of(grey)).intrinsics[0, 0])
    return resize_image(grey, scaled(size_of(grey), zoom)) if zoom < 0.75 else grey


def panorama(image: np.ndarray, camera: Calibration, low: np.ndarray, high: np.ndarray, step: float) -> Panorama:
    """Build the `Panorama` from (azimuth, elevation) `low` to `high`, at `step` radians per pixel."""
    small = small_grey(image, camera, step)
    camera = replace(camera, camera_from_lidar=None).resized(size_of(small))
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), max(0.37 * step * camera.intrinsics[0, 0], 0.3))
    # Add one mesh node on each side, since cv2.resize does not extrapolate beyond the outer nodes.
    counts = np.ceil((high - low) / (step * _MESH)).astype(int) + 3
    nodes = np.meshgrid(*(low[axis] + step * (_MESH * (np.arange(counts[axis]) - 0.5) - 0.5) for axis in (0, 1)))
    places = image_coordinates(rays_of(np.stack(nodes, -1).reshape(-1, 2)), camera)[0]
    coarse = places.clip(-1e4, 1e5).astype(np.float32).reshape(counts[1], counts[0], 2)
    fine = np.nan_to_num(cv2.resize(coarse, None, fx=_MESH, fy=_MESH)[_MESH:-_MESH, _MESH:-_MESH], nan=-1)
    is_seen = cv2.erode(cv2.inRange(fine, (0, 0), (small.shape[1] - 1, small.shape[0] - 1)), np.ones((3, 3))) > 0
    grey: np.ndarray = cv2.remap(smooth, fine, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    marks = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    marks /= np.sqrt(cv2.blur(marks * marks, (15, 15)) + 9)
    # Take gradients of log brightness, so that an edge in shade is as strong as one in sunlight.
    ratio = 60 * cv2.log(grey + 20)
    layers, contrast = [], np.zeros_like(grey)
    for across, window in ((1, (17, 1)), (0, (1, 17))):
        slope = abs(cv2.Sobel(ratio, -1, across, 1 - across, scale=1 / 8))
        usual = cv2.blur(slope, (15, 15))
        edges = cv2.pow(slope / (usual + 2), 0.7)
        layers.append(edges - cv2.blur(edges, window))
        contrast += usual
    return Panorama(np.stack([*layers, marks]) * is_seen, contrast * is_seen, low, step)
