"""ROS's tree of frames, for a whole recording or for the last seconds of a live graph.

Lookups give N×4×4 transforms for N stamps, with NaN where there is none.
"""

import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from depthloom.geometry.poses import MAX_GAP, Trajectory, from_quaternion, invert, is_known
from depthloom.ros.messages import Link
from depthloom.ros.stamps import Times

_TF2_CACHE = 10.0  # seconds: the longest gap that tf2 interpolates over
_KEPT, _MAX_SAMPLES, _MAX_LINKS = 5 * 10**9, 1000, 1000  # what a live buffer holds: nanoseconds, and counts
_BEFORE, _AFTER = 4 * 10**8, 2 * 10**8  # nanoseconds around a stamp that a sweep and its velocity can need

Stamps = Sequence[int] | np.ndarray


def is_world(frame: str) -> bool:
    return re.search(r"(?i)(^|[/_])(map|odom|odometry|world)($|[/_\d])", frame) is not None


class Track:
    """One frame's poses in another, each as x, y, z, qx, qy, qz, qw."""

    def __init__(self) -> None:
        self.stamps, self._logged, self._poses = array("q"), array("q"), array("d")
        self._interpolator: tuple[Trajectory, float] | None = None
        self.moves = False

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def times(self) -> Times:
        return Times(np.array(self.stamps), np.array(self._logged))

    def add(self, stamp: int, pose: Sequence[float], logged: int = 0) -> "Track":
        """Huge or NaN numbers and a zero quaternion, as a lost tracker sends, are left out."""
        if all(abs(value) < 1e9 for value in pose) and 0.5 < sum(value * value for value in pose[3:]) < 2:
            self._logged.append(logged)
            self.stamps.append(stamp)
            self._poses.extend(pose)
            self.moves, self._interpolator = self.moves or self._poses[:7] != self._poses[-7:], None
        return self

    def forget(self, start: int, stop: int) -> None:
        del self.stamps[start:stop], self._logged[start:stop], self._poses[7 * start : 7 * stop]

    def part(self, indices: np.ndarray | slice, stamps: np.ndarray) -> "Track":
        """A copy of some poses. `stamps` are those of all, and replace its own."""
        part, poses = Track(), np.reshape(self._poses, (-1, 7))[indices]
        part.stamps.frombytes(stamps[indices].tobytes())
        part._poses.frombytes(poses.tobytes())
        part.moves = bool((poses != poses[:1]).any())
        return part

    def during(self, spans: list[tuple[int, int]], clock: Times | None) -> list["Track"]:
        """Its part for each span of log time. `clock` gives it stamps, if its own are of no use."""
        if not self.moves:
            return [self] * len(spans)
        times = self.times.restamped(clock)
        return [self.part(indices, times.stamps) for indices in times.indices_during(spans)]

    def at(self, stamps: Stamps, tolerance: float, extrapolation: float) -> np.ndarray:
        """A pose that never changes holds at any time. A slow link is interpolated, and a drop-out is not.

        Beyond its poses it is extrapolated, or else the nearest serves: see `TransformBuffer` for the limits.
        """
        if self._interpolator is None:
            poses = np.reshape(self._poses, (-1, 7))[: None if self.moves else 1]
            trajectory = Trajectory(self.stamps[: len(poses)], from_quaternion(poses[:, 3:], poses[:, :3]))
            period = np.median(np.diff(trajectory.stamps)) / 1e9 if len(trajectory.stamps) > 1 else 0
            self._interpolator = trajectory, min(max(3 * period, MAX_GAP), _TF2_CACHE)
        trajectory, gap = self._interpolator
        if not self.moves:
            return trajectory.poses.repeat(len(stamps), axis=0)
        found = trajectory.at(stamps, 0, gap)
        for index in np.flatnonzero(~is_known(found)).tolist():
            stamp = stamps[index : index + 1]
            is_near = extrapolation > 0 and is_known(trajectory.at(stamp, extrapolation)[0])
            carried = trajectory.around(int(stamp[0]), np.zeros(1)) if is_near else None
            found[index] = (trajectory.at(stamp, tolerance) if carried is None else carried)[0]
        return found


_Links = dict[tuple[str, str], Track]  # by parent and child
_Path = list[tuple[Track, bool]]  # each link, with whether it is followed from child to parent


