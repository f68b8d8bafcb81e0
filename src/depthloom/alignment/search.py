"""Find the rig correction that maximises the tiles' scores: first on a grid, and then by Newton's method.

A "change" is a rotation vector and a translation applied to the points. The Newton fit appends a time offset.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from depthloom.alignment.tiles import Tiles, joined

ROTATION, TRANSLATION, TIME = [0, 1, 2], [3, 4, 5], 6
_CLUSTER = np.radians(9)  # tiles within one square of this angular size are taken to have correlated errors
_MIN_ANGLE, _MIN_SECONDS = np.radians(0.05), 0.002  # floors on the standard deviations, however many frames
_SCENE_ANGLE = np.radians(0.1)  # the rotation bias of a single frame; it shrinks as 1/√frames
_NEWTON_STEPS = 12
# `far_translation` tries _STRIDES steps each way per axis. A step shifts a point at the median range by _PARALLAX.
_STRIDES, _PARALLAX = 4, np.radians(0.5)


class GridSearch(NamedTuple):
    changes: np.ndarray  # H×6: rotation vectors and translations
    scores: np.ndarray  # H z-scores: (total score - chance[0]) / chance[1]
    chance: tuple[float, float]  # the median and standard deviation of the total score over all rotations tried

    @property
    def best(self) -> np.ndarray:
        return self.changes[self.scores.argmax()]

    @property
    def top(self) -> float:
        return float(self.scores.max())

    def within(self, angle: float, length: float = 0) -> float:
        """The best score among changes that rotate by at most `angle` and translate by at most `length`."""
        angles, lengths = np.linalg.norm(self.changes.reshape(-1, 2, 3), axis=2).T
        return float(self.scores[(angles <= angle) & (lengths <= length + 1e-9)].max())

    def runner_up(self, angle: float) -> float:
        """The best score of the rotations that are over `angle` from the best."""
        return float(self.scores[np.linalg.norm((self.changes - self.best)[:, :3], axis=1) > angle].max())


def _grid(*sides: np.ndarray | float) -> np.ndarray:
    """Every combination of the values given for each of a change's six numbers."""
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 6)


