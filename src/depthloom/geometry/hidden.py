"""Find LiDAR points that are occluded for the camera, because the two sensors see from different positions."""

import math

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import on_grid
from depthloom.geometry.projection import land_far_to_near
from depthloom.geometry.scan import Scan

NEARER = 1.15  # a point whose depth is smaller by this factor belongs to another surface
_SAME_SURFACE = 1.1  # the greatest ratio of ranges between neighbouring beams on one surface
_ORIGIN_WEIGHT = 0.2  # radians per metre of origin offset: separates two LiDARs' beams, but not one moving LiDAR's
_MIN_POINTS, _SAMPLES = 16, 2048
_MAX_BASELINE = 20  # the greatest plausible distance in metres from the camera to a LiDAR on the same rig


def hidden_pixels(depth: np.ndarray, scan: Scan, camera: Calibration) -> np.ndarray:
    """Mask the occluded pixels of `depth`, the projected `scan`. Use the LiDAR's position if it is known."""
    occluded = _occluded_pixels(scan, camera)
    return hidden_points(depth) if occluded is None else occluded


def hidden_points(sparse: np.ndarray) -> np.ndarray:
    """Mask the points of a sparse depth map that have a much nearer neighbour in all four quadrants around them."""
    places, hidden = np.flatnonzero(sparse > 0), np.zeros(sparse.shape, bool)
    hidden.put(places, _are_surrounded(sparse, places, places))
    return hidden


