"""A look at a few frames' measurements, before any model runs: enough to test the poses and to size the volume."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from depthloom.captures.capture import Capture, Source
from depthloom.captures.frame import Frame, resize_image, size_of
from depthloom.errors import InputError
from depthloom.fusion.grids import fewer_pixels, shrunk_depth
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.projection import unproject
from depthloom.pipeline.products import metric_camera

Item = TypeVar("Item")

_PIXELS = 40_000
_ANCHORS, _MOST_SEQUENCES = 5, 8
_GAPS = (1, 4, 16, 64)  # frames from an anchor to its partners: a phone moves little in one, and a car far


@dataclass(frozen=True, eq=False)
class Sketch:
    """A small copy of a frame. Each pixel has the depth of the nearest measurement, which is `gap` pixels away."""

    name: str
    world_from_camera: np.ndarray
    camera: Calibration
    depth: np.ndarray
    gap: np.ndarray
    grey: np.ndarray | None
    focal: float  # of the frame itself

    @property
    def median(self) -> float:
        return float(np.median(self.depth[self.gap == 0]))

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """In the camera's frame, and in row order."""
        return unproject(self.depth * chosen, self.camera)


@dataclass(frozen=True)
class Survey:
    sketches: list[Sketch]
    pairs: list[tuple[Sketch, Sketch]]  # of one camera, at moments not far apart


def survey(capture: Capture) -> Survey:
    sequences = defaultdict(list)
    for source in capture.sources:
        sequences[source.name.rpartition("/")[0]].append(source.name)
    wanted, pairs = set(), set()
    for names in spread(list(sequences.values()), _MOST_SEQUENCES):
        for place in spread(range(len(names)), max(_ANCHORS // len(sequences), 2)):
            wanted.add(names[place])
            for gap in _GAPS:
                if 0 <= (other := place + gap if place + gap < len(names) else place - gap) < len(names):
                    wanted.add(names[other])
                    pairs.add((names[place], names[other]))
    found = {frame.name: _sketch(frame) for frame in readable(capture, capture.only(wanted).sources)}
    return Survey([*found.values()], [(found[a], found[b]) for a, b in sorted(pairs) if a in found and b in found])


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """The middles of `count` equal parts, or all the items if there are no more."""
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]


def readable(capture: Capture, sources: Sequence[Source]) -> Iterator[Frame]:
    """Those of `sources` that hold depth; failing them, the first that does. The run itself reports the bad ones."""
    fault, found = None, False
    try:
        for place, source in enumerate([*sources, *capture.sources]):
            if found and place >= len(sources):
                return
            try:
                frame = source.load()
                if not frame.measured.any():
                    raise InputError("it has no measurement; check the sensor's files.")
            except (InputError, PermissionError) as error:
                fault = fault or f"frame {source.name}: {error}"
            else:
                found = True
                yield frame
    finally:
        capture.close()
    if not found:
        raise InputError(f"no frame can be used; {fault}")


def _sketch(frame: Frame) -> Sketch:
    assert frame.world_from_camera is not None
    height, width = size_of(frame.measured)
    camera = replace(metric_camera(frame, "A mesh").resized((height, width)), camera_from_lidar=None)
    size = fewer_pixels((height, width), _PIXELS)
    depth = shrunk_depth(frame.measured, size)
    gap, nearest = distance_transform_edt(depth == 0, return_indices=True)
    grey = None if frame.image is None else cv2.blur(resize_image(frame.image, size).mean(2, np.float32), (3, 3))
    focal = float(camera.intrinsics[0, 0])
    return Sketch(frame.name, frame.world_from_camera, camera.resized(size), depth[tuple(nearest)], gap, grey, focal)
