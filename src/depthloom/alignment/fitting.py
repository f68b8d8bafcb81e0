"""The change of a rig at which the tiles score highest, between the steps of any grid, and how sure it is.

A change is seven numbers: a rotation vector and a translation of the points, and a time offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthloom.alignment.tiles import Tiles, joined

ROTATION, TRANSLATION, TIME = [0, 1, 2], [3, 4, 5], 6
_CLUSTER = np.radians(9)
_LEAST_ANGLE, _LEAST_SECONDS = np.radians(0.05), 0.002  # the errors that more frames do not take away
_SCENE_ANGLE = np.radians(0.1)  # the error that one scene puts on all of its tiles together
_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Fit:
    change: np.ndarray
    deviation: np.ndarray  # each number's standard deviation
    free: list[int]  # the numbers that were fitted
    score: float

    @property
    def significance(self) -> np.ndarray:
        return abs(self.change) / self.deviation


class Objective:
    """The sum of the tiles' scores, each smoothed so that it has a slope and a curvature at any shift."""

    def __init__(self, frames: Sequence[Tiles], velocities: Sequence[np.ndarray | None], made: np.ndarray) -> None:
        """The tiles were scored with the change `made`."""
        tiles, self._made = joined(frames), made
        motions = [np.zeros(6) if velocity is None else velocity for velocity in velocities]
        motion = np.repeat(motions, [len(frame.scores) for frame in frames], axis=0)
        rates = tiles.rates()
        self._rates = np.concatenate([rates, -rates @ motion[..., None]], axis=2)
        self._scores = tiles.scores
        self._shifts = np.arange(-tiles.reach, tiles.reach + 1, dtype=np.float32)
        # Errors go together in one part of the view, through all frames: of the lens, or of a scene that stays.
        self._clusters = np.unique(np.floor(tiles.angles / _CLUSTER) @ (1, 100), return_inverse=True)[1]
        distance = 1 / float(np.median(tiles.nearness))
        angle = np.hypot(_LEAST_ANGLE, _SCENE_ANGLE / np.sqrt(len(frames)))
        self._least = np.array([*[angle] * 3, *[2 * _LEAST_ANGLE * distance] * 3, _LEAST_SECONDS])
        # Wide enough to decide nothing but what the frames leave open.
        self._widest = np.array([*[0.2] * 3, *[0.1 * distance] * 3, 0.2])

    def fit(self, start: np.ndarray, free: list[int]) -> Fit:
        """Newton's method, from `start`. The numbers that are not `free` stay as they are there."""
        change, rates, widest = start.copy(), self._rates[..., free] * self._widest[free], self._widest[free]
        for blur in (2.0, 1.0):
            score, slopes, curvatures = self._at(change, blur)
            for _ in range(_ROUNDS):
                step = _inverse_hessian(rates, curvatures) @ np.einsum("tik,ti->k", rates, slopes)
                length = float(np.sqrt(np.mean((rates @ step) ** 2)))
                if length < 0.03 * blur:
                    break
                for share in min(1, blur / length) * np.array([1, 0.3, 0.1]):
                    trial = change.copy()
                    trial[free] += share * step * widest
                    if (found := self._at(trial, blur))[0] > score:
                        change, (score, slopes, curvatures) = trial, found
                        break
                else:
                    break
        # The sandwich estimate: how far the clusters' slopes scatter, over the curvature of the whole.
        pulls = np.zeros((self._clusters.max() + 1, len(free)))
        np.add.at(pulls, self._clusters, np.einsum("tik,ti->tk", rates, slopes))
        inverse = _inverse_hessian(rates, curvatures)
        scatter = pulls.T @ pulls * len(pulls) / max(len(pulls) - len(free), 1) + np.eye(len(free))
        deviation = self._least.copy()
        deviation[free] = np.hypot(np.sqrt(np.diag(inverse @ scatter @ inverse)) * widest, deviation[free])
        return Fit(change, deviation, free, score)

    def allowing_for_translation(self, fit: Fit) -> Fit:
        """A translation too small to show still pulls at the rotation: 3 cm at 15 m look like 0.1°.

        So fit again with the translation where it most likely is, if it is about as far off as can go unnoticed.
        """
        held = [index for index in TRANSLATION if index not in fit.free]
        loose, start = self.fit(fit.change, sorted(fit.free + held)), fit.change.copy()
        start[held] = (loose.change * (self._least / loose.deviation) ** 2)[held]
        return self.fit(start, fit.free)

    def nearest(self, change: np.ndarray, free: list[int]) -> np.ndarray:
        """The change of the `free` numbers alone that shifts the tiles most as `change` does."""
        rates, nearest = self._rates.reshape(-1, 7), np.zeros(7)
        nearest[free] = np.linalg.lstsq(rates[:, free], rates @ change, rcond=1e-6)[0]
        return nearest

    def _at(self, change: np.ndarray, blur: float) -> tuple[float, np.ndarray, np.ndarray]:
        """The score, and each tile's slope (T×2) and curvature (T×2×2) in its shift."""
        away = (self._shifts - (self._rates @ (change - self._made)).astype(np.float32)[..., None]) / blur
        bell = np.exp(-0.5 * np.minimum(away * away, 50)) / np.float32(blur * np.sqrt(2 * np.pi))
        kernels = np.stack([bell, bell * away / blur, bell * (away * away - 1) / blur**2], axis=2)
        table = kernels[:, 1] @ self._scores @ kernels[:, 0].transpose(0, 2, 1)  # by order down, and order across
        return float(table[:, 0, 0].sum()), table[:, (0, 1), (1, 0)], table[:, ((0, 1), (1, 2)), ((2, 1), (1, 0))]


def _inverse_hessian(rates: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """With every direction taken to curve down, so that a step always climbs, and with a prior of unit variance."""
    count = rates.shape[2]
    values, vectors = np.linalg.eigh(rates.reshape(-1, count).T @ (curvatures @ rates).reshape(-1, count))
    return np.asarray(vectors / (abs(values) + 1) @ vectors.T)
