"""One file of poses for several cameras: they are the first one's, and the rig places the others."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from depthloom.captures.listing import Entry, Listing
from depthloom.errors import InputError


def placed_by_the_first(listings: Mapping[str, Listing]) -> dict[str, Listing]:
    (name, first), *others = listings.items()
    return {name: first} | {name: _placed(listing, first) for name, listing in others}


def _placed(listing: Listing, first: Listing) -> Listing:
    leaders = {entry.name: entry for entry in first.entries if entry.world_from_camera is not None}
    shared = [(entry, leaders[entry.name]) for entry in listing.entries if entry.name in leaders]
    poses = ([np.asarray(each.world_from_camera) for each in pair] for pair in shared)
    if not shared or not all(np.array_equal(own, leaders_pose) for own, leaders_pose in poses):
        return listing  # its format has placed each camera
    entries, course = [], None
    for entry in listing.entries:
        leader = leaders.get(entry.name, shared[0][1])
        try:
            first_from_own = _mount(leader) @ np.linalg.inv(_mount(entry))
        except InputError:  # which reading the frame will report
            entries.append(replace(entry, world_from_camera=None, course=None))
            continue
        course = course or (leader.course and leader.course.mounted(first_from_own))
        pose = None if entry.world_from_camera is None else entry.world_from_camera @ first_from_own
        moment = leader.pose_nanoseconds if entry.name in leaders else None
        entries.append(replace(entry, world_from_camera=pose, pose_nanoseconds=moment, course=course))
    return replace(listing, entries=entries)


def _mount(entry: Entry) -> np.ndarray:
    mount = entry.calibration().camera_from_lidar if entry.calibration else None
    return np.eye(4) if mount is None else mount
