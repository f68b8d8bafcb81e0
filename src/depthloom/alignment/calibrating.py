"""The `calibrate` command: refine a capture's LiDAR-to-camera transform, and write a rig file and an overlay."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from warnings import warn

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from depthloom.alignment.check import scan_of
from depthloom.alignment.features import MARKINGS, ScanFeatures
from depthloom.alignment.refinement import Observation, Refinement, refine
from depthloom.alignment.search import TIME, TRANSLATION
from depthloom.captures.capture import Capture, spread
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs, flag
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.io.calibration import RIG_SUFFIXES, encode_rig, is_written_rig
from depthloom.io.guard import Guard
from depthloom.io.units import UnknownUnitError
from depthloom.preview import Panel, depth_scale, draw_panels

_MARK = "Software", "depthloom calibrate"  # a PNG text field that marks an overlay as ours, and so safe to overwrite
_AXES = "x (pitch)", "y (yaw)", "z (roll)", "x", "y", "z"


def calibrate_capture(inputs: Inputs, output: Path, preview: Path | None, count: int, overwrite: bool) -> list[str]:
    """Refine the rig from `count` frames, write the rig file and the overlay, and return the report's lines."""
    for option in ("camera", "image", "image_topic", "depth_topic"):
        if len(getattr(inputs, option) or ()) > 1:
            raise InputError(f"a rig is refined for one camera and one sensor at a time; give {flag(option)} once.")
    with closing(open_inputs(inputs, "read")) as capture:
        print(capture.summary, file=sys.stderr)
        guard = Guard(capture.files_read(), overwrite)
        guard.check("-o", output, RIG_SUFFIXES, is_written_rig)
        preview = preview or output.with_name(f"{output.stem}-overlay.png")
        guard.check("--preview", preview, [".png"], _is_written_overlay)
        guard.check_folder("--preview", preview.parent)
        rig, observations = _observe(capture, count)
        found = refine(list(observations.values()), rig)
        index, richest = max(observations.items(), key=lambda item: [len(each.weights) for each in item[1].features])
        image = capture.entries[index].load().image
    assert image is not None
    lines, overlay = describe(found), _draw_overlay(richest, image, rig, found)
    notes = PngInfo()
    notes.add_text(*_MARK)
    # Check again: another program may have written there meanwhile.
    guard.check("-o", output, is_ours=is_written_rig)
    guard.check("--preview", preview, is_ours=_is_written_overlay)
    remove_abandoned([output, preview])
    with atomic_path(output) as new_rig, atomic_path(preview) as new_overlay:
        new_rig.write_bytes(encode_rig(found.rig, lines))
        Image.fromarray(overlay).save(new_overlay, "PNG", pnginfo=notes, compress_level=3)
    return [*lines, f"wrote {output}, {preview}"]


def _observe(capture: Capture, count: int) -> tuple[Calibration, dict[int, Observation]]:
    """Sample `count` frames evenly. Return their commonest calibration, and its frames' observations by index."""
    by_rig: dict[Calibration, dict[int, Observation]] = {}
    failures = {}
    for index in spread(range(len(capture)), count):
        try:
            rig, observation = _observation(capture.entries[index].load())
        except UnknownUnitError:
            raise
        except InputError as error:
            failures[capture.entries[index].name] = str(error)  # a stored traceback would keep the frame in memory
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


def describe(found: Refinement) -> list[str]:
    """The lines of the report on a refinement. Each ± is two standard deviations."""
    change, margin, count = found.fit.change, 2 * found.fit.deviation, found.frames
    angles, margins = np.degrees(change[:3]), np.degrees(margin[:3])
    turns = ", ".join(f"{angles[i]:+.2f}° ± {margins[i]:.2f}° about {_AXES[i]}" for i in range(3))
    verdict = "; the rig was right to within that" if (abs(angles) <= margins).all() else ""
    moves = [f"{change[i]:+.3f} ± {margin[i]:.3f} m along {_AXES[i]}" for i in TRANSLATION if i in found.applied]
    moved = f"points moved by {', '.join(moves)}" + "; the rest is kept" * (len(moves) < 3)
    lines = [
        f"match: {found.match:.0f} standard deviations above chance, on {count} frame{'s' * (count > 1)}",
        f"rotation: turned by {np.linalg.norm(angles):.2f}°: {turns}{verdict}",
        f"translation: {moved if moves else 'kept; the frames show no change'}",
    ]
    if TIME in found.applied:
        lines.append(f"time offset: changed by {1000 * change[TIME]:+.0f} ± {1000 * margin[TIME]:.0f} ms")
    elif found.rig.depth_camera is None:
        reason = "the frames show no change" if found.is_moving else "it shows only in motion, with known poses"
        lines.append(f"time offset: kept; {reason}")
    if left_out := [
        f"a time offset of {change[i]:+.3f} s" if i == TIME else f"a move of {change[i]:+.2f} m along {_AXES[i]}"
        for i in found.fit.free
        if i not in found.applied
    ]:
        lines.append(
            f"left out: {' and '.join(left_out)} would fit better, but at a steady speed a translation and a time "
            "offset look the same. Frames at several speeds, or at rest, tell them apart."
        )
    return lines


def _draw_overlay(observation: Observation, image: np.ndarray, before: Calibration, found: Refinement) -> np.ndarray:
    """Draw the scan's edges on the image, before and after refinement. Drawing every point would hide the image."""
    camera = replace(before, camera_from_lidar=None)
    after = observation.changed(found.correction, found.rig.time_offset - before.time_offset)
    maps = {"before": _edges(observation.features, camera), "after": _edges(after, camera)}
    scale, backdrop = depth_scale(maps["after"]), (image * 0.8).astype(np.uint8)
    return draw_panels([Panel(f"The scan's edges, {name}", each, scale, backdrop) for name, each in maps.items()])


def _is_written_overlay(path: Path) -> bool:
    try:
        with Image.open(path, formats=("PNG",)) as picture:
            return bool(picture.info.get(_MARK[0]) == _MARK[1])
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _edges(features: list[ScanFeatures], camera: Calibration) -> np.ndarray:
    assert camera.size is not None
    depth = np.zeros(camera.size, np.float32)
    for each in features:
        if each.layer != MARKINGS:
            _, pixels, z = land(each.points[each.weights >= 1], camera)
            depth[pixels[:, 1], pixels[:, 0]] = z
    return depth
