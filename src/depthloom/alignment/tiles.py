"""Split a scan's features into tiles by direction and range, and score each against the image at many 2D shifts."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from depthloom.alignment.features import Panorama, ScanFeatures, angles_of, panorama, rays_of
from depthloom.geometry.calibration import Calibration

STEP, REACH = np.radians(0.15), 16  # the angle between adjacent shifts, and the number of shifts tried each way
MIN_EDGE_SCORE = 85  # below this, a scan may have too few edges to match even its own image
_TILE = np.radians(4.5)
_POOLED_CELL = np.radians([4.5, 9])
_BANDS_AN_OCTAVE = 2  # `Tiles.pooled` keeps this many range bands apart for each doubling of range


class Tiles(NamedTuple):
    scores: np.ndarray  # T×S×S: [tile, shift down, shift across], zero shift in the middle; each tile's mean is 0
    angles: np.ndarray  # T×2: each tile's mean azimuth and elevation
    nearness: np.ndarray  # T: the inverse of range
    edge_score: np.ndarray  # T: up to 1 per unpooled tile; grows with its features that fall on image texture
    step: float  # radians between adjacent shifts

    @property
    def reach(self) -> int:
        return self.scores.shape[1] // 2

    def jacobians(self) -> np.ndarray:
        """T×2×6: derivatives of each tile's shift (across, down) by rotation vector and translation, in steps."""
        azimuth, elevation = self.angles.T
        rays = rays_of(self.angles)
        right = np.column_stack([np.cos(azimuth), np.zeros_like(azimuth), -np.sin(azimuth)])
        ways = np.stack([right / np.cos(elevation)[:, None], np.cross(rays, right)], axis=1)
        return np.concatenate([np.cross(rays[:, None], ways), ways * self.nearness[:, None, None]], axis=2) / self.step

    def totals(self, changes: np.ndarray) -> np.ndarray:
        """The score of all tiles together, for each of H×6 changes."""
        total, last = np.zeros(len(changes), np.float32), 2 * self.reach + 2
        columns = np.ascontiguousarray(changes.T, np.float32)
        padded = np.pad(self.scores, ((0, 0), (1, 1), (1, 1)))  # shifts beyond `reach` score 0
        for scores, jacobian in zip(padded, self.jacobians().astype(np.float32), strict=True):
            across, down = (jacobian @ columns + np.float32(self.reach + 1.5)).clip(0, last).astype(np.int32)
            total += scores.ravel().take(down * (last + 1) + across)
        return total

    def totals_by_yaw(self, changes: np.ndarray, reach: int) -> np.ndarray:
        """H×(2·reach + 1) total scores: each of H changes, combined with each yaw from -`reach` to `reach` steps."""
        length, side = 2 * reach + 1, self.scores.shape[1]
        # A yaw shifts every tile horizontally by the same amount, so whole rows of scores can be added at once.
        rows = sliding_window_view(np.pad(self.scores, ((0, 0), (1, 1), (length, length))), length, axis=2)
        across, down = np.floor(self.jacobians() @ changes.T + self.reach + 0.5).astype(np.intp).transpose(1, 0, 2)
        tops, lefts = (down + 1).clip(0, side + 1), (across - reach + length).clip(0, side + length)
        return np.asarray(sum(each[top, left] for each, top, left in zip(rows, tops, lefts, strict=True)))

    def translated(self, translation: np.ndarray) -> "Tiles":
        """The tiles as they would score after translating the points, rounded to whole shifts."""
        side = self.scores.shape[1]
        shifts = np.rint(self.jacobians()[..., 3:] @ translation).astype(np.intp).clip(-side, side)
        rim = int(abs(shifts).max())
        windows = sliding_window_view(np.pad(self.scores, ((0, 0), (rim, rim), (rim, rim))), (side, side), (1, 2))
        return self._replace(scores=windows[np.arange(len(shifts)), rim + shifts[:, 1], rim + shifts[:, 0]])

    def pooled(self, by_range: bool = True, cell: np.ndarray | float = _POOLED_CELL) -> "Tiles":
        """Merge tiles into larger cells for a quicker search. With `by_range` off, they suit only rotation searches."""
        order, starts = _grouped([*np.floor(self.angles / cell).T, *([_range_band(self.nearness)] if by_range else [])])
        counts = np.diff(starts, append=len(order))
        scores = np.stack([self.scores[group].sum(axis=0) for group in np.split(order, starts[1:])])
        angles, nearness, edges = (np.add.reduceat(each[order], starts) for each in self[1:4])
        return Tiles(scores, angles / counts[:, None], nearness / counts, edges, self.step)


