"""The best of a grid of changes to a rig, and how far it stands above chance."""

from functools import cache
from typing import NamedTuple

import numpy as np

from depthloom.alignment.tiles import Tiles

# `search_displaced` tries so many translations each way, spaced to shift a point at the median range by this angle.
_STRIDES, _PARALLAX = 4, np.radians(0.5)


class GridSearch(NamedTuple):
    changes: np.ndarray  # H×6: rotation vectors and translations
    scores: np.ndarray  # H, in standard deviations of chance
    chance: tuple[float, float]  # the usual total of the tiles, and its standard deviation

    @property
    def best(self) -> np.ndarray:
        return self.changes[self.scores.argmax()]

    @property
    def top(self) -> float:
        return float(self.scores.max())

    def within(self, angle: float, length: float = 0) -> float:
        """The best score of the changes that turn and move by no more than this."""
        angles, lengths = np.linalg.norm(self.changes.reshape(-1, 2, 3), axis=2).T
        return float(self.scores[(angles <= angle) & (lengths <= length + 1e-9)].max())

    def runner_up(self, angle: float) -> float:
        """The best score of the rotations that are over `angle` from the best."""
        return float(self.scores[np.linalg.norm((self.changes - self.best)[:, :3], axis=1) > angle].max())


def _grid(*sides: np.ndarray | float) -> np.ndarray:
    """Every combination of the values given for each of a change's six numbers."""
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 6)


def search_rotations(tiles: Tiles) -> GridSearch:
    """Score a grid of rotations. Nearly all are wrong, so their scores show what chance gives on these frames."""
    shifts = np.arange(1 - tiles.reach, tiles.reach) * tiles.step
    rolls = np.arange(-(tiles.reach // 2), tiles.reach // 2 + 1) * 2 * tiles.step  # a roll moves points half as far
    without_yaw = _grid(shifts, 0, rolls, 0, 0, 0)
    changes = (without_yaw[:, None] + _grid(0, shifts, 0, 0, 0, 0)).reshape(-1, 6)
    totals = tiles.pooled(by_range=False).totals_by_yaw(without_yaw, tiles.reach - 1).ravel()
    usual, high = np.percentile(totals, (50, 84.13))
    spread = max(float(high - usual), 0.1)  # a blank picture leaves only rounding
    return GridSearch(changes, (totals - usual) / spread, (float(usual), spread))


def search_translations(tiles: Tiles, chance: tuple[float, float]) -> GridSearch:
    """Score translations along each axis, each with the smallest turns. Their span grows with the median range."""
    tiles = tiles.pooled()
    turns = np.arange(-1, 2) * tiles.step
    lengths = np.linspace(-1, 1, 61) * 2 * tiles.reach * tiles.step / np.median(tiles.nearness)
    lines = (lengths, 0, 0), (0, lengths, 0), (0, 0, 2.5 * lengths)
    changes = np.concatenate([_grid(turns, turns, 0, *line) for line in lines])
    return GridSearch(changes, (tiles.totals(changes) - chance[0]) / chance[1], chance)


def search_displaced(tiles: Tiles) -> np.ndarray:
    """The best change of a rig whose translation is so far off that no rotation fits near and far things at once."""
    tiles = tiles.pooled()
    stride = _PARALLAX / np.median(tiles.nearness)

    @cache
    def at(*place: int) -> tuple[float, np.ndarray]:
        translation = stride * np.multiply(place, (1, 1, 2))  # a move ahead shifts points half as far
        search = search_rotations(tiles.translated(translation))
        return search.top, np.r_[search.best[:3], translation]

    best, counts = np.zeros(3, int), range(-_STRIDES, _STRIDES + 1)
    for _ in range(3):
        lines = (np.where(is_axis, count, best) for is_axis in np.eye(3, dtype=bool) for count in counts)
        best = max(lines, key=lambda place: at(*place)[0])
    return at(*best)[1]


def search_both(tiles: Tiles) -> np.ndarray:
    """The best rotation and translation, by coordinate ascent over pairs of axes that shift points the same way."""
    tiles = tiles.pooled()
    turns = np.arange(1 - tiles.reach, tiles.reach) * tiles.step
    lengths = turns / np.median(tiles.nearness)
    planes = _grid(0, turns, 0, lengths, 0, 0), _grid(turns, 0, 0, 0, lengths, 0), _grid(turns, 0, 0, 0, 0, 2 * lengths)
    best = np.zeros(6)
    for plane in (*planes, _grid(0, 0, turns, 0, 0, 0)) * 2:
        best = best + plane[tiles.totals(best + plane).argmax()]
    return best
