"""ROS's TF tree of coordinate frames, holding either a whole recording or the last seconds of live messages."""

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
_MAX_AGE, _MAX_SAMPLES, _MAX_LINKS = 5 * 10**9, 1000, 1000  # a live buffer's limits: ns and poses per link, links
_BEFORE, _AFTER = 4 * 10**8, 2 * 10**8  # ns of poses around a stamp that deskewing a LiDAR sweep can need

Stamps = Sequence[int] | np.ndarray


def is_world(frame: str) -> bool:
    return re.search(r"(?i)(^|[/_])(map|odom|odometry|world)($|[/_\d])", frame) is not None


class Track:
    """The timed poses of a child frame in its parent frame, each as x, y, z, qx, qy, qz, qw."""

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
        """Append a pose, unless it has huge or NaN numbers or a zero quaternion, as a lost tracker sends."""
        if all(abs(value) < 1e9 for value in pose) and 0.5 < sum(value * value for value in pose[3:]) < 2:
            self._logged.append(logged)
            self.stamps.append(stamp)
            self._poses.extend(pose)
            self.moves, self._interpolator = self.moves or self._poses[:7] != self._poses[-7:], None
        return self

    def forget(self, start: int, stop: int) -> None:
        del self.stamps[start:stop], self._logged[start:stop], self._poses[7 * start : 7 * stop]

    def part(self, indices: np.ndarray | slice, stamps: np.ndarray) -> "Track":
        """A new track with the poses at `indices`. `stamps` has one stamp for every pose of this track."""
        part, poses = Track(), np.reshape(self._poses, (-1, 7))[indices]
        part.stamps.frombytes(stamps[indices].tobytes())
        part._poses.frombytes(poses.tobytes())
        part.moves = bool((poses != poses[:1]).any())
        return part

    def during(self, spans: list[tuple[int, int]], clock: Times | None) -> list["Track"]:
        """Split into one track per span of log time. Unusable stamps are replaced using `clock`."""
        if not self.moves:
            return [self] * len(spans)
        times = self.times.restamped(clock)
        return [self.part(indices, times.stamps) for indices in times.indices_during(spans)]

    def at(self, stamps: Stamps, tolerance: float, extrapolation: float) -> np.ndarray:
        """Interpolate the poses at `stamps`, except across drop-outs. `TransformBuffer` explains the two limits."""
        if self._interpolator is None:
            poses = np.reshape(self._poses, (-1, 7))[: None if self.moves else 1]
            trajectory = Trajectory(self.stamps[: len(poses)], from_quaternion(poses[:, 3:], poses[:, :3]))
            period = np.median(np.diff(trajectory.stamps)) / 1e9 if len(trajectory.stamps) > 1 else 0
            self._interpolator = trajectory, min(max(3 * period, MAX_GAP), _TF2_CACHE)
        trajectory, gap = self._interpolator
        if not self.moves:
            return trajectory.poses.repeat(len(stamps), axis=0)
        # Where interpolation fails, extrapolate if possible, and otherwise use the nearest pose within `tolerance`.
        found = trajectory.at(stamps, 0, gap)
        for index in np.flatnonzero(~is_known(found)).tolist():
            stamp = stamps[index : index + 1]
            is_near = extrapolation > 0 and is_known(trajectory.at(stamp, extrapolation)[0])
            extended = trajectory.around(int(stamp[0]), np.zeros(1)) if is_near else None
            found[index] = (trajectory.at(stamp, tolerance) if extended is None else extended)[0]
        return found


_Links = dict[tuple[str, str], Track]  # by parent and child
_Path = list[tuple[Track, bool]]  # each link, with whether it is followed from child to parent


@dataclass
class TransformBuffer:
    tolerance: float = 0  # the most seconds between a stamp and the nearest pose, for that pose to be used
    extrapolation: float = 0  # the most seconds for which a link's motion is extrapolated beyond its poses
    static: _Links = field(default_factory=dict)
    moving: _Links = field(default_factory=dict)  # the most recently updated link is last

    def add(self, links: Iterable[Link], static: bool, logged: int | None = None) -> None:
        """Add links from /tf_static or /tf. `logged` is None for live messages, and old poses are then discarded."""
        for stamp, parent, child, pose in links:
            if static:
                if fixed := Track().add(0, pose):  # a static link replaces any earlier one with the same child
                    others = {link: each for link, each in self.static.items() if link[1] != child}
                    self.static = others | {(parent, child): fixed}
                continue
            track = self.moving.pop((parent, child), None) or Track()
            if logged is None:
                track.forget(bisect_left(track.stamps, stamp), len(track))  # drop later poses, if the clock restarted
                old = min(bisect_left(track.stamps, stamp - _MAX_AGE) - 1, len(track) - 2)
                track.forget(0, max(old, len(track) + 1 - _MAX_SAMPLES, 0))
            if track.add(stamp, pose, logged or 0):
                self.moving[parent, child] = track
            if logged is None and len(self.moving) > _MAX_LINKS:  # an object tracker may add a frame per object
                del self.moving[next(iter(self.moving))]

    def snapshot(self, frames: Iterable[str], stamp: int) -> "TransformBuffer":
        """Copy this live buffer, keeping only the poses near `stamp` of the links between `frames` and the root."""
        chains, moving = [self.above(frame) for frame in frames], {}
        for link in self.moving.keys() & {link for chain in chains for link in zip(chain[1:], chain, strict=False)}:
            track = self.moving[link]
            # Keep an extra pose at each end, and at least two, so that a stalled link still counts as moving.
            start = max(min(bisect_left(track.stamps, stamp - _BEFORE) - 1, len(track) - 2), 0)
            stop = max(bisect_left(track.stamps, stamp + _AFTER) + 1, start + 2)
            moving[link] = track.part(slice(start, stop), np.array(track.stamps))
        return replace(self, moving=moving)

    def during(self, spans: list[tuple[int, int]], clock: Times | None) -> list["TransformBuffer"]:
        """Split a recording's buffer into one buffer per span of log time."""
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
        """The ancestors of `frame` that /tf_static alone does not connect it to, nearest first."""
        fixed = _paths(self.static, frame)
        return [name for name in self.above(frame) if name not in fixed]

    def joins(self, target: str, source: str) -> bool:
        return target in _paths(self._links, source)

    def moves(self, target: str, source: str) -> bool:
        return bool(self.pose_stamps(target, source))

    def pose_stamps(self, target: str, source: str) -> Sequence[int]:
        """The stamps of the moving link with the most poses on the path between the two frames."""
        return max((track.stamps for track, _ in self._path(target, source) or () if track.moves), key=len, default=())

    def between(self, target: str, source: str, stamps: Stamps, extrapolates: bool = True) -> np.ndarray:
        """N×4×4 target_from_source for N stamps, with NaN where the transform is unknown."""
        return self._along(self._path(target, source), stamps, self.extrapolation * extrapolates)

    def fixed_around(self, frame: str) -> np.ndarray:
        """N×4×4 frame_from_other, for every other frame that is rigidly attached to `frame`, and for itself."""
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
    """The shortest path from `source` to each frame, by search, since a recorded frame may have several parents."""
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
