"""Choosing the frames of a capture that a rig is refined on."""

from collections.abc import Iterator
from contextlib import closing
from warnings import warn

import numpy as np

from depthloom.alignment.measurements import scan_of
from depthloom.alignment.refinement import Sighting
from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.io.units import UnknownUnitError


def sample(capture: Capture, count: int) -> tuple[list[Sighting], Calibration]:
    """Up to `count` frames from all over the capture, and the rig that they share."""
    groups: list[tuple[list[Sighting], Calibration]] = []
    for sighting, rig in _sightings(capture, count):
        if (group := next((group for group in groups if _is_same(group[1], rig)), None)) is None:
            groups.append(group := ([], rig))
        group[0].append(sighting)
    sightings, rig = max(groups, key=lambda group: len(group[0]))
    if len(groups) > 1:
        warn(
            f"the frames have {len(groups)} different calibrations, and a rig file holds one: that of "
            f"{len(sightings)} of the {sum(len(each) for each, _ in groups)} frames tried. The others are left out.",
            stacklevel=1,
        )
    return sightings, rig


def _sightings(capture: Capture, count: int) -> Iterator[tuple[Sighting, Calibration]]:
    places = np.unique(((np.arange(count) + 0.5) * len(capture) / count).astype(int))
    failures = []
    with closing(capture):
        for source in (capture.sources[place] for place in places):
            try:
                yield _sighting(source.load())
            except UnknownUnitError:
                raise
            except InputError as error:
                failures.append((source.name, error))
    if len(failures) == len(places):
        raise failures[0][1]
    for name, failure in failures:
        warn(f"frame {name} is left out: {failure}", stacklevel=1)


def _sighting(frame: Frame) -> tuple[Sighting, Calibration]:
    scan, rig = scan_of(frame), frame.calibration
    if frame.scale is not None:
        raise InputError("a reconstruction's points come from its pictures, so it has no rig to refine.")
    if scan is None or rig is None:
        raise InputError(
            "this depth map lies on its picture already, so it has no rig to refine. Give a scan, or --calib with a "
            "depth_camera and camera_from_depth."
        )
    if frame.image is None:
        raise InputError("a rig is refined against the camera's pictures; give --image.")
    if rig.camera_from_lidar is None:
        raise InputError("the calibration has no transform to refine; add a camera_from_lidar that is right to 5°.")
    return Sighting.of(scan, frame.image, rig, None if frame.scan is None else frame.velocity), rig


def _is_same(first: Calibration, second: Calibration) -> bool:
    assert first.camera_from_lidar is not None and second.camera_from_lidar is not None
    return (
        (first.size, first.lens, first.time_offset) == (second.size, second.lens, second.time_offset)
        and np.allclose(first.intrinsics, second.intrinsics, rtol=0, atol=0.1)
        and np.allclose(first.camera_from_lidar, second.camera_from_lidar, rtol=0, atol=3e-4)
    )
