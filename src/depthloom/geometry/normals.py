"""Surface normals from a map of points, smoothed within each surface and never across an edge."""

import numpy as np

from depthloom.geometry.validity import EDGE_ON, STEEP

_STRIDES = (1, 2, 4)  # pixel offsets of successive smoothing passes; together they reach 7 pixels each way


def surface_normals(points: np.ndarray, kept: np.ndarray, focal: float) -> np.ndarray:
    """Unit normals, facing the camera, of the `kept` pixels of 3×H×W `points`.

    Differences between neighbouring points are tangents, whatever the lens. The normal is the cross product of the
    smoothed horizontal and vertical tangents. A pixel with no neighbour on its surface points straight at the camera.
    """
    if not kept.any():
        return np.empty((0, 3), np.float32)
    rows = np.flatnonzero(kept.any(axis=1))
    band = slice(rows[0], rows[-1] + 1)
    kept = kept[band]
    points = np.where(kept, points[:, band], 0)
    nearness = np.divide(1, points[2], out=np.zeros_like(points[2]), where=kept)
    links = _joins_below(nearness, focal), np.ascontiguousarray(_joins_below(nearness.T, focal).T)
    pixels = np.flatnonzero(kept)
    sight, down, across = (
        _unit(each.reshape(3, -1).take(pixels, 1))
        for each in (points, *(_smoothed_tangents(points, links, axis) for axis in (0, 1)))
    )
    normals = np.cross(down, across, axis=0)
    # On a wire or thin post only one tangent is known, so use the line of sight, made perpendicular to that tangent.
    thin = np.flatnonzero(~normals.any(axis=0))
    along = _unit(down[:, thin] + across[:, thin])
    normals[:, thin] = sight[:, thin] - along * _dot(along, sight[:, thin])
    normals *= np.where(_dot(normals, sight) > 0, np.float32(-1), np.float32(1))
    return np.ascontiguousarray(_unit(normals).T)


def _joins_below(nearness: np.ndarray, focal: float) -> np.ndarray:
    """Whether each pixel and the one below lie on one surface. `nearness` is 1/depth, which is linear on a plane."""
    slopes, unit = np.diff(nearness, axis=0), np.minimum(nearness[:-1], nearness[1:]) / focal
    bends = np.pad(abs(np.diff(slopes, axis=0)), ((1, 1), (0, 0)), constant_values=np.inf)[: len(slopes) + 1]
    bend = np.minimum(np.minimum(bends[:-1], bends[1:]), abs(slopes))
    return (unit > 0) & (bend <= STEEP * unit) & (abs(slopes) <= EDGE_ON * unit)


def _smoothed_tangents(points: np.ndarray, links: tuple[np.ndarray, np.ndarray], axis: int) -> np.ndarray:
    """The 3D differences between adjacent pixels along `axis`, summed over nearby pixels of the same surface."""
    steps = np.diff(points, axis=axis + 1) * links[axis]
    sums = np.zeros_like(points)
    for part in _pair(axis, 1):
        sums[part] += steps
    for direction, joined in enumerate(links):
        for stride in _STRIDES:
            first, second = _pair(direction, stride)
            weights = joined.astype(np.float32)
            for channel in sums:
                forward, backward = channel[second] * weights, channel[first] * weights
                channel[first] += forward
                channel[second] += backward
            joined = joined[first] & joined[second]
    return sums


def _pair(axis: int, stride: int) -> list[tuple]:
    """Two slices of an …×H×W array that pair each pixel with the one `stride` further along `axis` (0 is down)."""
    return [(..., part, slice(None))[: 3 - axis] for part in (slice(None, -stride), slice(stride, None))]


def _unit(vectors: np.ndarray) -> np.ndarray:
    """3×N vectors scaled to length 1. Zero vectors stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64)).astype(np.float32)
    return vectors / np.where(lengths > 0, lengths, 1)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)
