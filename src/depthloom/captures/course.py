"""Where something was at each moment around a frame."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from depthloom.geometry.motion import displacement, velocity_between
from depthloom.io.poses import Poses

LONGEST_GAP = 0.5  # seconds between two poses that are still interpolated
_REACH = 0.25  # seconds for which the motion is taken to go on, before the first pose and after the last
_BASELINE = 0.1  # seconds over which a velocity is taken, so that the poses' noise does not rule it
_WINDOW = 4 * 10**9
# A step over these, in metres or radians and the same a second, is a tracker that found itself again.
_LEAP, _FASTEST = np.array([0.3, 0.2]), np.array([100, 20])


class Course:
    """`read` gives stamped poses, and is called when they are first needed."""

    def __init__(self, read: Callable[[], Poses]) -> None:
        self._read = read

    def at(self, stamp: int, seconds: np.ndarray) -> np.ndarray | None:
        """The N×4×4 poses so many seconds after a stamp; None unless one unbroken stretch of poses covers them all."""
        from scipy.spatial.transform import Rotation, Slerp

        times, poses = self._stretch(stamp)
        if len(times) < 2 or seconds.min() < times[0] - _REACH or seconds.max() > times[-1] + _REACH:
            return None
        wanted = seconds.clip(times[0], times[-1])
        near = slice(max(np.searchsorted(times, wanted.min()) - 2, 0), np.searchsorted(times, wanted.max()) + 2)
        found = np.tile(np.eye(4), (len(seconds), 1, 1))
        found[:, :3, :3] = Slerp(times[near], Rotation.from_matrix(poses[near, :3, :3]))(wanted).as_matrix()
        found[:, :3, 3] = np.column_stack([np.interp(wanted, times, axis) for axis in poses[:, :3, 3].T])
        for end, beyond in ((0, seconds < wanted), (-1, seconds > wanted)):
            if beyond.any():
                apart = abs(times - times[end])
                inner = np.argmin(np.where(apart > 0, abs(apart - _BASELINE), np.inf))
                velocity = velocity_between(poses[end], poses[inner], times[inner] - times[end])
                found[beyond] = poses[end] @ displacement(velocity, (seconds - wanted)[beyond])
        return found

    def velocity(self, stamp: int, seconds: float = 0) -> np.ndarray | None:
        ends = self.at(stamp, seconds + np.array([-_BASELINE, _BASELINE]) / 2)
        return None if ends is None else velocity_between(ends[0], ends[1], _BASELINE)

    def mounted(self, mount: np.ndarray) -> "Course":
        """The course of something that has this pose on it."""
        return Course(lambda: Poses(self._tracked[1] @ mount, self._tracked[0]))

    def _stretch(self, stamp: int) -> tuple[np.ndarray, np.ndarray]:
        """The unbroken poses nearest to the stamp, and their seconds after it."""
        stamps, poses = self._tracked
        near = slice(*np.searchsorted(stamps, [stamp - _WINDOW, stamp + _WINDOW]))
        times, poses = (stamps[near] - stamp) / 1e9, poses[near]
        if len(times) < 2:
            return times, poses
        gaps = np.diff(times)
        cosines = (np.einsum("nij,nij->n", poses[1:, :3, :3], poses[:-1, :3, :3]) - 1) / 2
        steps = np.column_stack(
            [np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1), np.arccos(cosines.clip(-1, 1))]
        )
        breaks = (gaps > LONGEST_GAP) | (steps > _LEAP + _FASTEST * gaps[:, None]).any(axis=1)
        stretches = np.concatenate([[0], np.cumsum(breaks)])
        own = stretches == stretches[np.argmin(abs(times))]
        return times[own], poses[own]

    @cached_property
    def _tracked(self) -> tuple[np.ndarray, np.ndarray]:
        poses, stamps = self._read()
        assert stamps is not None
        known = np.isfinite(poses).all(axis=(1, 2))
        stamps, first = np.unique(stamps[known], return_index=True)
        return stamps, poses[known][first]
