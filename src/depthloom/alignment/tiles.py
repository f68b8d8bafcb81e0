"""How well each small part of a scan fits the image, at each shift. A small change of the rig shifts each tile."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from depthloom.alignment.features import Panorama, ScanFeatures, angles_of, panorama, rays_of
from depthloom.geometry.calibration import Calibration

STEP, REACH = np.radians(0.15), 16  # the angle between shifts, and how many shifts are tried each way
MIN_EDGE_SCORE = 85  # below this, a scan may have too few edges to match even its own image
_TILE = np.radians(4.5)
_POOLED_CELL = np.radians([4.5, 9])
_BANDS_AN_OCTAVE = 2  # tiles are also split by range, into so many bands for each doubling of it


class Tiles(NamedTuple):
    scores: np.ndarray  # T×S×S, by shift down and across, with the zero shift in the middle; each mean is 0
    angles: np.ndarray  # T×2
    nearness: np.ndarray  # T: the inverse of range
    edge_score: np.ndarray  # T: from 0 to 1, by how many features it has where the image has texture
    step: float  # radians a shift

    @property
    def reach(self) -> int:
        return self.scores.shape[1] // 2

    def jacobians(self) -> np.ndarray:
        """T×2×6: the shift across and down, for a rotation vector and a translation in the camera's axes."""
        azimuth, elevation = self.angles.T
        rays = rays_of(self.angles)
        right = np.column_stack([np.cos(azimuth), np.zeros_like(azimuth), -np.sin(azimuth)])
        ways = np.stack([right / np.cos(elevation)[:, None], np.cross(rays, right)], axis=1)
        return np.concatenate([np.cross(rays[:, None], ways), ways * self.nearness[:, None, None]], axis=2) / self.step

    def totals(self, changes: np.ndarray) -> np.ndarray:
        """The score of all tiles together, for each of H×6 changes."""
        total, last = np.zeros(len(changes), np.float32), 2 * self.reach + 2
        columns = np.ascontiguousarray(changes.T, np.float32)
        for scores, jacobian in zip(
            np.pad(self.scores, ((0, 0), (1, 1), (1, 1))), self.jacobians().astype(np.float32), strict=True
        ):
            across, down = (jacobian @ columns + np.float32(self.reach + 1.5)).clip(0, last).astype(np.int32)
            total += scores.ravel().take(down * (last + 1) + across)
        return total

    def totals_by_yaw(self, changes: np.ndarray, reach: int) -> np.ndarray:
        """`totals`, with each change also turned about y by up to `reach` steps: H×(2·reach + 1).

        That turn shifts every tile straight across, so whole rows are added at once.
        """
        length, side = 2 * reach + 1, self.scores.shape[1]
        rows = sliding_window_view(np.pad(self.scores, ((0, 0), (1, 1), (length, length))), length, axis=2)
        across, down = np.floor(self.jacobians() @ changes.T + self.reach + 0.5).astype(np.intp).transpose(1, 0, 2)
        tops, lefts = (down + 1).clip(0, side + 1), (across - reach + length).clip(0, side + length)
        return np.asarray(sum(each[top, left] for each, top, left in zip(rows, tops, lefts, strict=True)))

    def translated(self, translation: np.ndarray) -> "Tiles":
        """As if the points had been moved, to the nearest shift."""
        side = self.scores.shape[1]
        shifts = np.rint(self.jacobians()[..., 3:] @ translation).astype(np.intp).clip(-side, side)
        rim = int(abs(shifts).max())
        windows = sliding_window_view(np.pad(self.scores, ((0, 0), (rim, rim), (rim, rim))), (side, side), (1, 2))
        return self._replace(scores=windows[np.arange(len(shifts)), rim + shifts[:, 1], rim + shifts[:, 0]])

    def pooled(self, by_range: bool = True, cell: np.ndarray | float = _POOLED_CELL) -> "Tiles":
        """Fewer and larger tiles, which are quicker to search. Without `by_range`, they serve only for rotations."""
        order, starts = _grouped([*np.floor(self.angles / cell).T, *([_band(self.nearness)] if by_range else [])])
        counts = np.diff(starts, append=len(order))
        scores = np.stack([self.scores[group].sum(axis=0) for group in np.split(order, starts[1:])])
        angles, nearness, edges = (np.add.reduceat(each[order], starts) for each in self[1:4])
        return Tiles(scores, angles / counts[:, None], nearness / counts, edges, self.step)


