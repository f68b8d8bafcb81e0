"""Which measurements are real things that the camera sees, whatever a model made of them."""

from collections.abc import Callable

import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.flying import STEEP
from depthloom.geometry.visibility import NEARER, hidden_points

_REACH = 3  # pixels, within which a nearer return may hide a farther one
_LEVEL = 0.03  # of their depth: the most that neighbours on one surface differ, however coarse the map
_LONE, _LONE_WITH_LIDAR = 0.25, 0.75  # a scan's returns have at most this share of their neighbours measured
_SAMPLES = 2048

Neighbour = Callable[[int, int], np.ndarray]


def is_scan(measured: np.ndarray, camera: Calibration) -> bool:
    """Whether the measurements stand apart, as a LiDAR's or a feature tracker's do and a depth camera's do not."""
    if camera.depth_camera is not None:
        return False
    places = np.flatnonzero(measured > 0)
    around = _neighbours(measured, places[:: len(places) // _SAMPLES + 1], 1)
    crowding = np.mean([around(*step) > 0 for step in _steps(1)])
    return bool(crowding < (_LONE if camera.camera_from_lidar is None else _LONE_WITH_LIDAR))


def visible_returns(measured: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """A scan without the points that show through something nearer.

    Such a point has much nearer returns all round it, one of them close by, and the `dense` result puts that surface
    in front of it. No sign alone is enough: a fence surrounds what is seen through it, and a model may widen a post.
    """
    places = np.flatnonzero(hidden_points(measured))
    limit = measured.ravel()[places] / NEARER
    returns = _neighbours(np.where(measured > 0, measured, np.inf), places, _REACH, np.inf)
    is_behind = np.zeros(len(places), bool)
    for step in _steps(_REACH):
        is_behind |= returns(*step) <= limit
    places, limit = places[is_behind], limit[is_behind]
    # The pixel itself may be the measurement, put back untouched.
    estimates = _neighbours(dense, on_grid(places, measured.shape, dense.shape), 1, np.inf)
    is_covered = np.sum([estimates(*step) <= limit for step in _steps(1)], axis=0) > 4
    visible = measured.copy()
    visible.ravel()[places[is_covered]] = 0
    return visible


def solid_pixels(measured: np.ndarray, places: np.ndarray, focal: float) -> np.ndarray:
    """Whether each of a depth camera's flat `places` is on a surface or a wire, and neither flying nor a speck.

    All its neighbours are measured, none is much nearer, and two opposite ones are level with it.
    """
    around = _neighbours(measured, places, 1)
    own = around(0, 0)
    slack = own * min(STEEP / focal, _LEVEL)
    rises = np.array([around(*step) - own for step in _steps(1)])
    is_level = rises <= slack
    return np.asarray((rises >= -slack).all(axis=0) & (is_level & is_level[::-1]).any(axis=0))


def on_grid(places: np.ndarray, size: tuple[int, ...], other: tuple[int, ...]) -> np.ndarray:
    """Flat `places` of a map of one `size`, in a map of the same view and an `other`."""
    if size == other:
        return places
    rows, columns = np.divmod(places, size[1])
    return (2 * rows + 1) * other[0] // (2 * size[0]) * other[1] + (2 * columns + 1) * other[1] // (2 * size[1])


def _steps(reach: int) -> list[tuple[int, int]]:
    """To each other pixel of a window. Read backwards, they are the opposite steps."""
    span = range(-reach, reach + 1)
    return [(down, across) for down in span for across in span if down or across]


def _neighbours(values: np.ndarray, places: np.ndarray, reach: int, outside: float = 0) -> Neighbour:
    """Gives the values at a step from each of the flat `places`."""
    padded, width = np.pad(values, reach, constant_values=outside).ravel(), values.shape[1] + 2 * reach
    centres = places + places // values.shape[1] * 2 * reach + reach * (width + 1)
    return lambda down, across: padded[centres + (down * width + across)]
