"""Frames from files: one, or a folder of them paired by name with images and calibrations."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from warnings import warn

from depthloom.camera import Calibration
from depthloom.errors import InputError
from depthloom.io import kitti
from depthloom.io.calibration import CALIBRATION_SUFFIXES, read_calibration
from depthloom.io.cloud import CLOUD_SUFFIXES, holds_points, read_points
from depthloom.io.depth import DEPTH_SUFFIXES, DepthMap, read_depth
from depthloom.io.image import IMAGE_SUFFIXES, read_image
from depthloom.io.pairing import by_frame_name, list_frames, pair_by_name, without_notes
from depthloom.pipeline.frame import Frame, Loaders, Source, assemble
from depthloom.pipeline.settings import Inputs, Job


def file_source(inputs: Inputs, job: Job) -> Source:
    def read(_: Collection[str]) -> Loaders:
        yield inputs.source.name, lambda: _load(inputs.source, inputs.image, given_calibration(inputs), inputs, job)

    paths = [path for path in (inputs.source, inputs.image, inputs.calib) if path]
    return Source({inputs.source.name: _suffix(inputs.source)}, read, paths, "file")


def folder_source(inputs: Inputs, job: Job) -> Source:
    inputs = _with_subfolders(inputs)
    folder, image_folder = inputs.source, inputs.image
    frames = named_frames(folder)
    files = list(frames.values())
    images = partners(files, image_folder, IMAGE_SUFFIXES) if image_folder else None
    calibrations = shared = None
    if inputs.calib and inputs.calib.is_dir() and not (inputs.calib / kitti.RAW_CAMERAS).exists():
        calibrations = partners(files, inputs.calib, CALIBRATION_SUFFIXES)
    else:
        shared = given_calibration(inputs)

    def load(path: Path) -> Frame:
        for kind, paired in (("image", images), ("calibration", calibrations)):
            if paired is not None and path not in paired:
                raise InputError(f"no {kind} has the name or the number of {path.name}; add one, or remove the frame.")
        calibration = given_calibration(inputs, calibrations[path]) if calibrations else shared
        return _load(path, images[path] if images else None, calibration, inputs, job)

    def read(names: Collection[str]) -> Loaders:
        return ((name, partial(load, path)) for name, path in frames.items() if name in names)

    paths = [path for path in (folder, image_folder, inputs.calib) if path]
    return Source({name: _suffix(path) for name, path in frames.items()}, read, paths, "folder")


def given_calibration(inputs: Inputs, path: Path | None = None) -> Calibration | None:
    path = path or inputs.calib
    return read_calibration(path, inputs.camera, rectified=inputs.rectified) if path else None


def named_frames(folder: Path) -> dict[str, Path]:
    files = without_notes(list_frames(folder, {*DEPTH_SUFFIXES, *CLOUD_SUFFIXES}))
    if not files:
        raise InputError(f"{folder} holds no depth maps or scans; give the folder that the frames are directly in.")
    return by_frame_name(files)


def _with_subfolders(inputs: Inputs) -> Inputs:
    """A folder that holds `depth/`, or KITTI's `velodyne/`, brings its own images and calibrations."""

    def first(*names: str) -> Path | None:
        return next((inputs.source / name for name in names if (inputs.source / name).is_dir()), None)

    if (frames := first("depth", "velodyne")) is None:
        return inputs
    image = inputs.image or first("image", f"image_{(inputs.camera or '2')[-1]}")
    calib = inputs.calib or (first("calib") if inputs.fov is None else None)
    return replace(inputs, source=frames, image=image, calib=calib)


def partners(frames: list[Path], folder: Path, suffixes: Collection[str]) -> dict[Path, Path]:
    own = set(frames)
    candidates = [path for path in list_frames(folder, suffixes) if path not in own]
    pairs = pair_by_name(frames, candidates)
    if not pairs:
        found = f"it has {candidates[0].name}" if candidates else f"it has no {' '.join(suffixes)} file"
        raise InputError(
            f"nothing in {folder} pairs with a frame such as {frames[0].name} ({found}); give partners the same name "
            "or number."
        )
    return pairs


def _load(path: Path, image: Path | None, calibration: Calibration | None, inputs: Inputs, job: Job) -> Frame:
    is_scan = holds_points(path, calibrated=calibration is not None or inputs.fov is not None)
    measured = read_points(path) if is_scan else read_depth(path, inputs.key)
    if isinstance(measured, DepthMap) and path.suffix.lower() == ".npy":
        rows, columns = measured.values.shape
        if 3 <= columns <= 7 and rows > 10 * columns:
            warn(f"{path} is read as a depth map {columns} pixels wide; if it is a scan, give --calib.", stacklevel=1)
    reader = partial(read_image, image, exif=inputs.exif) if image else None
    return assemble(measured, reader, calibration, inputs, job)


def _suffix(path: Path) -> str:
    return path.suffix.lower() if path.suffix.lower() in DEPTH_SUFFIXES else ".npy"
