"""How well each small part of a scan fits the picture, at each shift. Any small change of a rig is a shift for each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from depthloom.alignment.cues import Cue
from depthloom.alignment.panorama import Panorama, angles_of, panorama, rays_of
from depthloom.camera.calibration import Calibration

_TILE = np.radians(3)
_CELL = np.radians([6, 9])  # of pooled tiles
_BANDS_AN_OCTAVE = 2  # of range


@dataclass(frozen=True, eq=False)
class Tiles:
    scores: np.ndarray  # T×S×S, by shift down and across; no shift is in the middle, and each mean is 0
    angles: np.ndarray  # T×2
    nearness: np.ndarray  # T: the inverse of range
    promise: np.ndarray  # T: how much the tile would tell, if scan and picture belong together
    step: float  # radians a shift

    @property
    def reach(self) -> int:
        return self.scores.shape[1] // 2

    def rates(self) -> np.ndarray:
        """T×2×6: the shift across and down for a rotation vector and a translation of the points, in the camera's axes."""
        azimuth, elevation = self.angles.T
        rays = rays_of(self.angles)
        right = np.column_stack([np.cos(azimuth), np.zeros_like(azimuth), -np.sin(azimuth)])
        ways = np.stack([right / np.cos(elevation)[:, None], np.cross(rays, right)], axis=1)
        return np.concatenate([np.cross(rays[:, None], ways), ways * self.nearness[:, None, None]], axis=2) / self.step

    def totals(self, changes: np.ndarray) -> np.ndarray:
        """The score of all tiles together, for each of H×6 changes."""
        total, last = np.zeros(len(changes), np.float32), 2 * self.reach + 2
        columns = np.ascontiguousarray(changes.T, np.float32)
        for scores, rates in zip(
            np.pad(self.scores, ((0, 0), (1, 1), (1, 1))), self.rates().astype(np.float32), strict=True
        ):
            across, down = (rates @ columns + np.float32(self.reach + 1.5)).clip(0, last).astype(np.int32)
            total += scores.ravel().take(down * (last + 1) + across)
        return total

    def pooled(self, by_range: bool = False) -> "Tiles":
        """Fewer and larger tiles, which are quicker to search. Without `by_range`, they serve only for rotations."""
        keys = [*np.floor(self.angles / _CELL).T, *([_band(self.nearness)] if by_range else [])]
        order, starts = _grouped(keys)
        counts = np.diff(starts, append=len(order))
        scores = np.stack([self.scores[group].sum(axis=0) for group in np.split(order, starts[1:])])
        angles, nearness, promise = (
            np.add.reduceat(each[order], starts) for each in (self.angles, self.nearness, self.promise)
        )
        return Tiles(scores, angles / counts[:, None], nearness / counts, promise, self.step)


def joined(parts: Sequence[Tiles]) -> Tiles:
    arrays = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Tiles)[:-1])
    return Tiles(*arrays, step=parts[0].step)  # type: ignore[misc]


def score_tiles(cues: Sequence[Cue], image: np.ndarray, camera: Calibration, step: float, reach: int) -> Tiles:
    """For shifts of up to `reach` steps, each of `step` radians."""
    angles = [angles_of(cue.points) for cue in cues]
    every, rim = np.concatenate(angles), (reach + 2) * step
    picture = panorama(image, camera, every.min(axis=0) - rim, every.max(axis=0) + rim, step)
    return joined([_tiles_of(cue, each, picture, reach) for cue, each in zip(cues, angles, strict=True)])


def _tiles_of(cue: Cue, angles: np.ndarray, picture: Panorama, reach: int) -> Tiles:
    nearness = 1 / np.linalg.norm(cue.points, axis=1)
    order, starts = _grouped([*np.floor(angles / _TILE).T, np.floor(_band(nearness) / _BANDS_AN_OCTAVE)])
    angles, nearness, weights = angles[order], nearness[order], cue.weights[order].astype(np.float32)
    columns, rows = np.rint((angles - picture.corner) / picture.step).astype(np.intp).T
    side = 2 * reach + 1
    windows, tops, lefts = sliding_window_view(picture.layers[cue.layer], (side, side)), rows - reach, columns - reach
    scores = np.empty((len(starts), side * side), np.float32)
    for tile, part in enumerate(map(slice, starts, [*starts[1:], None])):
        scores[tile] = weights[part] @ windows[tops[part], lefts[part]].reshape(-1, side * side)

    # In each tile's own standard deviations, so that one long kerb or a hedge does not outvote the rest.
    scores -= scores.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.einsum("ij,ij->i", scores, scores)) / side
    scores *= (1.5 / (spread + 0.3 * spread.mean() + 1e-6))[:, None]
    # A tile may show nothing that the camera sees. So a good fit counts much for a shift, and a bad one little against.
    scores = np.log1p(np.exp(np.minimum(scores - 1.5, 20)))
    scores -= scores.mean(axis=1, keepdims=True)
    scores *= cue.trust

    mass = np.add.reduceat(abs(weights), starts)
    centres, near, textured = (
        np.add.reduceat(each.T * abs(weights), starts, axis=-1) / mass
        for each in (angles, nearness, picture.contrast[rows, columns] > 1)
    )
    promise = cue.trust**2 * textured * np.minimum(mass / 10, 1)
    return Tiles(scores.reshape(-1, side, side), centres.T, near, promise, picture.step)


def _band(nearness: np.ndarray) -> np.ndarray:
    return np.floor(np.log2(nearness) * _BANDS_AN_OCTAVE)


def _grouped(keys: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings equal keys together, and where each group starts in it. Keys are whole, and within ±500."""
    code = sum(key.astype(np.int64) * 1000**place for place, key in enumerate(keys))
    order = np.argsort(code)
    return order, np.flatnonzero(np.diff(np.take(code, order), prepend=np.inf))
