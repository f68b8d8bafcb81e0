"""Refining a rig from some frames: its rotation, and its translation and time offset where the frames show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from depthloom.alignment.cues import Cue, find_cues
from depthloom.alignment.fitting import ROTATION, TIME, TRANSLATION, Fit, Objective
from depthloom.alignment.search import Search, search_both, search_displaced, search_rotations
from depthloom.alignment.tiles import AMPLE, Tiles, joined, promise_of, score_tiles
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.poses import displacement, velocity_between
from depthloom.geometry.scan import Scan

_WIDE_STEP, _WIDE_REACH = np.radians(0.25), 25  # 6° each way
# In standard deviations of chance: a match, its lead over any other rotation, and what more than a rotation must add.
_MATCH, _LEAD, _WORTHWHILE = 7.0, 1.5, 1.0
_SHOWN = 3.0  # standard deviations
_VAGUEST = np.radians(0.25)
_MORE = "Give more frames, from different places, with things at several distances: poles, cars, door frames."


class CannotTellError(InputError):
    """The frames do not show the rig."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """What refinement needs of one frame."""

    cues: list[Cue]
    image: np.ndarray
    velocity: np.ndarray | None  # the camera's, if the scan was moved to the picture's moment by it

    @classmethod
    def of(cls, scan: Scan, image: np.ndarray, rig: Calibration, velocity: np.ndarray | None = None) -> "Sighting":
        return cls(find_cues(scan, rig, np.radians(2)), image, velocity)

    def changed(self, transform: np.ndarray, seconds: float = 0) -> "Sighting":
        if self.velocity is not None:
            transform = displacement(self.velocity, -seconds) @ transform
        return replace(self, cues=[cue.moved(transform) for cue in self.cues])


@dataclass(frozen=True, eq=False)
class Refinement:
    rig: Calibration
    correction: np.ndarray  # 4×4: the new camera's frame from the old one's
    fit: Fit  # its change is the whole change, with what was fitted and then left out of the rig
    shown: list[int]  # the numbers of the change that the rig has
    frames: int
    match: float  # in standard deviations of chance
    is_moving: bool


def refine(sightings: Sequence[Sighting], rig: Calibration) -> Refinement:
    """`rig` states the pictures' size, and has a transform."""
    assert rig.camera_from_lidar is not None
    if not (sightings := [sighting for sighting in sightings if sighting.cues]):
        raise CannotTellError(f"the frames cannot tell the rig: too few points in view lie on an edge. {_MORE}")
    guess, frames, search = _find_match(sightings, rig)
    # The guess's translation is yet to prove itself, so changes count from its rotation alone.
    turn, made = _transform(np.r_[guess[:3], 0, 0, 0]), np.r_[0, 0, 0, guess[3:], 0]
    velocities = [sighting.velocity for sighting in sightings]
    is_moving = any(velocity is not None and velocity.any() for velocity in velocities)
    objective = Objective(frames, velocities, made)
    turned = objective.fit(objective.nearest(made + np.r_[search.best, 0], ROTATION), ROTATION)
    start = made + np.r_[search_both(joined(frames)), 0]
    full = objective.fit(start, list(range(7 if is_moving else 6)))
    is_worthwhile = full.score - turned.score > _WORTHWHILE * search.chance[1]
    rough = _pruned(objective, full) if is_worthwhile else turned
    rough = turned if rough.free == ROTATION else rough

    # Once more, from there: a tile moves as one, which holds only for a small change.
    moved = _transform(rough.change) @ turn
    frames = [_tiles(sighting.changed(moved, rough.change[TIME]), rig) for sighting in sightings]
    closer = Objective(frames, velocities, np.zeros(7))
    fine = closer.allowing_for_translation(closer.fit(np.zeros(7), rough.free))
    if (vagueness := fine.deviation[ROTATION].max()) > _VAGUEST:
        raise CannotTellError(
            f"the frames cannot tell the rig: they fix its rotation only to ±{2 * np.degrees(vagueness):.1f}°. {_MORE}"
        )

    # What is significant only once its twin is dropped may as well be the twin: at a steady speed, a shift along the
    # way and a time offset look the same.
    shown = [index for index in rough.free if index in ROTATION or _stands_alone(index, objective, rough)]
    correction = _transform(fine.change) @ moved
    change = np.r_[_rotation_vector(correction), correction[:3, 3], rough.change[TIME] + fine.change[TIME]]
    kept = np.where(np.isin(np.arange(7), shown), change, 0)
    correction[:3, 3] = kept[3:6]
    refined = replace(
        rig, camera_from_lidar=correction @ rig.camera_from_lidar, time_offset=rig.time_offset + float(kept[TIME])
    )
    deviation = np.where(np.isin(np.arange(7), rough.free), fine.deviation, full.deviation)
    fit = replace(fine, change=change, deviation=deviation)
    return Refinement(refined, correction, fit, shown, len(sightings), search.top, is_moving)


