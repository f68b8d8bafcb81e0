"""Which job suits a capture, and its frames at the sizes that suit a mesh."""

from dataclasses import replace
from functools import partial

import numpy as np

from depthloom.captures.capture import Capture, Source
from depthloom.captures.frame import Frame, is_dense, resize_image, shows_same_view, size_of
from depthloom.captures.inputs import Inputs
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.fusion.grids import fewer_pixels, scaled, shrunk_depth
from depthloom.fusion.settings import FusedJob, Meshing
from depthloom.fusion.survey import readable, spread
from depthloom.geometry.padding import find_content
from depthloom.pipeline.priors import with_priors

# Voxels are coarser than the pixels of a larger map, which would only take longer.
MOST_PIXELS = 1_500_000
UPSAMPLED_SIDE = 640

_LOOKS = 3


def open_for_fusion(inputs: Inputs, meshing: Meshing) -> tuple[Capture, FusedJob]:
    """How a frame is put together depends on its job, so finding that may take a second opening."""
    job = meshing.job or ("complete" if meshing.prior else None)
    if meshing.prior and job != "complete":
        raise InputError(f"--prior helps to complete sparse depth, and --job is {job}; leave one of them out.")
    capture = open_inputs(inputs, "complete" if job is None else "denoise" if job == "none" else job)
    if job is None:
        job = "complete"
        if _holds_dense_maps(capture):
            capture = open_inputs(inputs, "denoise")
            job = "upsample" if all(map(_is_small, _some(capture))) else "denoise"
            capture = open_inputs(inputs, job) if job == "upsample" else capture
    if inputs.size and job in ("denoise", "none"):
        raise InputError(f"--size does not apply to the job {job}; leave it out, or give --job complete or upsample.")
    capture = with_priors(capture, meshing.prior)
    if inputs.size is None:
        capture = replace(capture, sources=[replace(s, load=partial(_fitted, s, job)) for s in capture.sources])
    return capture, job


def _some(capture: Capture) -> list[Frame]:
    return list(readable(capture, spread(capture.sources, _LOOKS)))


def _holds_dense_maps(capture: Capture) -> bool:
    def is_map(frame: Frame) -> bool:
        is_apart = frame.calibration is not None and frame.calibration.depth_camera is not None
        return frame.scan is None and (is_apart or is_dense(frame.measured))

    return any(map(is_map, _some(capture)))


def _is_small(frame: Frame) -> bool:
    """As a phone's depth is, beside its picture."""
    return frame.image is not None and 2 * max(frame.measured.shape) <= min(max(size_of(frame.image)), UPSAMPLED_SIDE)


def _fitted(source: Source, job: FusedJob) -> Frame:
    frame = source.load()
    if job == "upsample" and frame.image is not None:
        size = size_of(frame.image)
        zoom = max(UPSAMPLED_SIDE, 2 * max(frame.measured.shape)) / max(size)
        return replace(frame, image=resize_image(frame.image, scaled(size, zoom))) if zoom < 1 else frame
    if job == "complete" and frame.measured.size > MOST_PIXELS:
        size = fewer_pixels(size_of(frame.measured), MOST_PIXELS)
        camera = frame.calibration and frame.calibration.resized(size)
        frame = replace(frame, depth=shrunk_depth(frame.measured, size), calibration=camera)
    return frame if frame.image is None else replace(frame, image=_on_grid(frame.image, frame.measured))


def _on_grid(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    own = content.size if (content := find_content(depth, size_of(image))) else size_of(depth)
    if not shows_same_view(size_of(image), own):
        raise InputError(
            f"the image is {image.shape[1]}×{image.shape[0]} and the depth {own[1]}×{own[0]}, so they are not one "
            "view; give --calib with a depth_camera, or --image none."
        )
    margins = (0, depth.shape[0] - own[0]), (0, depth.shape[1] - own[1]), (0, 0)
    return np.pad(resize_image(image, own), margins, "edge")