def joined(parts: Sequence[Tiles]) -> Tiles:
    scores, angles, nearness, edges = (np.concatenate([part[field] for part in parts]) for field in range(4))
    return Tiles(scores, angles, nearness, edges, parts[0].step)


def summed(parts: Iterable[Tiles]) -> Tiles:
    """Several frames' tiles, added up as they come wherever direction and range agree, so memory does not grow."""
    return reduce(lambda total, part: joined([total, part]).pooled(cell=_TILE), parts)


def total_edge_score(frames: Sequence[Tiles]) -> float:
    """The edge score of several frames together. Frames of a rig at rest repeat each other, and count as one."""
    pooled = [frame.pooled(by_range=False) for frame in frames]
    apart = sum(float(np.square(each.scores).sum()) for each in pooled)
    together = float(np.square(joined(pooled).pooled(by_range=False).scores).sum())
    return sum(float(each.edge_score.sum()) for each in pooled) * min(apart / (together or 1), 1)


def score_tiles(
    features: Sequence[ScanFeatures], image: np.ndarray, camera: Calibration, step: float = STEP, reach: int = REACH
) -> Tiles:
    """How well a scan's features fit an image, at shifts of up to `reach` steps, each of `step` radians."""
    angles = [angles_of(each.points) for each in features]
    every, rim = np.concatenate(angles), (reach + 2) * step
    picture = panorama(image, camera, every.min(axis=0) - rim, every.max(axis=0) + rim, step)
    return joined([_tiles_of(*each, picture, reach) for each in zip(features, angles, strict=True)])


def _tiles_of(features: ScanFeatures, angles: np.ndarray, picture: Panorama, reach: int) -> Tiles:
    nearness = 1 / np.linalg.norm(features.points, axis=1)
    order, starts = _grouped([*np.floor(angles / _TILE).T, np.floor(_band(nearness) / _BANDS_AN_OCTAVE)])
    angles, nearness, weights = angles[order], nearness[order], features.weights[order].astype(np.float32)
    columns, rows = np.rint((angles - picture.corner) / picture.step).astype(np.intp).T
    side = 2 * reach + 1
    windows = sliding_window_view(picture.layers[features.layer], (side, side))
    tops, lefts = rows - reach, columns - reach
    scores = np.empty((len(starts), side * side), np.float32)
    for tile, part in enumerate(map(slice, starts, [*starts[1:], None])):
        scores[tile] = weights[part] @ windows[tops[part], lefts[part]].reshape(-1, side * side)
    scores = features.importance * _as_evidence(scores.reshape(-1, side, side))
    mass = np.add.reduceat(abs(weights), starts)
    centres, near, textured = (
        np.add.reduceat(each.T * abs(weights), starts, axis=-1) / mass
        for each in (angles, nearness, picture.contrast[rows, columns] > 1)
    )
    edge_score = features.importance**2 * textured * np.minimum(mass / 10, 1)
    return Tiles(scores, centres.T, near, edge_score, picture.step)


def _as_evidence(scores: np.ndarray) -> np.ndarray:
    """T×S×S correlations as robust scores that can be added across tiles: on one scale, and with a mean of 0."""
    # A pole or a kerb fits at every shift along its length, which says little. So damp whole rows and columns.
    for axis in (1, 2):
        scores -= 0.7 * scores.mean(axis, keepdims=True)
    scores -= scores.mean((1, 2), keepdims=True)
    # Divide by each tile's own spread, so that one hedge does not outvote the rest.
    spread = np.sqrt(np.einsum("tij,tij->t", scores, scores)) / scores.shape[1]
    scores *= (2.3 / (spread + spread.mean() + 1e-3))[:, None, None]
    # A tile may hold nothing that the camera sees. So a good fit counts much for a shift, and a bad one little against.
    scores = np.log1p(np.exp(np.minimum(scores - 1.5, 20)))
    return scores - scores.mean((1, 2), keepdims=True)


def _band(nearness: np.ndarray) -> np.ndarray:
    """The number of a tile's band of range."""
    return np.floor(np.log2(nearness) * _BANDS_AN_OCTAVE)


def _grouped(keys: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings equal keys together, and where each group starts in it. Keys are whole, and within ±500."""
    code = sum(key.astype(np.int64) * 1000**place for place, key in enumerate(keys))
    order = np.argsort(code)
    return order, np.flatnonzero(np.diff(np.take(code, order), prepend=np.inf))
