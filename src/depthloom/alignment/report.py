"""A refinement in words, and as an overlay of the scan's edges on an image."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from depthloom.alignment.features import MARKINGS, ScanFeatures
from depthloom.alignment.fitting import TIME, TRANSLATION
from depthloom.alignment.refinement import Observation, Refinement
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land
from depthloom.preview import Panel, depth_scale, draw_panels

_MARK = "Software", "depthloom calibrate"
_AXES = "x (pitch)", "y (yaw)", "z (roll)", "x", "y", "z"


def describe(found: Refinement) -> list[str]:
    """Each ± is two standard deviations."""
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


def encode_overlay(observation: Observation, image: np.ndarray, before: Calibration, found: Refinement) -> bytes:
    """A PNG. Only the edges are drawn, since all of a scan would hide the image."""
    camera = replace(before, camera_from_lidar=None)
    after = observation.changed(found.correction, found.rig.time_offset - before.time_offset)
    maps = {"before": _edges(observation.features, camera), "after": _edges(after, camera)}
    scale, backdrop = depth_scale(maps["after"]), (image * 0.8).astype(np.uint8)
    page = draw_panels([Panel(f"The scan's edges, {name}", each, scale, backdrop) for name, each in maps.items()])
    stream, notes = BytesIO(), PngInfo()
    notes.add_text(*_MARK)
    page.save(stream, "PNG", pnginfo=notes, compress_level=3)
    return stream.getvalue()


def is_written_overlay(path: Path) -> bool:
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
