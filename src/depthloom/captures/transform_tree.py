"""ROS's tree of frames, over a whole recording. Transforms come as N×4×4, NaN at a stamp where there is none."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from depthloom.captures.course import LONGEST_GAP
from depthloom.captures.trajectory import poses_at
from depthloom.io.poses import Poses
from depthloom.ros.messages import frame_of, stamp_of, to_pose

_TF_CACHE = 10.0  # seconds: the longest gap that tf2 interpolates over

Link = tuple[str, str]  # parent, child


class Track:
    """One frame's poses in another."""

    def __init__(self) -> None:
        self._stamps, self._poses = array("q"), array("d")

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, stamp: int, pose: Sequence[float]) -> None:
        """`pose` is x, y, z, qx, qy, qz, qw. One that is no pose, as a lost tracker sends, is left out."""
        if all(abs(value) < 1e9 for value in pose) and 0.5 < sum(value * value for value in pose[3:]) < 2:
            self._stamps.append(stamp)
            self._poses.extend(pose)

    @property
    def stamps(self) -> list[int]:
        return self._stamps.tolist()

    @property
    def moves(self) -> bool:
        return bool(np.ptp(np.reshape(self._poses, (-1, 7)), axis=0).any())

    def at(self, stamps: Sequence[int], tolerance: float) -> np.ndarray:
        """One that never changes holds at any time. A slow one is interpolated, and a drop-out is not."""
        poses = np.reshape(self._poses, (-1, 7))
        if not self.moves:
            return np.repeat(to_matrices(poses[:1]), len(stamps), axis=0)
        times = np.array(self._stamps, np.int64)
        periods = (np.diff(np.unique(times)) / 1e9).tolist()
        gap = min(max(3 * median(periods or [0]), LONGEST_GAP), _TF_CACHE)
        found = poses_at(Poses(to_matrices(poses), times), stamps, tolerance, gap)
        return np.array([np.full((4, 4), np.nan) if pose is None else pose for pose in found])


class TransformTree:
    def __init__(self) -> None:
        self._static: dict[str, tuple[str, Track]] = {}
        self._moving: dict[Link, Track] = defaultdict(Track)

    def add(self, message: Any, static: bool) -> None:
        """A TFMessage, from /tf_static or /tf."""
        for link in message.transforms:
            parent, child, pose = frame_of(link), link.child_frame_id.lstrip("/"), to_pose(link.transform)
            if static:
                self.fix(parent, child, pose)
            else:
                self._moving[parent, child].add(stamp_of(link), pose)

    def fix(self, parent: str, child: str, pose: Sequence[float]) -> None:
        track = Track()
        track.add(0, pose)
        if track:
            self._static[child] = parent, track

    @property
    def frames(self) -> list[str]:
        return sorted({frame for link in self._links(True) for frame in link})

    def above(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        parents, chain = {child: parent for parent, child in self._links(True)}, [frame]
        while chain[-1] in parents and parents[chain[-1]] not in chain:
            chain.append(parents[chain[-1]])
        return chain

    def joins(self, target: str, source: str, static: bool = False) -> bool:
        """If `static`, by /tf_static alone."""
        return self._search(target, source, not static) is not None

    def moves(self, target: str, source: str) -> bool:
        return bool(self.moving_tracks(target, source))

    def moving_tracks(self, target: str, source: str) -> list[Track]:
        return [track for track, _ in self._path(target, source) if track.moves] if self.joins(target, source) else []

    def between(self, target: str, source: str, stamps: Sequence[int], tolerance: float) -> np.ndarray:
        """target_from_source at each stamp, for frames that are joined."""
        transforms = np.repeat(np.eye(4)[None], len(stamps), axis=0)
        for track, is_upwards in self._path(target, source):
            step = track.at(stamps, tolerance)
            transforms = (step if is_upwards else inverted(step)) @ transforms
        return transforms

    def fixed_around(self, frame: str) -> list[np.ndarray]:
        """frame_from_other, for every other frame that does not move against it."""
        found, links = {frame: np.eye(4)}, self._neighbours(True)
        for near in (queue := [frame]):
            for far, track, is_upwards in links[near]:
                if far not in found and not track.moves:
                    step = track.at([0], 0)
                    found[far] = found[near] @ (inverted(step) if is_upwards else step)[0]
                    queue.append(far)
        return list(found.values())[1:]

    def _links(self, with_moving: bool) -> dict[Link, Track]:
        moving = {link: track for link, track in self._moving.items() if track and with_moving}
        return moving | {(parent, child): track for child, (parent, track) in self._static.items()}

    def _neighbours(self, with_moving: bool) -> dict[str, list[tuple[str, Track, bool]]]:
        neighbours = defaultdict(list)
        for (parent, child), track in self._links(with_moving).items():
            neighbours[child].append((parent, track, True))
            neighbours[parent].append((child, track, False))
        return neighbours

    def _path(self, target: str, source: str) -> list[tuple[Track, bool]]:
        path = self._search(target, source, False) or self._search(target, source, True)
        assert path is not None
        return path

    def _search(self, target: str, source: str, with_moving: bool) -> list[tuple[Track, bool]] | None:
        """The fewest links from `source`, each with whether it is followed from child to parent."""
        paths: dict[str, list[tuple[Track, bool]]] = {source: []}
        links = self._neighbours(with_moving)
        for near in (queue := [source]):
            for far, track, is_upwards in links[near]:
                if far not in paths:
                    paths[far] = [*paths[near], (track, is_upwards)]
                    queue.append(far)
        return paths.get(target)


def to_matrices(poses: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    matrices = np.repeat(np.eye(4)[None], len(poses), axis=0)
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3]
    return matrices


def inverted(transforms: np.ndarray) -> np.ndarray:
    inverse = transforms.copy()
    inverse[..., :3, :3] = np.swapaxes(transforms[..., :3, :3], -1, -2)
    inverse[..., :3, 3:] = -inverse[..., :3, :3] @ transforms[..., :3, 3:]
    return inverse


def is_known(transforms: np.ndarray) -> np.ndarray:
    return np.isfinite(transforms).all(axis=(-1, -2))
