"""Refine a rig's rotation from several frames, and also its translation and time offset if they are observable."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthloom.alignment import search
from depthloom.alignment.features import ScanFeatures, find_features, small_grey
from depthloom.alignment.search import ROTATION, TIME, TRANSLATION, GridSearch, RigFit, TileObjective
from depthloom.alignment.tiles import MIN_EDGE_SCORE, STEP, Tiles, joined, score_tiles, summed, total_edge_score
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import apply, displacement, velocity_between
from depthloom.geometry.scan import Scan

_WIDE_STEP, _WIDE_REACH = np.radians(0.25), 25  # the coarse search tries 25 steps of 0.25°, about 6°, each way
# Minimum z-scores: of the best rotation, of its lead over the runner-up, and of the gain from fitting translation.
_MIN_MATCH, _MIN_LEAD, _MIN_GAIN = 7.0, 1.5, 1.0
_SIGNIFICANT = 3.0  # a translation or time offset is applied only if it is this many deviations or more from 0
_MAX_DEVIATION = np.radians(0.25)
_MAX_GROUPS = 12  # with more frames than this, frames of similar speed are summed, to bound memory
_MORE_FRAMES = "Give more frames, from different places, with things at several distances: poles, cars, door frames."
Groups = list[list["Observation"]]  # frames grouped by speed


class Observation(NamedTuple):
    """The data that refinement needs from one frame: scan features, a small grey image and the velocity."""

    features: list[ScanFeatures]
    grey: np.ndarray
    velocity: np.ndarray  # the camera's twist, or zeros if unknown; it turns a time offset into a displacement

    @classmethod
    def of(cls, scan: Scan, image: np.ndarray, rig: Calibration, velocity: np.ndarray | None = None) -> "Observation":
        velocity = np.zeros(6) if velocity is None else velocity
        return cls(find_features(scan, rig, np.radians(2)), small_grey(image, rig, STEP), velocity)

    def changed(self, transform: np.ndarray, seconds: float = 0) -> list[ScanFeatures]:
        """The features after the points are moved by `transform` and `seconds` are added to the rig's time offset."""
        transform = displacement(self.velocity, -seconds) @ transform
        return [each._replace(points=apply(transform, each.points)) for each in self.features]


class Refinement(NamedTuple):
    rig: Calibration
    correction: np.ndarray  # 4×4: maps points from the uncorrected camera frame to the corrected one
    fit: RigFit  # its `change` also holds the numbers that were fitted but not applied
    applied: list[int]  # the indices into `fit.change` that were applied to `rig`
    frames: int
    match: float  # the best rotation's z-score among all the rotations tried
    is_moving: bool


def refine(observations: Sequence[Observation], rig: Calibration) -> Refinement:
    """Find the correction of `rig` that best aligns scans with images. `rig.size` must be the images' size."""
    if not (observations := [each for each in observations if each.features]):
        raise _cannot_tell("too few points in view lie on an edge")
    count, by_speed = len(observations), np.argsort([np.linalg.norm(each.velocity) for each in observations])
    groups = [[observations[index] for index in part] for part in np.array_split(by_speed, min(count, _MAX_GROUPS))]
    velocities = np.array([np.mean([each.velocity for each in group], axis=0) for group in groups])
    guess, tiles, turns = _find_match(groups, rig)

    # Fit the rotation alone, and then all parameters. Refit the translation of `guess`, since it may be spurious.
    turn, scored_at = _transform(np.r_[guess[:3], 0, 0, 0]), np.r_[0, 0, 0, guess[3:], 0]
    objective, is_moving = TileObjective(tiles, velocities, count, scored_at), bool(velocities.any())
    turned = objective.fit(objective.nearest(scored_at + np.r_[turns.best, 0], ROTATION), ROTATION)
    full = objective.fit(scored_at + np.r_[search.rigid_change(joined(tiles)), 0], list(range(7 if is_moving else 6)))
    rough = _pruned(objective, full) if full.score - turned.score > _MIN_GAIN * turns.chance[1] else turned
    rough = turned if rough.free == ROTATION else rough

    # Rescore the tiles at the rough fit, since a tile's points shift together only under a small change.
    moved = _transform(rough.change) @ turn
    closer = TileObjective(_tiles(groups, rig, moved, rough.change[TIME]), velocities, count, np.zeros(7))
    fine = closer.allowing_for_translation(closer.fit(np.zeros(7), rough.free))
    if (worst := fine.deviation[ROTATION].max()) > _MAX_DEVIATION:
        raise _cannot_tell(f"they fix its rotation only to ±{2 * np.degrees(worst):.1f}°")

    applied = [index for index in rough.free if index in ROTATION or _is_unambiguous(index, objective, rough)]
    correction = _transform(fine.change) @ moved
    rotation = velocity_between(np.eye(4), correction, 1.0)[:3]
    change = np.r_[rotation, correction[:3, 3], rough.change[TIME] + fine.change[TIME]]
    kept = np.where(np.isin(np.arange(7), applied), change, 0)
    correction[:3, 3] = kept[TRANSLATION]
    time_offset = rig.time_offset + float(kept[TIME])
    rig = replace(rig, camera_from_lidar=correction @ rig.camera_from_points, time_offset=time_offset)
    deviation = np.where(np.isin(np.arange(7), rough.free), fine.deviation, full.deviation)
    fit = fine._replace(change=change, deviation=deviation)
    return Refinement(rig, correction, fit, applied, count, turns.top, is_moving)


