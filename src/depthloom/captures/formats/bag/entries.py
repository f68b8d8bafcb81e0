"""One camera's frames: each measurement, with the picture whose header stamp is nearest."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from warnings import warn

import numpy as np

from depthloom.captures.formats.bag.merging import pair_by_stamp
from depthloom.captures.formats.bag.motion import courses_of
from depthloom.captures.formats.bag.views import Request, Rig, View
from depthloom.captures.formats.bag.world import World
from depthloom.captures.listing import Entry
from depthloom.captures.pairing import warn_of_unpaired
from depthloom.captures.sweep import Sweep
from depthloom.captures.transform_tree import inverted, is_known
from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.ros.messages import encoding_of


def list_entries(
    rig: Rig,
    request: Request,
    view: View,
    world: World | None,
    read: Callable[[int], DepthMap | Scan],
    sweep: Callable[[int], Sweep],
) -> list[Entry]:
    recording, sensor, pictures, camera = rig.recording, rig.sensor, request.pictures, view.camera
    stamps = recording.stamps[sensor.name]
    kept = _placed(rig, view)
    if pictures:
        items, is_close = pair_by_stamp(recording, sensor, pictures, rig.tolerance)
        partner = f"image on {pictures.name}" if request.name else "image"
        warn_of_unpaired(int((~is_close).sum()), len(stamps), partner, rig.tolerance)
        kept &= is_close
    poses = _poses(view, world, stamps, rig.tolerance)
    course, sensor_course = courses_of(view, world, rig.tolerance)
    is_integer = sensor.role != "cloud" and encoding_of(sensor.first) in ("16UC1", "mono16")
    entries, repeats = [], Counter[int]()
    for index, stamp in sorted(enumerate(stamps), key=lambda item: item[1]):
        name = f"{stamp:019d}" + (f"-{repeats[stamp]}" if repeats[stamp] else "")
        repeats[stamp] += 1
        if kept[index]:
            entry = Entry(
                f"{request.name}/{name}" if request.name else name,
                partial(read, index),
                partial(recording.picture, pictures.name, int(items[index])) if pictures else None,
                partial(_calibration, view, index) if camera.calibration else None,
                nanoseconds=stamp,
                world_from_camera=poses[index] if is_known(poses[index]) else None,
                suffix=".png" if is_integer else ".npy",
                frame_id=camera.frame,
                camera_from_frame=camera.camera_from_frame,
                picture_nanoseconds=recording.stamps[pictures.name][items[index]] if pictures else None,
                course=course,
                sweep=replace(sweep(index), course=sensor_course),
            )
            entries.append(entry)
    return entries


def _calibration(view: View, index: int) -> Calibration:
    assert view.camera.calibration is not None
    if view.camera_from_sensor is None:
        return view.camera.calibration
    return replace(view.camera.calibration, camera_from_lidar=view.camera_from_sensor[index])


def _placed(rig: Rig, view: View) -> np.ndarray:
    """Whether the transform to the camera is known at each measurement's stamp."""
    if view.camera_from_sensor is None:
        return np.ones(len(rig.recording.stamps[rig.sensor.name]), bool)
    known = is_known(view.camera_from_sensor)
    link = f"transform from {rig.sensor.frame!r} to {view.camera.frame!r}"
    if not known.any():
        raise InputError(
            f"/tf has no {link} at the stamps of {rig.sensor.name}; check that they share a clock, or give --calib a "
            "file with the transform."
        )
    if not known.all():
        warn(f"{(~known).sum()} of {len(known)} frames have no {link} on /tf, and are left out.", stacklevel=1)
    return known


def _poses(view: View, world: World | None, stamps: list[int], tolerance: float) -> np.ndarray:
    """Through the sensor if it can be, so that a calibration which corrects TF moves the camera and not the points."""
    if world is None:
        return np.full((len(stamps), 4, 4), np.nan)
    if view.camera_from_sensor is not None:
        poses = world.place(view.sensor_frame, stamps, tolerance) @ inverted(view.camera_from_sensor)
        if is_known(poses).any():
            return poses
    return world.place(view.camera.frame, stamps, tolerance) @ inverted(view.camera.camera_from_frame)