@dataclass
class TransformBuffer:
    tolerance: float = 0  # seconds within which a link's nearest pose serves
    extrapolation: float = 0  # seconds for which its motion is carried on, beyond its poses
    static: _Links = field(default_factory=dict)
    moving: _Links = field(default_factory=dict)  # the freshest is last

    def add(self, links: Iterable[Link], static: bool, logged: int | None = None) -> None:
        """From /tf_static or /tf. Without a log time they are live, and old poses are forgotten."""
        for stamp, parent, child, pose in links:
            if static:
                if fixed := Track().add(0, pose):  # it replaces the child's earlier parent
                    others = {link: each for link, each in self.static.items() if link[1] != child}
                    self.static = others | {(parent, child): fixed}
                continue
            track = self.moving.pop((parent, child), None) or Track()
            if logged is None:
                track.forget(bisect_left(track.stamps, stamp), len(track))  # if time has gone back
                old = min(bisect_left(track.stamps, stamp - _KEPT) - 1, len(track) - 2)
                track.forget(0, max(old, len(track) + 1 - _MAX_SAMPLES, 0))
            if track.add(stamp, pose, logged or 0):
                self.moving[parent, child] = track
            if logged is None and len(self.moving) > _MAX_LINKS:  # a tracker may name a frame for each thing it sees
                del self.moving[next(iter(self.moving))]

    def snapshot(self, frames: Iterable[str], stamp: int) -> "TransformBuffer":
        """Of a live buffer: a copy of what places `frames` in the moments around `stamp`."""
        chains, moving = [self.above(frame) for frame in frames], {}
        for link in self.moving.keys() & {link for chain in chains for link in zip(chain[1:], chain, strict=False)}:
            track = self.moving[link]
            # With one more pose on each side, and at least two, so that a link which has stopped shows that it moved.
            start = max(min(bisect_left(track.stamps, stamp - _BEFORE) - 1, len(track) - 2), 0)
            stop = max(bisect_left(track.stamps, stamp + _AFTER) + 1, start + 2)
            moving[link] = track.part(slice(start, stop), np.array(track.stamps))
        return replace(self, moving=moving)

    def during(self, spans: list[tuple[int, int]], clock: Times | None) -> list["TransformBuffer"]:
        """Of a recording: its part for each span of log time."""
        parts = {link: track.during(spans, clock) for link, track in self.moving.items()}
        return [
            replace(self, moving={link: each[number] for link, each in parts.items() if each[number]})
            for number in range(len(spans))
        ]

    @property
    def frames(self) -> list[str]:
        return sorted({frame for link in self._links for frame in link})

    def above(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        parents, chain = {child: parent for parent, child in self._links}, [frame]
        while chain[-1] in parents and parents[chain[-1]] not in chain:
            chain.append(parents[chain[-1]])
        return chain

    def tracked_in(self, frame: str) -> list[str]:
        """The frames above it that /tf_static alone does not reach, the nearest first."""
        fixed = _paths(self.static, frame)
        return [name for name in self.above(frame) if name not in fixed]

    def joins(self, target: str, source: str) -> bool:
        return target in _paths(self._links, source)

    def moves(self, target: str, source: str) -> bool:
        return bool(self.pose_stamps(target, source))

    def pose_stamps(self, target: str, source: str) -> Sequence[int]:
        """Those of the most frequent link that moves between the two frames."""
        return max((track.stamps for track, _ in self._path(target, source) or () if track.moves), key=len, default=())

    def between(self, target: str, source: str, stamps: Stamps, extrapolates: bool = True) -> np.ndarray:
        """target_from_source at each stamp."""
        return self._along(self._path(target, source), stamps, self.extrapolation * extrapolates)

    def fixed_around(self, frame: str) -> np.ndarray:
        """N×4×4 frame_from_other, for every frame that does not move against it."""
        still = {link: track for link, track in self._links.items() if not track.moves}
        return invert(np.concatenate([self._along(path, [0], 0) for path in _paths(still, frame).values()]))

    @property
    def _links(self) -> _Links:
        return self.moving | self.static

    def _path(self, target: str, source: str) -> _Path | None:
        return _paths(self.static, source).get(target) or _paths(self._links, source).get(target)

    def _along(self, path: _Path | None, stamps: Stamps, extrapolation: float) -> np.ndarray:
        transforms = np.full((len(stamps), 4, 4), np.nan if path is None else np.eye(4))
        for track, is_upwards in path or ():
            step = track.at(stamps, self.tolerance, extrapolation)
            transforms = (step if is_upwards else invert(step)) @ transforms
        return transforms


def _paths(links: _Links, source: str) -> dict[str, _Path]:
    """The shortest from `source` to each frame. A recording may give a frame several parents, so this is a search."""
    neighbours, paths = defaultdict(list), {source: _Path()}
    for (parent, child), track in links.items():
        neighbours[child].append((parent, track, True))
        neighbours[parent].append((child, track, False))
    for near in (queue := [source]):
        for far, track, is_upwards in neighbours[near]:
            if far not in paths:
                paths[far] = [*paths[near], (track, is_upwards)]
                queue.append(far)
    return paths