def _find_match(groups: Groups, rig: Calibration) -> tuple[np.ndarray, list[Tiles], GridSearch]:
    """Try initial guesses until scan and image clearly match. Return that guess, its tiles and its rotation search."""
    frames = ((score_tiles(each.features, each.grey, rig, _WIDE_STEP, _WIDE_REACH) for each in part) for part in groups)
    wide = joined([summed(group).pooled() for group in frames])

    def guesses() -> Iterator[tuple[np.ndarray, float]]:
        yield search.rotations(wide).best, _MIN_MATCH
        yield np.zeros(6), _MIN_MATCH  # the coarse search can miss a match near zero, so try the rig unchanged
        objective = TileObjective([wide], np.zeros((1, 6)), 1, np.zeros(7))
        displaced = objective.fit(np.r_[search.far_translation(wide), 0], ROTATION + TRANSLATION)
        yield displaced.change[:TIME], _MIN_MATCH + 1.5  # a larger search has higher chance scores

    is_ambiguous = False
    for guess, needed in guesses():
        tiles = _tiles(groups, rig, _transform(guess))
        turns = search.rotations(joined(tiles))
        if turns.top >= max(needed, turns.runner_up(np.radians(1.2)) + _MIN_LEAD):
            return guess, tiles, turns
        is_ambiguous |= turns.top >= needed
    if is_ambiguous:
        raise _cannot_tell("several rotations fit them about as well")
    if total_edge_score(tiles) < 2 * MIN_EDGE_SCORE:
        raise _cannot_tell("no rotation within 6° fits better than chance", " Check too that they are this camera's.")
    raise InputError(
        "scan and picture match at no rotation within 6° of the rig, so none is written. The pictures may be another "
        "camera's or another moment's; check --camera, the pairing of the frames, and `depthloom project --preview`."
    )


def _cannot_tell(reason: str, advice: str = "") -> InputError:
    return InputError(f"the frames cannot tell the rig: {reason}. {_MORE_FRAMES}{advice} No rig is written.")


def _pruned(objective: TileObjective, fit: RigFit) -> RigFit:
    """Fix the least significant translation or time parameter at 0 and refit, until those left are significant."""
    while extras := [index for index in fit.free if index not in ROTATION]:
        weakest = min(extras, key=lambda index: fit.significance[index])
        if fit.significance[weakest] >= _SIGNIFICANT:
            break
        free = [index for index in fit.free if index != weakest]
        fit = objective.fit(objective.nearest(fit.change, free), free)
    return fit


def _is_unambiguous(index: int, objective: TileObjective, fit: RigFit) -> bool:
    """Whether a parameter stays significant with translation and time both free. At constant speed they look alike."""
    others = TRANSLATION if index == TIME else [TIME]
    return bool(objective.fit(fit.change, sorted({*fit.free, *others})).significance[index] >= _SIGNIFICANT)


def _tiles(groups: Groups, rig: Calibration, transform: np.ndarray, seconds: float = 0) -> list[Tiles]:
    return [summed(score_tiles(each.changed(transform, seconds), each.grey, rig) for each in group) for group in groups]


def _transform(change: np.ndarray) -> np.ndarray:
    transform = displacement(np.r_[change[:3], 0, 0, 0], 1.0)
    transform[:3, 3] = change[TRANSLATION]
    return transform
