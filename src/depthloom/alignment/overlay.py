"""A scan's edges on its picture, before a refinement and after."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from depthloom.alignment.panorama import MARKINGS
from depthloom.alignment.refinement import Refinement, Sighting
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import land
from depthloom.preview import Panel, depth_scale, draw_panels

_MARK = "Software", "depthloom calibrate"


def encode_overlay(sighting: Sighting, before: Calibration, found: Refinement) -> bytes:
    """A PNG. Only the edges are drawn, since all of a scan would hide the picture."""
    camera = replace(before, camera_from_lidar=None)
    after = sighting.changed(found.correction, found.rig.time_offset - before.time_offset)
    maps = {"before": _edges(sighting, camera), "after": _edges(after, camera)}
    scale, backdrop = depth_scale(maps["after"]), (sighting.image * 0.8).astype(np.uint8)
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


def _edges(sighting: Sighting, camera: Calibration) -> np.ndarray:
    assert camera.size is not None
    depth = np.zeros(camera.size, np.float32)
    for cue in sighting.cues:
        if cue.layer != MARKINGS:
            _, pixels, z = land(cue.points[cue.weights >= 1], camera)
            depth[pixels[:, 1], pixels[:, 0]] = z
    return depth