def rotations(tiles: Tiles) -> GridSearch:
    """Score a grid of rotations. Nearly all are wrong, so their distribution gives the chance level for z-scores."""
    shifts = np.arange(1 - tiles.reach, tiles.reach) * tiles.step
    rolls = np.arange(-(tiles.reach // 2), tiles.reach // 2 + 1) * 2 * tiles.step  # a roll moves points half as far
    without_yaw = _grid(shifts, 0, rolls, 0, 0, 0)
    changes = (without_yaw[:, None] + _grid(0, shifts, 0, 0, 0, 0)).reshape(-1, 6)
    totals = tiles.pooled(by_range=False).totals_by_yaw(without_yaw, tiles.reach - 1).ravel()
    usual, high = np.percentile(totals, (50, 84.13))
    spread = max(float(high - usual), 0.1)  # a blank image has almost no spread, which would inflate z-scores
    return GridSearch(changes, (totals - usual) / spread, (float(usual), spread))


def translations(tiles: Tiles, chance: tuple[float, float]) -> GridSearch:
    """Score translations along each axis, with up to one step of pitch and yaw. The span scales with median range."""
    tiles = tiles.pooled()
    turns = np.arange(-1, 2) * tiles.step
    lengths = np.linspace(-1, 1, 61) * 2 * tiles.reach * tiles.step / np.median(tiles.nearness)
    lines = (lengths, 0, 0), (0, lengths, 0), (0, 0, 2.5 * lengths)
    changes = np.concatenate([_grid(turns, turns, 0, *line) for line in lines])
    return GridSearch(changes, (tiles.totals(changes) - chance[0]) / chance[1], chance)


def far_translation(tiles: Tiles) -> np.ndarray:
    """Search translations coarsely, with each one's best rotation, for a rig whose translation is badly wrong."""
    tiles = tiles.pooled()
    stride = _PARALLAX / np.median(tiles.nearness)

    @cache
    def at(*place: int) -> tuple[float, np.ndarray]:
        translation = stride * np.multiply(place, (1, 1, 2))  # a move along z shifts points about half as far
        search = rotations(tiles.translated(translation))
        return search.top, np.r_[search.best[:3], translation]

    best, counts = np.zeros(3, int), range(-_STRIDES, _STRIDES + 1)
    for _ in range(3):
        lines = (np.where(is_axis, count, best) for is_axis in np.eye(3, dtype=bool) for count in counts)
        best = max(lines, key=lambda place: at(*place)[0])
    return at(*best)[1]


def rigid_change(tiles: Tiles) -> np.ndarray:
    """The best rotation and translation, by coordinate ascent over pairs of axes that shift points the same way."""
    tiles = tiles.pooled()
    turns = np.arange(1 - tiles.reach, tiles.reach) * tiles.step
    lengths = turns / np.median(tiles.nearness)
    planes = _grid(0, turns, 0, lengths, 0, 0), _grid(turns, 0, 0, 0, lengths, 0), _grid(turns, 0, 0, 0, 0, 2 * lengths)
    best = np.zeros(6)
    for plane in (*planes, _grid(0, 0, turns, 0, 0, 0)) * 2:
        best = best + plane[tiles.totals(best + plane).argmax()]
    return best


class RigFit(NamedTuple):
    change: np.ndarray
    deviation: np.ndarray  # the standard deviation of each element of `change`
    free: list[int]  # the indices into `change` that were fitted
    score: float

    @property
    def significance(self) -> np.ndarray:
        return abs(self.change) / self.deviation


class TileObjective:
    """The sum of the tiles' scores, each smoothed so that it has a slope and a curvature at any shift."""

    def __init__(self, groups: Sequence[Tiles], velocities: np.ndarray, frames: int, scored_at: np.ndarray) -> None:
        """`velocities` has a twist per group, `frames` counts all frames, and `scored_at` is the change at shift 0."""
        tiles, self._scored_at = joined(groups), scored_at
        motion = np.repeat(velocities, [len(group.scores) for group in groups], axis=0)
        jacobians = tiles.jacobians()
        self._jacobians = np.concatenate([jacobians, -jacobians @ motion[..., None]], axis=2)
        self._scores = tiles.scores
        self._shifts = np.arange(-tiles.reach, tiles.reach + 1, dtype=np.float32)
        # Cluster tiles by direction: lens errors and static scenery bias nearby tiles alike in every frame.
        self._clusters = np.unique(np.floor(tiles.angles / _CLUSTER) @ (1, 100), return_inverse=True)[1]
        distance = 1 / float(np.median(tiles.nearness))
        angle = np.hypot(_MIN_ANGLE, _SCENE_ANGLE / np.sqrt(frames))
        self._min_deviation = np.array([*[angle] * 3, *[2 * _MIN_ANGLE * distance] * 3, _MIN_SECONDS])
        # Standard deviations of a Gaussian prior, so wide that it affects only parameters the data leave undetermined.
        self._prior = np.array([*[0.2] * 3, *[0.1 * distance] * 3, 0.2])

    def fit(self, start: np.ndarray, free: list[int]) -> RigFit:
        """Maximise the score by Newton's method from `start`, varying only the parameters indexed by `free`."""
        change, jacobians, prior = start.copy(), self._jacobians[..., free] * self._prior[free], self._prior[free]
        for blur in (2.0, 1.0):
            score, slopes, curvatures = self._score_at(change, blur)
            for _ in range(_NEWTON_STEPS):
                step = _inverse_hessian(jacobians, curvatures) @ np.einsum("tik,ti->k", jacobians, slopes)
                length = float(np.sqrt(np.mean((jacobians @ step) ** 2)))
                if length < 0.03 * blur:
                    break
                for share in min(1, blur / length) * np.array([1, 0.3, 0.1]):
                    trial = change.copy()
                    trial[free] += share * step * prior
                    if (found := self._score_at(trial, blur))[0] > score:
                        change, (score, slopes, curvatures) = trial, found
                        break
                else:
                    break
        # Cluster-robust (sandwich) covariance: inverse Hessian × scatter of the clusters' gradients × inverse Hessian.
        gradients = np.zeros((self._clusters.max() + 1, len(free)))
        np.add.at(gradients, self._clusters, np.einsum("tik,ti->tk", jacobians, slopes))
        inverse = _inverse_hessian(jacobians, curvatures)
        scatter = gradients.T @ gradients * len(gradients) / max(len(gradients) - len(free), 1) + np.eye(len(free))
        deviation = self._min_deviation.copy()
        deviation[free] = np.hypot(np.sqrt(np.diag(inverse @ scatter @ inverse)) * prior, deviation[free])
        return RigFit(change, deviation, free, score)

    def allowing_for_translation(self, fit: RigFit) -> RigFit:
        """Refit to remove the rotation bias of an undetected translation: 3 cm at 15 m looks like 0.1°."""
        held = [index for index in TRANSLATION if index not in fit.free]
        loose, start = self.fit(fit.change, sorted(fit.free + held)), fit.change.copy()
        # Shrink the freely fitted translation towards 0 by its uncertainty, and hold it there for the refit.
        start[held] = (loose.change * (self._min_deviation / loose.deviation) ** 2)[held]
        return self.fit(start, fit.free)

    def nearest(self, change: np.ndarray, free: list[int]) -> np.ndarray:
        """The change that uses only the `free` parameters and best reproduces the tile shifts of `change`."""
        jacobians, nearest = self._jacobians.reshape(-1, 7), np.zeros(7)
        nearest[free] = np.linalg.lstsq(jacobians[:, free], jacobians @ change, rcond=1e-6)[0]
        return nearest

    def _score_at(self, change: np.ndarray, blur: float) -> tuple[float, np.ndarray, np.ndarray]:
        """The total score at `change`, and each tile's gradient (T×2) and Hessian (T×2×2) with respect to its shift."""
        # A Gaussian of width `blur` around each tile's shift, and its first two derivatives.
        away = (self._shifts - (self._jacobians @ (change - self._scored_at)).astype(np.float32)[..., None]) / blur
        gauss = np.exp(-0.5 * np.minimum(away * away, 50)) / np.float32(blur * np.sqrt(2 * np.pi))
        kernels = np.stack([gauss, gauss * away / blur, gauss * (away * away - 1) / blur**2], axis=2)
        table = kernels[:, 1] @ self._scores @ kernels[:, 0].transpose(0, 2, 1)  # [tile, order of d/dy, of d/dx]
        return float(table[:, 0, 0].sum()), table[:, (0, 1), (1, 0)], table[:, ((0, 1), (1, 2)), ((2, 1), (1, 0))]


def _inverse_hessian(jacobians: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """Invert the Hessian using |eigenvalue| + 1: the abs makes every step climb, and the 1 adds a unit prior."""
    count = jacobians.shape[2]
    values, vectors = np.linalg.eigh(jacobians.reshape(-1, count).T @ (curvatures @ jacobians).reshape(-1, count))
    return np.asarray(vectors / (abs(values) + 1) @ vectors.T)
