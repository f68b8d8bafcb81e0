"""Returns that a LiDAR sees from its own place, and that are hidden from the camera beside it."""

import math
from functools import reduce

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import on_grid
from depthloom.geometry.projection import land
from depthloom.geometry.scan import Scan

NEARER = 1.15  # a point this many times nearer belongs to another surface
_SAME_SURFACE = 1.1  # the greatest ratio of ranges between neighbouring beams on one surface
_ORIGIN_WEIGHT = 0.2  # radians per metre between beams' origins: parts two LiDARs, but not one LiDAR in motion
_MIN_POINTS, _SAMPLES = 16, 2048
_MAX_BASELINE = 20  # metres from the camera to a LiDAR on its rig


def hidden_pixels(depth: np.ndarray, scan: Scan, camera: Calibration) -> np.ndarray:
    """Which pixels of a projected scan are hidden: by the LiDAR's place if that is known, or else by `depth` alone."""
    occluded = _occluded_pixels(scan, camera)
    return hidden_points(depth) if occluded is None else occluded


def hidden_points(sparse: np.ndarray) -> np.ndarray:
    """The points of a map that have a much nearer neighbour in each of the four quadrants around them.

    A slanted plane always recedes in one quadrant, so it keeps its points; so does the background beside an edge.
    """
    nearness = np.divide(1, sparse, out=np.zeros_like(sparse), where=sparse > 0)
    return np.asarray((sparse > 0) & (reduce(np.minimum, _quadrant_maxima(nearness)) > NEARER * nearness))


def nearest_nearby(sparse: np.ndarray, side: int = 7) -> np.ndarray:
    """The least measured depth in the square around each pixel, or a huge number where it holds none."""
    return cv2.erode(np.where(sparse > 0, sparse, np.finfo(np.float32).max / 2), np.ones((side, side), np.uint8))


def unoccluded(sparse: np.ndarray) -> np.ndarray:
    """Without every point that lies well behind one nearby. It drops some visible ones, which suits ground truth."""
    return sparse * (sparse < NEARER * nearest_nearby(sparse))


def visible_returns(measured: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """A projected scan without the points that surely show through something nearer.

    Such a point has much nearer returns all round it, one of them close by, and the `dense` result puts that surface
    in front of it. No sign alone is enough: a fence surrounds what is seen through it, and a model may widen a post.
    """
    places = np.flatnonzero(hidden_points(measured) & (nearest_nearby(measured) <= measured / NEARER))
    # The result's own pixel may be the measurement, put back untouched, so its neighbours vote.
    estimates = neighbours(dense, on_grid(places, measured.shape, dense.shape), np.inf)
    is_covered = (estimates <= measured.take(places) / NEARER).sum(axis=0) > 4
    visible = measured.copy()
    visible.put(places[is_covered], 0)
    return visible


def neighbours(values: np.ndarray, places: np.ndarray, outside: float = 0) -> np.ndarray:
    """8×N: a map's values around N flat indices. Read backwards, the rows are the opposite neighbours."""
    padded, width = np.pad(values, 1, constant_values=outside), values.shape[1] + 2
    centres = places + places // values.shape[1] * 2 + width + 1
    steps = [down * width + across for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    return np.array([padded.take(centres + step) for step in steps])


def _quadrant_maxima(sparse: np.ndarray) -> list[np.ndarray]:
    """For each pixel, the greatest value in four windows that lie around it as a pinwheel and reach the next points."""
    down, across = _neighbour_reach(sparse > 0)
    padded = np.pad(sparse, ((down, down), (across, across)))
    greatest = cv2.dilate(padded, np.ones((down, across), np.uint8), anchor=(0, 0))  # of the window that starts there
    height, width = sparse.shape
    corners = (0, 1), (down, 0), (down + 1, across), (1, across + 1)
    return [greatest[top : top + height, left : left + width] for top, left in corners]


def _neighbour_reach(measured: np.ndarray) -> tuple[int, int]:
    """How far to look, in rows and columns, to find a neighbour: scan lines lie further apart than their points."""
    rows, columns = np.nonzero(measured)
    if not len(rows):
        return 1, 1
    spacing = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / len(rows)))
    strips = columns // spacing
    order = np.lexsort((rows, strips))
    gaps = np.diff(rows[order])[np.diff(strips[order]) == 0]
    gaps = gaps[gaps > 1] if spacing > 2 else gaps
    line_gap = math.ceil(np.percentile(gaps, 75)) if gaps.size else 0
    return max(line_gap, spacing) + 1, spacing + 1


