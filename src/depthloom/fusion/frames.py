"""Prepare frames for fusion: choose the job, limit their resolution, and sample thumbnails to plan the volume."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from depthloom.captures.capture import Capture, Entry, spread
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.fusion.settings import FusedJob
from depthloom.geometry import maps
from depthloom.geometry.maps import is_dense, resize_image, scaled, size_of
from depthloom.geometry.projection import unproject
from depthloom.pipeline.products import metric_camera

mesh_camera = partial(metric_camera, purpose="A mesh")

# Limits on a completed map's area and an upsampled map's longer side. More pixels cost time and add no mesh detail.
MOST_PIXELS, UPSAMPLED_SIDE = 1_500_000, 640

_THUMBNAIL_PIXELS = 40_000
# Gaps between the two frames of a pose test. A car gives enough baseline in 1 frame; a hand-held phone needs many.
_PAIR_GAPS = (1, 4, 16, 64)


def default_job(recorded: Capture) -> FusedJob:
    if not recorded.holds_maps:
        return "complete"
    capture = recorded.prepared("denoise")
    frames = list(readable(capture, spread(capture.entries, 3)))
    if not any(is_dense(each.measured) or (each.calibration and each.calibration.depth_camera) for each in frames):
        return "complete"
    # Upsample only small depth maps of at most half the image's size, such as a phone's.
    sides = [(max(each.measured.shape), 0 if each.image is None else max(size_of(each.image))) for each in frames]
    return "upsample" if all(2 * depth <= min(image, UPSAMPLED_SIDE) for depth, image in sides) else "denoise"


def sized_for_mesh(frame: Frame, job: FusedJob) -> Frame:
    """Shrink the frame to the resolution that a mesh needs. Unless `job` is "upsample", fit the image to the depth."""
    image = frame.image
    if job == "upsample" and image is not None:
        zoom = max(UPSAMPLED_SIDE, 2 * max(frame.measured.shape)) / max(size_of(image))
        return replace(frame, image=resize_image(image, scaled(size_of(image), min(zoom, 1))))
    if job == "complete" and frame.measured.size > MOST_PIXELS:
        depth = _shrunk(frame.measured, MOST_PIXELS)
        frame = replace(frame, depth=depth, calibration=frame.calibration and frame.calibration.resized(size_of(depth)))
    if image is None:
        return frame
    size = size_of(frame.measured)
    unpadded = content.size if (content := maps.find_content(frame.measured, size_of(image))) else size
    if not maps.shows_same_view(size_of(image), unpadded):
        raise InputError(
            f"the image is {image.shape[1]}×{image.shape[0]} and the depth {unpadded[1]}×{unpadded[0]}, so they are "
            "not one view; give --calib with a depth_camera, or --image none."
        )
    margins = (0, size[0] - unpadded[0]), (0, size[1] - unpadded[1]), (0, 0)
    return replace(frame, image=np.pad(resize_image(image, unpadded), margins, "edge"))


class Thumbnail:
    """A low-resolution frame. Per pixel, `depth` is the nearest measurement and `gap` its distance in pixels."""

    def __init__(self, frame: Frame) -> None:
        assert frame.world_from_camera is not None
        self.name, self.world_from_camera = frame.name, frame.world_from_camera
        camera = replace(mesh_camera(frame).resized(size_of(frame.measured)), camera_from_lidar=None)
        depth = _shrunk(frame.measured, _THUMBNAIL_PIXELS)
        self.gap, nearest = distance_transform_edt(depth == 0, return_indices=True)
        self.depth, self.median = depth[tuple(nearest)], float(np.median(depth[depth > 0]))
        self.camera, self.full_size_focal = camera.resized(size_of(depth)), float(camera.intrinsics[0, 0])
        image = None if frame.image is None else resize_image(frame.image, size_of(depth))
        self.grey = None if image is None else cv2.blur(image.mean(2, np.float32), (3, 3))

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """The 3D points of the pixels in the mask `chosen`, in camera coordinates and row-major order."""
        return unproject(self.depth * chosen, self.camera)


class Survey:
    """Thumbnails sampled across a capture. `pairs` holds nearby frames of the same camera, for checking the poses."""

    def __init__(self, capture: Capture) -> None:
        sequences, pairs = capture.sequences(), set()
        for entries in spread(sequences, 8):
            for first in spread(range(len(entries)), max(5 // len(sequences), 2)):
                others = [first + gap if first + gap < len(entries) else first - gap for gap in _PAIR_GAPS]
                pairs |= {(entries[first].name, entries[other].name) for other in (first, *others) if other >= 0}
        wanted = capture.only({name for _, name in pairs}).entries
        found = {frame.name: Thumbnail(frame) for frame in readable(capture, wanted)}
        self.thumbnails = list(found.values())
        self.pairs = [(found[a], found[b]) for a, b in sorted(pairs) if a != b and a in found and b in found]
        self.typical_depth = float(np.median([each.median for each in self.thumbnails]))


def readable(capture: Capture, entries: Sequence[Entry]) -> Iterator[Frame]:
    """Yield the `entries` that load and have depth; if none does, the capture's first usable frame, or else raise."""
    fault, found = None, False
    with closing(capture):
        for index, entry in enumerate([*entries, *capture.entries]):
            if found and index >= len(entries):
                return
            try:
                frame = entry.load()
                if not frame.measured.any():
                    raise InputError("it has no measurement; check the sensor's files.")
            except (InputError, PermissionError) as error:
                fault = fault or f"frame {entry.name}: {error}"
            else:
                found = True
                yield frame
    if not found:
        raise InputError(f"no frame can be used; {fault}")


def spans(capture: Capture, names: Collection[str]) -> str:
    """Count the frames in `names`, and list them with each run of neighbours as "first to last"."""
    ordered, names = [entry.name for entries in capture.sequences() for entry in entries], {*names}
    runs = [list(run) for is_named, run in groupby(ordered, names.__contains__) if is_named]
    listed = ", ".join(run[0] + f" to {run[-1]}" * (len(run) > 1) for run in runs[:20]) + ", ..." * (len(runs) > 20)
    return f"{len(names)} of {len(capture)} frames ({listed})"


def _shrunk(depth: np.ndarray, most_pixels: int) -> np.ndarray:
    size = scaled(size_of(depth), min(math.sqrt(most_pixels / depth.size), 1))
    return maps.resize_nearest(depth, size) if is_dense(depth) else maps.resize_sparse(depth, size)