def joined(parts: Sequence[Tiles]) -> Tiles:
    scores, angles, nearness, edges = (np.concatenate([part[field] for part in parts]) for field in range(4))
    return Tiles(scores, angles, nearness, edges, parts[0].step)


def summed(parts: Iterable[Tiles]) -> Tiles:
    """Sum several frames' tiles wherever direction and range agree, one frame at a time, to bound memory."""
    return reduce(lambda total, part: joined([total, part]).pooled(cell=_TILE), parts)


def total_edge_score(frames: Sequence[Tiles]) -> float:
    """Sum the frames' edge scores, discounted by their correlation, so that identical frames count only once."""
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
    order, starts = _grouped([*np.floor(angles / _TILE).T, np.floor(_range_band(nearness) / _BANDS_AN_OCTAVE)])
    angles, nearness, weights = angles[order], nearness[order], features.weights[order].astype(np.float32)
    columns, rows = np.rint((angles - picture.corner) / picture.step).astype(np.intp).T
    side = 2 * reach + 1
    windows = sliding_window_view(picture.layers[features.layer], (side, side))
    tops, lefts = rows - reach, columns - reach
    scores = np.empty((len(starts), side * side), np.float32)
    for tile, part in enumerate(map(slice, starts, [*starts[1:], None])):
        scores[tile] = weights[part] @ windows[tops[part], lefts[part]].reshape(-1, side * side)
    scores = features.importance * _normalised_scores(scores.reshape(-1, side, side))
    mass = np.add.reduceat(abs(weights), starts)
    centres, near, textured = (
        np.add.reduceat(each.T * abs(weights), starts, axis=-1) / mass
        for each in (angles, nearness, picture.contrast[rows, columns] > 1)
    )
    edge_score = features.importance**2 * textured * np.minimum(mass / 10, 1)
    return Tiles(scores, centres.T, near, edge_score, picture.step)


def _normalised_scores(scores: np.ndarray) -> np.ndarray:
    """Normalise T×S×S correlations to zero-mean scores on a common scale, which can be summed across tiles."""
    # A pole or kerb matches at every shift along its length, so subtract most of each row's and column's mean.
    for axis in (1, 2):
        scores -= 0.7 * scores.mean(axis, keepdims=True)
    scores -= scores.mean((1, 2), keepdims=True)
    # Divide by each tile's spread, so that a highly textured tile, such as a hedge, does not dominate the sum.
    spread = np.sqrt(np.einsum("tij,tij->t", scores, scores)) / scores.shape[1]
    scores *= (2.3 / (spread + spread.mean() + 1e-3))[:, None, None]
    # Softplus rewards good matches but barely penalises bad ones, since the camera may not see a tile's features.
    scores = np.log1p(np.exp(np.minimum(scores - 1.5, 20)))
    return scores - scores.mean((1, 2), keepdims=True)


def _range_band(nearness: np.ndarray) -> np.ndarray:
    return np.floor(np.log2(nearness) * _BANDS_AN_OCTAVE)


def _grouped(keys: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sort order that groups equal keys, and each group's start in it. Keys must be integers within ±500."""
    code = sum(key.astype(np.int64) * 1000**place for place, key in enumerate(keys))
    order = np.argsort(code)
    return order, np.flatnonzero(np.diff(np.take(code, order), prepend=np.inf))