def _are_surrounded(sparse: np.ndarray, places: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """`hidden_points` at the flat indices `tested`. `places` are those of all the points."""
    nearness, at = np.zeros_like(sparse), np.divmod(tested, sparse.shape[1])
    nearness.put(places, 1 / sparse.take(places))
    # Requiring all four spares slanted planes and the background beside an edge, which recede in some quadrant.
    return np.asarray(np.min([each[at] for each in _quadrant_maxima(nearness, places)], 0) > NEARER * nearness[at])


def nearest_nearby(sparse: np.ndarray, side: int = 7) -> np.ndarray:
    """The least measured depth in the `side`×`side` window around each pixel, or a huge number if there is none."""
    return cv2.erode(np.where(sparse > 0, sparse, np.finfo(np.float32).max / 2), np.ones((side, side), np.uint8))


def unoccluded(sparse: np.ndarray) -> np.ndarray:
    """Zero every point that lies well behind a nearby one. Some visible points go too, which suits ground truth."""
    return sparse * (sparse < NEARER * nearest_nearby(sparse))


def shows_through(measured: np.ndarray, places: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Whether each point of a projected scan, at the flat indices `places`, clearly lies behind a nearer surface.

    Such a point has much nearer points in all four quadrants, one of them close by, and the `dense` prediction around
    it is nearer too. All are required, since a fence surrounds what is seen through it, and a model may widen a post.
    """
    front = measured.take(places) / NEARER
    # Test the 8 neighbours in `dense`, since the centre pixel may be just a copy of the measurement.
    estimates = neighbours(dense, on_grid(places, measured.shape, dense.shape), np.inf)
    is_behind = (estimates <= front).sum(axis=0) > 4
    if is_behind.any():
        is_behind[is_behind] = _are_surrounded(measured, places, places[is_behind])
    steps = np.arange(-3, 4)  # `nearest_nearby`'s window, read only at the few points that are left
    rows, columns = np.divmod(places[is_behind, None, None], measured.shape[1])
    around = measured[
        (rows + steps[:, None]).clip(0, len(measured) - 1), (columns + steps).clip(0, measured.shape[1] - 1)
    ]
    is_behind[is_behind] = ((around > 0) & (around <= front[is_behind, None, None])).any((1, 2))
    return np.asarray(is_behind)


def neighbours(values: np.ndarray, places: np.ndarray, outside: float = 0) -> np.ndarray:
    """The 8×N values around N flat indices (`places`) of a map. Rows i and 7 - i are opposite neighbours."""
    (height, width), (rows, columns) = values.shape, np.divmod(places, values.shape[1])
    has_row, has_column = (rows > 0, True, rows < height - 1), (columns > 0, True, columns < width - 1)
    steps = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    found = (values.take(places + (down * width + across), mode="clip") for down, across in steps)
    inside = (has_row[down + 1] & has_column[across + 1] for down, across in steps)
    return np.array([np.where(*each, outside) for each in zip(inside, found, strict=True)])


def _quadrant_maxima(sparse: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
    """Four maps of the maximum in each quadrant around a pixel. A quadrant is sized to reach the next of `places`."""
    down, across = _neighbour_reach(*np.divmod(places, sparse.shape[1]))
    padded = np.pad(sparse, ((down, down), (across, across)))
    greatest = cv2.dilate(padded, np.ones((down, across), np.uint8), anchor=(0, 0))  # anchored at the top left
    height, width = sparse.shape
    corners = (0, 1), (down, 0), (down + 1, across), (1, across + 1)
    return [greatest[top : top + height, left : left + width] for top, left in corners]


def _neighbour_reach(rows: np.ndarray, columns: np.ndarray) -> tuple[int, int]:
    """The (rows, columns) to search to find a neighbouring point. Gaps between scan lines make `rows` larger."""
    if not len(rows):
        return 1, 1
    spacing = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / len(rows)))
    # Sort by strip of columns, then by row, as one key: `lexsort` is several times slower.
    strips, rows = np.divmod(np.sort((columns // spacing << 32) + rows), 1 << 32)
    gaps = np.diff(rows)[np.diff(strips) == 0]
    gaps = gaps[gaps > 1] if spacing > 2 else gaps
    line_gap = math.ceil(np.percentile(gaps, 75)) if gaps.size else 0
    return max(line_gap, spacing) + 1, spacing + 1


def _occluded_pixels(scan: Scan, camera: Calibration) -> np.ndarray | None:
    """Mask occluded pixels by parallax. Return None if the scan's origin is not the LiDAR, as in a vehicle's frame.

    Take the spot where the camera's ray to a far point reaches the depth of a nearer neighbour. The far point is hidden
    if the LiDAR measured a surface at that spot (`is_solid`), and if parallax has moved the far point past the
    neighbour (`has_passed`). Two points of one plane that both sensors see never swap order in that way.
    """
    from scipy.spatial import KDTree

    if camera.size is None or camera.camera_from_lidar is None or camera.depth_camera is not None:
        return None
    index, pixels, z = land_far_to_near(scan.points, camera)
    if len(index) < _MIN_POINTS:
        return None
    seen, (columns, rows) = scan[index].moved(camera.camera_from_lidar), pixels.T
    assert seen.origins is not None
    points, origins = seen.points, seen.origins
    beams, ranges = _beams(points, origins)
    lidar_tree = KDTree(beams, balanced_tree=False)
    camera_tree = KDTree(_beams(points, 0 * origins)[0], balanced_tree=False)
    # For sampled points, count the angular neighbours that lie on another surface, as seen from each sensor.
    some = slice(None, None, len(points) // _SAMPLES + 1)
    beside = points[np.array([each.query(each.data[some], [2, 3])[1] for each in (lidar_tree, camera_tree)])]
    gaps = np.linalg.norm(beside - points[some, None], axis=-1)
    jumps, camera_jumps = (gaps > (_SAME_SURFACE - 1) * points[some, 2:]).sum(axis=(1, 2))
    # A scan looks smoothest from where it was taken. If it is far smoother from the camera, `origins` are wrong.
    if abs(origins).max() > _MAX_BASELINE or jumps > 2 * camera_jumps + _MIN_POINTS:
        return None

    # The points are sorted far to near, so the greatest 1-based index in a window of `ranks` is its nearest point.
    ranks = np.zeros(camera.size, np.float32)
    np.maximum.at(ranks, (rows, columns), np.arange(1, len(z) + 1, dtype=np.float32))
    is_hidden = np.zeros(len(z), bool)
    for nearest in _quadrant_maxima(ranks, np.flatnonzero(ranks)):
        near = nearest[rows, columns].astype(np.intp).clip(1, len(z)) - 1
        far = np.flatnonzero((_SAME_SURFACE * z[near] < z) & ~is_hidden)
        near = near[far]
        spots, distances = _beams(points[far] * (z[near] / z[far])[:, None], origins[far])
        spot_ranges = ranges[lidar_tree.query(spots, 2)[1]]
        is_solid = (abs(np.log(spot_ranges / distances[:, None])) < np.log(_SAME_SURFACE)).all(axis=1)
        has_passed = np.einsum("ij,ij->i", spots - _beams(points[near], origins[far])[0], spots - beams[far]) > 0
        is_hidden[far] = is_solid & has_passed
    occluded = np.zeros(camera.size, bool)
    occluded[rows, columns] = is_hidden  # where points share a pixel, the nearest is written last and wins
    return occluded


def _beams(points: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """N×6 KD-tree keys (unit direction, then weighted origin) and N lengths of the beams from origins to points."""
    ranges = np.linalg.norm(points - origins, axis=1).clip(min=1e-9)
    return np.hstack([(points - origins) / ranges[:, None], _ORIGIN_WEIGHT * origins]), ranges
