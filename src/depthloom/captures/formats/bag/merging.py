"""Several LiDARs as one: each scan of the first, with the others' nearest in time moved into its frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from warnings import warn

import numpy as np

from depthloom.captures.formats.bag.motion import sweep_of
from depthloom.captures.formats.bag.recording import Recording
from depthloom.captures.formats.bag.topics import Topic
from depthloom.captures.formats.bag.views import require_joined
from depthloom.captures.formats.bag.world import World
from depthloom.captures.pairing import nearest_stamps
from depthloom.captures.sweep import Partner, Sweep
from depthloom.captures.transform_tree import inverted, is_known
from depthloom.errors import InputError


class Clouds:
    def __init__(self, recording: Recording, topics: Sequence[Topic], world: World | None, tolerance: float) -> None:
        self._recording, first = recording, topics[0]
        self._stamps, self._first = recording.stamps[first.name], sweep_of(recording, first)
        self._others: list[tuple[str, Sweep, np.ndarray, np.ndarray, np.ndarray]] = []
        for topic in topics[1:]:
            require_joined(recording, first.frame, topic.frame, "Record the transform, or give --depth-topic once.")
            items, is_close = pair_by_stamp(recording, first, topic, tolerance)
            then = [recording.stamps[topic.name][item] for item in items]
            mounts = recording.tree.between(first.frame, topic.frame, then, tolerance)
            placed = mounts.copy()
            if world is not None:  # the rig moves between the two scans
                here = world.place(first.frame, self._stamps, tolerance)
                moved = inverted(here) @ world.place(topic.frame, then, tolerance)
                placed = np.where(is_known(moved)[:, None, None], moved, mounts)
            placed[~is_close | ~is_known(mounts)] = np.nan
            if lacking := int((~is_known(placed)).sum()):
                message = f"{lacking} of {len(then)} scans have no partner on {topic.name}, with its transform"
                warn(f"{message}, within --tolerance {tolerance:g} s, and go without.", stacklevel=1)
            self._others.append((topic.name, sweep_of(recording, topic), items, mounts, placed))

    def sweep(self, item: int) -> Sweep:
        return replace(self._first, partners=partial(self._partners, item)) if self._others else self._first

    def _partners(self, item: int) -> list[Partner]:
        partners = []
        for topic, sweep, items, mounts, placed in self._others:
            if is_known(placed[item]):
                delay = (self._recording.stamps[topic][items[item]] - self._stamps[item]) / 1e9
                scan = self._recording.scan(topic, int(items[item]))
                partners.append(Partner(scan, sweep, delay, mounts[item], placed[item]))
        return partners


def pair_by_stamp(recording: Recording, first: Topic, other: Topic, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """For each item of `first`, the nearest of `other`, and whether it is near enough."""
    offered, is_cloud = recording.stamps[other.name], other.role == "cloud"
    if len(offered) > 1 and min(offered) == max(offered):
        remedy = "leave it out" if is_cloud else "use --image-topic none"
        raise InputError(f"every header on {other.name} has one stamp, so none pairs; {remedy}.")
    items, gaps = nearest_stamps(recording.stamps[first.name], offered)
    if gaps.min() > tolerance:
        raise InputError(
            f"no {'scan' if is_cloud else 'image'} on {other.name} is within {tolerance:g} s of a message on "
            f"{first.name}; the nearest is {gaps.min():.3g} s away. Raise --tolerance, or check that the sensors "
            "share a clock."
        )
    return items, gaps <= tolerance
