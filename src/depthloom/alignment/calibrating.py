"""A capture in; a rig file and an overlay out."""

import sys
from contextlib import closing
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.alignment.check import scan_of
from depthloom.alignment.refinement import Observation, refine
from depthloom.alignment.report import describe, encode_overlay, is_written_overlay
from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.guard import Guard
from depthloom.io.rig_file import RIG_SUFFIXES, encode_rig, is_written_rig
from depthloom.io.units import UnknownUnitError


def calibrate_capture(inputs: Inputs, output: Path, preview: Path | None, count: int, overwrite: bool) -> list[str]:
    """Returns the lines that say what was found and written."""
    for option in ("camera", "image", "image_topic", "depth_topic"):
        if len(getattr(inputs, option) or ()) > 1:
            raise InputError(f"a rig is refined for one camera and one sensor at a time; give {flag(option)} once.")
    with closing(open_inputs(inputs, "read")) as capture:
        print(capture.summary, file=sys.stderr)
        guard = Guard(capture.files_read(), overwrite)
        guard.check("-o", output, RIG_SUFFIXES, is_written_rig)
        preview = preview or output.with_name(f"{output.stem}-overlay.png")
        guard.check("--preview", preview, [".png"], is_written_overlay)
        guard.check_folder("--preview", preview.parent)
        rig, observations = _observe(capture, count)
        try:
            found = refine(list(observations.values()), rig)
        except InputError as error:
            raise InputError(f"{error} No rig is written.") from None
        index, richest = max(observations.items(), key=lambda item: [len(each.weights) for each in item[1].features])
        image = capture.entries[index].load().image
    assert image is not None
    lines, overlay = describe(found), encode_overlay(richest, image, rig, found)
    # Again, since some seconds have passed.
    guard.check("-o", output, is_ours=is_written_rig)
    guard.check("--preview", preview, is_ours=is_written_overlay)
    remove_abandoned([output, preview])
    with atomic_path(output) as new_rig, atomic_path(preview) as new_overlay:
        new_rig.write_bytes(encode_rig(found.rig, lines))
        new_overlay.write_bytes(overlay)
    return [*lines, f"wrote {output}, {preview}"]


def _observe(capture: Capture, count: int) -> tuple[Calibration, dict[int, Observation]]:
    """The commonest rig among `count` frames from all over the capture, and those that have it, by index."""
    by_rig: dict[Calibration, dict[int, Observation]] = {}
    failures = {}
    for index in np.unique(((np.arange(count) + 0.5) * len(capture) / count).astype(int)):
        try:
            rig, observation = _observation(capture.entries[index].load())
        except UnknownUnitError:
            raise
        except InputError as error:
            failures[capture.entries[index].name] = str(error)  # the error itself would keep the frame in memory
        else:
            by_rig.setdefault(next((each for each in by_rig if _is_same(each, rig)), rig), {})[index] = observation
    if not by_rig:
        raise InputError(next(iter(failures.values())))
    for name, failure in failures.items():
        warn(f"frame {name} is left out: {failure}", stacklevel=1)
    rig = max(by_rig, key=lambda each: len(by_rig[each]))
    if len(by_rig) > 1:
        warn(
            f"the frames have {len(by_rig)} different calibrations, and a rig file holds one: that of "
            f"{len(by_rig[rig])} of the {sum(map(len, by_rig.values()))} frames tried. The others are left out.",
            stacklevel=1,
        )
    return rig, by_rig[rig]


def _observation(frame: Frame) -> tuple[Calibration, Observation]:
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
    return rig, Observation.of(scan, frame.image, rig, None if frame.scan is None else frame.velocity)


def _is_same(first: Calibration, second: Calibration) -> bool:
    return (
        (first.size, first.lens, first.time_offset) == (second.size, second.lens, second.time_offset)
        and np.allclose(first.intrinsics, second.intrinsics, rtol=0, atol=0.1)
        and np.allclose(first.camera_from_points, second.camera_from_points, rtol=0, atol=3e-4)
    )
