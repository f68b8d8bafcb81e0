"""Which of a bag's transforms and pose topics places the rig in the world."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from warnings import warn

import numpy as np

from depthloom.captures.formats.bag.recording import ODOMETRY, Recording
from depthloom.captures.transform_tree import Track, TransformTree, is_known

_WORLD = re.compile(r"(?i)(^|[/_])(map|odom|odometry|world)($|[/_\d])")
_VEHICLE = re.compile(r"(?i)base|body|chassis|link|mount")
_WISHED_FOR = re.compile(r"(?i)goal|target|initial|setpoint|command|cmd|desired|waypoint|click")
_ENOUGH = 0.9  # of the frames that the fullest source has a pose for


@dataclass(frozen=True)
class World:
    origin: str
    tree: TransformTree
    anchor: str  # the world's own frame, or the one that `track` follows
    track: Track | None = None
    is_guess: bool = False

    def place(self, frame: str, stamps: Sequence[int], tolerance: float) -> np.ndarray:
        """world_from_frame at each stamp."""
        if not frame or not self.tree.joins(self.anchor, frame):
            return np.full((len(stamps), 4, 4), np.nan)
        anchor_from_frame = self.tree.between(self.anchor, frame, stamps, tolerance)
        return anchor_from_frame if self.track is None else self.track.at(stamps, tolerance) @ anchor_from_frame

    def stamps(self, frame: str) -> list[int]:
        """Those of the quickest track that moves the frame."""
        tracks = [*self.tree.moving_tracks(self.anchor, frame), *([self.track] if self.track else [])]
        return max(tracks, key=len).stamps if tracks else []

    def without_jumps(self, frame: str) -> "World":
        """By REP 105, localisation makes a robot jump in `map`, and never in `odom` below it."""
        moving = (name for name in self.tree.above(frame) if is_world(name) and self.tree.moves(name, frame))
        return self if self.track else replace(self, anchor=next(moving, self.anchor))


def is_world(frame: str) -> bool:
    return _WORLD.search(frame) is not None


def find_world(recording: Recording, frames: Sequence[str], stamps: Sequence[int], tolerance: float) -> World | None:
    """The best source that places one of `frames` at nearly as many stamps as any does."""
    worlds = [(world, frame) for frame in dict.fromkeys(frames) if frame for world in _sources(recording, frame)]
    counts = [int(is_known(world.place(frame, stamps, tolerance)).sum()) for world, frame in worlds]
    if worlds and not any(counts):
        warn(f"the poses of {worlds[0][0].origin} are from other times than the frames, and are unused.", stacklevel=1)
    # What stands still has a pose at every stamp, so it does not compete with what moves.
    moves = [w.track.moves if w.track else w.tree.moves(w.anchor, frame) for w, frame in worlds]
    if any(moves):
        counts = [count * is_moving for count, is_moving in zip(counts, moves, strict=True)]
    for (world, _), count in zip(worlds, counts, strict=True):
        if count and count >= _ENOUGH * max(counts):
            if world.is_guess:
                warn(f"the poses are {world.origin}, a guess; if that is wrong, give --poses.", stacklevel=1)
            return world
    return None


def _sources(recording: Recording, frame: str) -> Iterator[World]:
    """Best first."""
    tree = recording.tree
    chain = tree.above(frame)
    # A map that only /tf_static holds is mostly there to please a viewer.
    tracked = [name for name in chain[::-1] if not tree.joins(name, frame, static=True)]
    for name in filter(_WORLD.search, tracked):
        yield World(f"/tf, in {name}", tree, name)
    rig = [name for name in chain if name == frame or not _WORLD.search(name)]
    body = next((name for name in rig if name.endswith("base_link")), None)
    tracks = sorted(recording.tracks.items(), key=lambda item: (recording.types[item[0][0]] != ODOMETRY, item[0]))
    for (topic, world, child), track in tracks:
        anchor = child or body or rig[-1]  # a PoseStamped does not say what it is the pose of
        is_outside = world not in rig and not _WISHED_FOR.search(topic)
        if track and is_outside and (child or len(track) > 1) and tree.joins(anchor, frame):
            origin = f"{topic}, as {anchor} in {world or 'its world'}"
            yield World(origin, tree, anchor, track, is_guess=not (child or body))
    if tracked and not _WORLD.search(root := tracked[0]) and not _VEHICLE.search(root) and tree.moves(root, frame):
        yield World(f"/tf, in {root}", tree, root)
