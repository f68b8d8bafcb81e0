"""What a scan and an image should both show: the outlines of things, and markings on them."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_image, scaled, size_of
from depthloom.geometry.projection import image_coordinates
from depthloom.geometry.scan import Scan

MARKINGS = 2  # the index of that layer in a `Panorama`. Layer 0 has the edges met going across, and 1 going down
_KNOTS = 8  # pixels between the rays that are projected exactly; those between are interpolated
_MIN_POINTS, _MAX_POINTS, _MAX_MARKINGS = 200, 400_000, 4000
_MAX_ANGLE = np.radians(75)  # from the camera's axis
_JUMP, _SMOOTH = 0.06, 0.03  # the relative change of range at an outline, and on one surface
# Neighbours are found on a grid of directions, which keeps one point a cell. A dense scan gets larger cells.
_CELL, _MAX_CELLS, _REACH = np.radians(0.1), 40_000, 9
# The cells to search, as (ahead, aside): along a scan line, and between lines, where the next cell may be the same line
_ALONG = [(ahead, aside) for ahead in range(1, _REACH + 1) for aside in range(-2, 3) if abs(aside) <= ahead]
_BETWEEN = [(ahead, aside) for ahead in range(2, _REACH + 1) for aside in (-1, 0, 1)]


class ScanFeatures(NamedTuple):
    """Points that should fall where one layer of the panorama is high, or low if their weight is negative."""

    points: np.ndarray  # N×3, in the camera's frame
    weights: np.ndarray
    layer: int
    importance: float  # of this kind of feature, against the others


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
    # A cloud in a vehicle's frame has its origin on the road, and not at the LiDAR. The camera may be a better view.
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
    """A scan as it is seen from `origin`, with each point's neighbours, whatever the sensor's pattern."""

    def __init__(self, scan: Scan, origin: np.ndarray) -> None:
        kept, self.beside, self.line_axis = _neighbours(scan.points - origin)
        self.origin, self.beams = origin, scan.points[kept] - origin
        self.ranges = np.sqrt(np.einsum("ij,ij->i", self.beams, self.beams)).clip(min=1e-6)
        self.log_range = np.log(self.ranges)
        self.reflectance = None if scan.intensity is None else _normalised(scan.intensity[kept])

    def roughness(self) -> float:
        """The share of points with no neighbour on their own surface."""
        ahead = self.beside[self.line_axis, 0]
        return float(np.mean((ahead < 0) | (abs(self.log_range[ahead] - self.log_range) > _SMOOTH)))

    def outlines(self, axis: int, importance: float) -> ScanFeatures:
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
        return ScanFeatures(np.concatenate(points), np.concatenate(weights), axis, importance)

    def markings(self, reflectance: np.ndarray) -> ScanFeatures:
        """Returns that are brighter or darker than their neighbours on the same surface."""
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
        """Steps of reflectance. What is bright to a laser may be dark to a camera, and the border still shows."""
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
    """Intensity on one scale for every sensor, with retroreflectors clipped; None if it does not vary."""
    is_known = np.isfinite(intensity)
    if not is_known.any():
        return None
    low, middle, high = np.percentile(intensity[is_known][::4], (10, 50, 90))
    if high <= low:
        return None
    return ((np.where(is_known, intensity, middle) - middle) / (high - low)).clip(-2, 2).astype(np.float32)


def _neighbours(beams: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The indices of the beams that are kept, their nearest neighbours, and the axis along which scan lines run.

    The neighbours are 2×2×N, by axis and by side: each an index among the kept, or −1.
    """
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
    beside = np.empty((2, 2, len(places)), np.intp)
    for axis in (0, 1):
        nearest_first = sorted(_ALONG if axis == line_axis else _BETWEEN, key=lambda to: to[0] ** 2 + 4 * to[1] ** 2)
        steps = np.array(nearest_first) @ (strides[axis], strides[1 - axis])
        beside[axis] = [_first_filled(grid, places, sign * steps) for sign in (1, -1)]
    return kept, beside, line_axis


def _first_filled(grid: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each place, the point in the first filled cell among those `steps` away, or −1."""
    found, waiting = np.empty(len(places), np.intp), np.arange(len(places))
    for step in steps:
        found[waiting] = there = grid[places + step]
        is_empty = np.flatnonzero(there < 0)
        waiting, places = waiting[is_empty], places[is_empty]
    return found


class Panorama(NamedTuple):
    """An image's edges and markings on a grid of azimuth and elevation, where no lens or focal length is left."""

    layers: np.ndarray  # edges across, edges down and markings: 3×H×W, with a local mean of 0, and 0 outside the image
    contrast: np.ndarray  # H×W: the local mean slope of brightness, in grey levels a pixel
    corner: np.ndarray  # the azimuth and elevation of the first pixel
    step: float


def rays_of(angles: np.ndarray) -> np.ndarray:
    """Unit vectors at N×2 azimuths and elevations."""
    azimuth, elevation = angles.T
    horizontal = np.cos(elevation)
    return np.column_stack([np.sin(azimuth) * horizontal, np.sin(elevation), np.cos(azimuth) * horizontal])


def small_grey(image: np.ndarray, camera: Calibration, step: float) -> np.ndarray:
    """All that a panorama of `step` radians a pixel needs of an RGB or grey image: about two pixels a step."""
    grey = image if image.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY)
    zoom = 2 / (step * camera.resized(size_of(grey)).intrinsics[0, 0])
    return resize_image(grey, scaled(size_of(grey), zoom)) if zoom < 0.75 else grey


def panorama(image: np.ndarray, camera: Calibration, low: np.ndarray, high: np.ndarray, step: float) -> Panorama:
    """From the angles `low` to `high`, at `step` radians a pixel."""
    small = small_grey(image, camera, step)
    camera = replace(camera, camera_from_lidar=None).resized(size_of(small))
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), max(0.37 * step * camera.intrinsics[0, 0], 0.3))
    # One knot more on each side, since enlarging does not extrapolate.
    counts = np.ceil((high - low) / (step * _KNOTS)).astype(int) + 3
    knots = np.meshgrid(*(low[axis] + step * (_KNOTS * (np.arange(counts[axis]) - 0.5) - 0.5) for axis in (0, 1)))
    places = image_coordinates(rays_of(np.stack(knots, -1).reshape(-1, 2)), camera)[0]
    coarse = places.clip(-1e4, 1e5).astype(np.float32).reshape(counts[1], counts[0], 2)
    fine = np.nan_to_num(cv2.resize(coarse, None, fx=_KNOTS, fy=_KNOTS)[_KNOTS:-_KNOTS, _KNOTS:-_KNOTS], nan=-1)
    is_seen = cv2.erode(cv2.inRange(fine, (0, 0), (small.shape[1] - 1, small.shape[0] - 1)), np.ones((3, 3))) > 0
    grey: np.ndarray = cv2.remap(smooth, fine, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    marks = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    marks /= np.sqrt(cv2.blur(marks * marks, (15, 15)) + 9)
    # Slopes of log brightness, so that an edge in the shade counts as one in the sun does.
    ratio = 60 * cv2.log(grey + 20)
    layers, contrast = [], np.zeros_like(grey)
    for across, window in ((1, (17, 1)), (0, (1, 17))):
        slope = abs(cv2.Sobel(ratio, -1, across, 1 - across, scale=1 / 8))
        usual = cv2.blur(slope, (15, 15))
        edges = cv2.pow(slope / (usual + 2), 0.7)
        layers.append(edges - cv2.blur(edges, window))
        contrast += usual
    return Panorama(np.stack([*layers, marks]) * is_seen, contrast * is_seen, low, step)