def _occluded_pixels(scan: Scan, camera: Calibration) -> np.ndarray | None:
    """None unless a LiDAR took the scan from its frame's origin, which is not so in a vehicle's frame or a map's.

    The camera's ray to a return passes the depth of each nearer return beside it. It is blocked there if the LiDAR,
    looking at that spot, met a surface, and if the parallax has carried the far return past the near one. No plane
    that both see does that to its own points.
    """
    from scipy.spatial import KDTree

    if camera.size is None or camera.camera_from_lidar is None or camera.depth_camera is not None:
        return None
    index, pixels, z = land(scan.points, camera)
    if len(index) < _MIN_POINTS:
        return None
    order = np.argsort(-z)
    seen, (columns, rows), z = scan[index[order]].moved(camera.camera_from_lidar), pixels[order].T, z[order]
    assert seen.origins is not None
    points, origins = seen.points, seen.origins
    beams, ranges = _beams(points, origins)
    view = KDTree(beams, balanced_tree=False)
    cameras_view = KDTree(_beams(points, 0 * origins)[0], balanced_tree=False)
    # For a sample of the points, count the neighbours in each view that lie on another surface.
    some = slice(None, None, len(points) // _SAMPLES + 1)
    beside = points[np.array([each.query(each.data[some], [2, 3])[1] for each in (view, cameras_view)])]
    gaps = np.linalg.norm(beside - points[some, None], axis=-1)
    jumps, cameras_jumps = (gaps > (_SAME_SURFACE - 1) * points[some, 2:]).sum(axis=(1, 2))
    # If the points lie in better order from the camera than from their origins, those are not the LiDAR's.
    if abs(origins).max() > _MAX_BASELINE or jumps > 2 * cameras_jumps + _MIN_POINTS:
        return None

    # A map of each pixel's nearest return, numbered from far to near, so that a window's maximum is its nearest.
    ranks = np.zeros(camera.size, np.float32)
    np.maximum.at(ranks, (rows, columns), np.arange(1, len(z) + 1, dtype=np.float32))
    is_hidden = np.zeros(len(z), bool)
    for nearest in _quadrant_maxima(ranks):
        near = nearest[rows, columns].astype(np.intp).clip(1, len(z)) - 1
        far = np.flatnonzero((_SAME_SURFACE * z[near] < z) & ~is_hidden)
        near = near[far]
        looks, distances = _beams(points[far] * (z[near] / z[far])[:, None], origins[far])
        met = ranges[view.query(looks, 2)[1]]
        is_solid = (abs(np.log(met / distances[:, None])) < np.log(_SAME_SURFACE)).all(axis=1)
        has_passed = np.einsum("ij,ij->i", looks - _beams(points[near], origins[far])[0], looks - beams[far]) > 0
        is_hidden[far] = is_solid & has_passed
    occluded = np.zeros(camera.size, bool)
    occluded[rows, columns] = is_hidden  # a pixel's nearest return is written last
    return occluded


def _beams(points: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The beams from origins to points: N×6 directions and weighted origins, to search among, and N lengths."""
    ranges = np.linalg.norm(points - origins, axis=1).clip(min=1e-9)
    return np.hstack([(points - origins) / ranges[:, None], _ORIGIN_WEIGHT * origins]), ranges
