"""Several LiDARs as one: each scan of the first, with the others' nearest in time moved into its frame."""

from collections.abc import Sequence
from warnings import warn

import numpy as np

from depthloom.camera.scan import Scan, merged
from depthloom.captures.formats.bag.recording import Recording
from depthloom.captures.formats.bag.topics import Topic
from depthloom.captures.formats.bag.views import require_joined
from depthloom.captures.formats.bag.world import World
from depthloom.captures.pairing import nearest_stamps
from depthloom.captures.transform_tree import inverted, is_known
from depthloom.errors import InputError


class Clouds:
    """`unit` is the metres in the points' own unit, which they keep."""

    def __init__(
        self, recording: Recording, topics: Sequence[Topic], world: World | None, tolerance: float, unit: float
    ) -> None:
        self._recording, self._first = recording, topics[0]
        self._others: list[tuple[str, np.ndarray, np.ndarray]] = []
        stamps, target = recording.stamps[self._first.name], self._first.frame
        for topic in topics[1:]:
            require_joined(recording, target, topic.frame, "Record the transform, or give --depth-topic once.")
            items, is_close = pair_by_stamp(recording, self._first, topic, tolerance)
            then = [recording.stamps[topic.name][item] for item in items]
            transforms = recording.tree.between(target, topic.frame, then, tolerance)
            if world is not None:  # the rig moves between the two scans
                moved = inverted(world.place(target, stamps, tolerance)) @ world.place(topic.frame, then, tolerance)
                transforms = np.where(is_known(moved)[:, None, None], moved, transforms)
            transforms[~is_close] = np.nan
            transforms[:, :3, 3] /= unit
            if lacking := int((~is_known(transforms)).sum()):
                message = f"{lacking} of {len(stamps)} scans have no partner on {topic.name}, with its transform"
                warn(f"{message}, within --tolerance {tolerance:g} s, and go without.", stacklevel=1)
            self._others.append((topic.name, items, transforms))

    def read(self, item: int) -> Scan:
        scans = [self._recording.scan(self._first.name, item)]
        for topic, items, transforms in self._others:
            if is_known(transform := transforms[item]):
                scans.append(self._recording.scan(topic, int(items[item])).moved(transform))
        return merged(scans)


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