def _find_match(sightings: Sequence[Sighting], rig: Calibration) -> tuple[np.ndarray, list[Tiles], Search]:
    """A change near which scan and picture surely match, and the tiles and the search that show it."""
    wide = joined(
        [score_tiles(each.cues, each.image, rig, _WIDE_STEP, _WIDE_REACH).pooled(by_range=True) for each in sightings]
    )

    def guesses() -> Iterator[tuple[np.ndarray, float]]:
        yield search_rotations(wide).best, _MATCH
        yield np.zeros(6), _MATCH  # fine detail is lost on the wide search, which may then miss a match close by
        displaced = Objective([wide], [None], np.zeros(7)).fit(np.r_[search_displaced(wide), 0], ROTATION + TRANSLATION)
        yield displaced.change[:TIME], _MATCH + 1.5  # among so many more changes, chance goes further

    is_ambiguous = False
    for guess, needed in guesses():
        frames = [_tiles(sighting.changed(_transform(guess)), rig) for sighting in sightings]
        search = search_rotations(joined(frames))
        if search.top >= max(needed, search.rival(np.radians(1.2)) + _LEAD):
            return guess, frames, search
        is_ambiguous |= search.top >= needed
    if is_ambiguous:
        raise CannotTellError(f"the frames cannot tell the rig: several rotations fit them about as well. {_MORE}")
    if promise_of(frames) < 2 * AMPLE:
        raise CannotTellError(
            f"the frames cannot tell the rig: no rotation within 6° fits better than chance. {_MORE} Check too that "
            "the pictures are this camera's."
        )
    raise CannotTellError(
        "scan and picture match at no rotation within 6° of the rig. The pictures may be another camera's or another "
        "moment's; check --camera and the pairing of the frames, and see `depthloom project --preview`."
    )


def _pruned(objective: Objective, fit: Fit) -> Fit:
    """Hold the least significant number at 0, one after another, until all that are left are significant."""
    while extras := [index for index in fit.free if index not in ROTATION]:
        weakest = min(extras, key=lambda index: fit.significance[index])
        if fit.significance[weakest] >= _SHOWN:
            break
        free = [index for index in fit.free if index != weakest]
        fit = objective.fit(objective.nearest(fit.change, free), free)
    return fit


def _stands_alone(index: int, objective: Objective, fit: Fit) -> bool:
    twins = TRANSLATION if index == TIME else [TIME]
    return bool(objective.fit(fit.change, sorted({*fit.free, *twins})).significance[index] >= _SHOWN)


def _tiles(sighting: Sighting, rig: Calibration) -> Tiles:
    return score_tiles(sighting.cues, sighting.image, rig)


def _transform(change: np.ndarray) -> np.ndarray:
    transform = displacement(np.r_[change[:3], 0, 0, 0], 1.0)
    transform[:3, 3] = change[3:6]
    return transform


def _rotation_vector(transform: np.ndarray) -> np.ndarray:
    return velocity_between(np.eye(4), transform, 1.0)[:3]
