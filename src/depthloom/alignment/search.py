"""The best of a grid of rotations, and how far it stands above chance."""

from dataclasses import dataclass

import numpy as np

from depthloom.alignment.tiles import Tiles


@dataclass(frozen=True, eq=False)
class Search:
    changes: np.ndarray  # H×6: rotation vectors and translations
    scores: np.ndarray  # H, in standard deviations of chance
    chance: tuple[float, float]  # the usual total of the tiles, and its standard deviation

    @property
    def best(self) -> np.ndarray:
        return self.changes[self.scores.argmax()]

    def within(self, angle: float) -> float:
        """The best score of the rotations that turn by no more than `angle`."""
        return float(self.scores[np.linalg.norm(self.changes[:, :3], axis=1) <= angle].max())

    def rival(self, angle: float) -> float:
        """The best score of the rotations that are over `angle` from the best."""
        return float(self.scores[np.linalg.norm((self.changes - self.best)[:, :3], axis=1) > angle].max())


def grid(*sides: np.ndarray | float) -> np.ndarray:
    """Every combination of the values given for each of a change's six numbers."""
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 6)


def search_rotations(tiles: Tiles) -> Search:
    """Nearly all of a grid is wrong, and so shows what chance gives on these very frames, repeated or not."""
    shifts = np.arange(1 - tiles.reach, tiles.reach) * tiles.step
    rolls = np.arange(-(tiles.reach // 2), tiles.reach // 2 + 1) * 2 * tiles.step  # a roll moves points half as far
    changes = grid(shifts, shifts, rolls, 0, 0, 0)
    totals = tiles.pooled().totals(changes)
    usual, high = np.percentile(totals, (50, 84.13))
    spread = max(float(high - usual), 1e-3)
    return Search(changes, (totals - usual) / spread, (float(usual), spread))
