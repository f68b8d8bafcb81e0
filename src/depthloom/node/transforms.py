"""The last few seconds of TF."""

import threading
from collections import deque
from collections.abc import Iterable
from itertools import dropwhile
from types import SimpleNamespace
from typing import Any

import numpy as np

from depthloom.captures.course import Course
from depthloom.captures.formats.bag.world import is_world
from depthloom.captures.transform_tree import TransformTree, inverted, is_known
from depthloom.io.poses import Poses
from depthloom.ros.messages import frame_of, stamp_of

_KEPT, _MOST_SAMPLES, _MOST_FRAMES = 5 * 10**9, 1000, 1000
_BEFORE, _AFTER = 4 * 10**8, 2 * 10**8  # nanoseconds around a stamp that a sweep and its velocity can need


class Transforms:
    """One thread adds, and another looks up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._static: dict[str, Any] = {}  # a TransformStamped for each child frame
        self._samples: dict[str, deque[tuple[int, Any]]] = {}  # by rising stamp; the freshest frame is last

    def add(self, message: Any, static: bool) -> None:
        with self._lock:
            for link in message.transforms:
                child = link.child_frame_id.lstrip("/")
                if static:
                    self._static[child] = link
                else:
                    self._add_sample(child, link)

    def tree(self, frames: Iterable[str], stamp: int) -> TransformTree:
        """All that is static, and what /tf has above `frames` for the moments around `stamp`."""
        with self._lock:
            static = list(self._static.values())
            children = {child for frame in frames for child in self._above(frame) if child in self._samples}
            moving = [link for child in children for link in _around(self._samples[child], stamp)]
        tree = TransformTree()
        tree.add(SimpleNamespace(transforms=static), static=True)
        tree.add(SimpleNamespace(transforms=moving), static=False)
        return tree

    def fixed_frame(self, frame: str) -> str | None:
        """The nearest world that /tf tracks `frame` in. By REP 105 that is odom, which never jumps as a map may."""
        with self._lock:
            tracked = list(dropwhile(self._static.__contains__, self._above(frame)))[1:]
        return next(filter(is_world, tracked), None)

    def _add_sample(self, child: str, link: Any) -> None:
        stamp, samples = stamp_of(link), self._samples.pop(child, None) or deque(maxlen=_MOST_SAMPLES)
        if samples and frame_of(samples[-1][1]) != frame_of(link):
            samples.clear()
        while samples and samples[-1][0] >= stamp:  # time has gone back
            samples.pop()
        while len(samples) > 2 and samples[1][0] < stamp - _KEPT:
            samples.popleft()
        samples.append((stamp, link))
        self._samples[child] = samples
        if len(self._samples) > _MOST_FRAMES:  # a tracker may name a new frame for each thing that it sees
            del self._samples[next(iter(self._samples))]

    def _above(self, frame: str) -> list[str]:
        chain = [frame]
        while True:
            samples = self._samples.get(chain[-1])
            link = self._static.get(chain[-1], samples[-1][1] if samples else None)
            if link is None or frame_of(link) in chain:
                return chain
            chain.append(frame_of(link))


def follow(
    tree: TransformTree, world: str, frame: str, camera_from_frame: np.ndarray, stamp: int
) -> tuple[np.ndarray, Course] | None:
    """The pose and the course of a camera on `frame`. TF is never waited for: its last motion is carried on."""
    if not tree.joins(world, frame):
        return None

    def poses_at(stamps: list[int]) -> np.ndarray:
        return tree.between(world, frame, stamps, 0) @ inverted(camera_from_frame)

    def read() -> Poses:
        tracked = {each for track in tree.moving_tracks(world, frame) for each in track.stamps}
        stamps = sorted(tracked or (stamp - _AFTER, stamp + _AFTER))
        return Poses(poses_at(stamps), np.array(stamps, np.int64))

    course, exact = Course(read), poses_at([stamp])
    poses = exact if is_known(exact[0]) else course.at(stamp, np.zeros(1))
    return None if poses is None else (poses[0], course)


def _around(samples: deque[tuple[int, Any]], stamp: int) -> list[Any]:
    """With one more on each side, and at least two, so that a link which has stopped still shows that it moved."""
    chosen: list[Any] = []
    for time, link in reversed(samples):
        if time > stamp + _AFTER:
            del chosen[:-1]
        chosen.append(link)
        if time < stamp - _BEFORE and len(chosen) > 1:
            break
    return chosen
