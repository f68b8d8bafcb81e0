"""Several cameras or drives as one capture."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.inputs import Query
from depthloom.errors import InputError


def list_cameras(query: Query, list_one: Callable[[Query], Capture]) -> Capture:
    """Lists the capture once for each --camera or --image."""
    cameras, images = query.camera or [], query.image or []
    count = max(len(cameras), len(images))
    if count < 2:
        return list_one(query)
    if any(0 < len(each) < count for each in (cameras, images)) or (query.calib and not cameras):
        raise InputError("with several cameras, give --camera for each --image, in the same order.")
    names = cameras or [image.resolve().stem for image in images]
    if len(set(names)) < count or any(Path(name).name != name or name in "..." for name in names):
        raise InputError(f"{', '.join(names)} cannot name a folder for each camera; give each a plain name of its own.")
    first, *others = (
        list_one(replace(query, camera=cameras[n : n + 1] or None, image=images[n : n + 1] or None))
        for n in range(count)
    )
    return joined(dict(zip(names, [first, *(_placed_by_rig(each, first) for each in others)], strict=True)))


def joined(captures: Mapping[str, Capture]) -> Capture:
    """One capture in time order. If there are several, each frame is renamed NAME/FRAME."""
    first, *others = parts = list(captures.values())
    if not others:
        return first
    placed = [
        (entry.nanoseconds or 0, index, replace(entry, name=f"{name}/{entry.name}"))
        for name, capture in captures.items()
        for index, entry in enumerate(capture.entries)
    ]

    def origins(part: str) -> str:
        return ", ".join(dict.fromkeys(each.origins[part] for each in parts if part in each.origins))

    def close() -> None:
        for capture in parts:
            capture.close()

    return replace(
        first,
        entries=[entry for *_, entry in sorted(placed, key=lambda item: item[:2])],
        paths=[path for capture in parts for path in capture.paths],
        origins={part: origins(part) for capture in parts for part in capture.origins},
        close=close,
    )


def _placed_by_rig(capture: Capture, first: Capture) -> Capture:
    """Poses that came from one file for all cameras are the first camera's. The rig moves them to this one."""
    leaders = {entry.name: entry for entry in first.entries if entry.world_from_camera is not None}
    shared = [(entry, leaders[entry.name]) for entry in capture.entries if entry.name in leaders]
    poses = ([np.asarray(each.world_from_camera) for each in pair] for pair in shared)
    if not shared or not all(np.array_equal(own, leaders_pose) for own, leaders_pose in poses):
        return capture  # its format has placed each camera

    def first_from_own(entry: Entry) -> np.ndarray:
        return _camera_from_points(leaders.get(entry.name, shared[0][1])) @ np.linalg.inv(_camera_from_points(entry))

    def following(entry: Entry) -> Entry:
        moment = leaders[entry.name].pose_nanoseconds if entry.name in leaders else None
        return replace(entry, pose_nanoseconds=moment, trajectory=shared[0][1].trajectory)

    return mounted(capture.with_each(following), first_from_own)


def mounted(capture: Capture, mount: Callable[[Entry], np.ndarray | None]) -> Capture:
    """Turns the poses of another sensor on the rig into the camera's. `mount` gives sensor_from_camera, if known."""
    entries, trajectory = [], None
    for entry in capture.entries:
        moved = replace(entry, world_from_camera=None, trajectory=None)
        with suppress(InputError):  # a bad calibration is reported when the frame is loaded
            if (sensor_from_camera := mount(entry)) is not None:
                trajectory = trajectory or (entry.trajectory and entry.trajectory.mounted(sensor_from_camera))
                pose = None if entry.world_from_camera is None else entry.world_from_camera @ sensor_from_camera
                moved = replace(entry, world_from_camera=pose, trajectory=entry.trajectory and trajectory)
        entries.append(moved)
    return replace(capture, entries=entries)


def _camera_from_points(entry: Entry) -> np.ndarray:
    return entry.calibration().camera_from_points if entry.calibration else np.eye(4)
