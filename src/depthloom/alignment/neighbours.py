"""Each return's nearest neighbours as the sensor saw them, whatever its pattern and the order of its points."""

from dataclasses import dataclass

import numpy as np

from depthloom.alignment.panorama import angles_of

_CELL = np.radians(0.1)
_MOST_POINTS = 40_000  # a denser scan is thinned to about so many, by larger cells
_REACH = 9  # cells


def _nearest_first(offsets: list[tuple[int, int]]) -> np.ndarray:
    return np.array(sorted(offsets, key=lambda offset: offset[0] ** 2 + 4 * offset[1] ** 2))


# Where to look, as (ahead, aside). One cell across the lines may still be the same line.
_ALONG = _nearest_first(
    [(ahead, aside) for ahead in range(1, _REACH + 1) for aside in range(-2, 3) if abs(aside) <= ahead]
)
_BETWEEN = _nearest_first([(ahead, aside) for ahead in range(2, _REACH + 1) for aside in (-1, 0, 1)])


@dataclass(frozen=True, eq=False)
class Neighbours:
    kept: np.ndarray  # which of the given points these are: one from each cell
    beside: np.ndarray  # 2×2×N, by axis (across, down) and side: an index among the kept, or −1
    line_axis: int  # the axis along which the points lie closest


def find_neighbours(beams: np.ndarray) -> Neighbours:
    """`beams` lead from the sensor to each point, in the camera's axes."""
    angles = angles_of(beams)
    angles -= angles.min(axis=0)
    cell = _CELL
    if len(beams) > 2 * _MOST_POINTS:
        cell = max(cell, np.sqrt(np.prod(angles.max(axis=0)) / _MOST_POINTS))
    columns, rows = (angles / cell).astype(np.intp).T + _REACH
    width = columns.max() + _REACH + 1
    grid, places = np.full((rows.max() + _REACH + 1) * width, -1, np.int32), rows * width + columns
    grid[places] = np.arange(len(places))
    kept = np.flatnonzero(grid[places] == np.arange(len(places)))
    places = places[kept]
    grid[places] = np.arange(len(places))

    strides = 1, width
    crowding = [
        sum(int((grid[places[::8] + ahead * stride] >= 0).sum()) for ahead in range(1, 8)) for stride in strides
    ]
    line_axis = int(crowding[1] > 1.2 * crowding[0])
    beside = np.empty((2, 2, len(places)), np.intp)
    for axis in (0, 1):
        steps = (_ALONG if axis == line_axis else _BETWEEN) @ (strides[axis], strides[1 - axis])
        beside[axis] = [_first_filled(grid, places, sign * steps) for sign in (1, -1)]
    return Neighbours(kept, beside, line_axis)


def _first_filled(grid: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    found, waiting = np.empty(len(places), np.intp), np.arange(len(places))
    for step in steps:
        found[waiting] = there = grid[places + step]
        is_empty = np.flatnonzero(there < 0)
        waiting, places = waiting[is_empty], places[is_empty]
    return found
