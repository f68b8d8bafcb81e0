"""A frame: depth on a camera's grid, whatever the sensor gave."""

from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from warnings import warn

import numpy as np

from depthloom.camera.calibration import Calibration, Size
from depthloom.camera.projection import project, unproject
from depthloom.errors import InputError
from depthloom.io.depth import DepthMap
from depthloom.io.units import PRESETS, UnknownUnitError
from depthloom.pipeline.settings import Inputs, Job

ImageReader = Callable[[Size | None], np.ndarray]  # given a size that shows which way up the image belongs


@dataclass(frozen=True)
class Frame:
    depth: np.ndarray  # float32, 0 where not measured; in metres, or as stored if `unit` is None
    unit: float | None = 1.0  # metres per stored step
    stored: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    image: np.ndarray | None = None
    camera: Calibration | None = None  # with its size
    stamp: int = 0  # a bag's header, in nanoseconds
    frame_id: str = ""
    prior: np.ndarray | None = None  # a monocular network's map, as stored


@dataclass(frozen=True)
class Dense:
    """What became of a frame, in the unit of its depth."""

    depth: np.ndarray
    uncertainty: np.ndarray | None = None
    sky: np.ndarray | None = None  # the chance of it

    @property
    def is_sky(self) -> np.ndarray:
        return np.zeros(self.depth.shape, bool) if self.sky is None else self.sky > 0.5


Loaders = Generator[tuple[str, Callable[[], Frame]], None, None]


@dataclass(frozen=True)
class Source:
    suffixes: dict[str, str]  # each frame's name, in order, with the depth format that suits it
    read: Callable[[Collection[str]], Loaders]  # a loader for each named frame, to be called before the next is taken
    paths: list[Path]  # the files and folders that are read, and so must not be written
    kind: Literal["file", "folder", "bag"]


def assemble(
    measured: DepthMap | np.ndarray,
    read_image: ImageReader | None,
    calibration: Calibration | None,
    inputs: Inputs,
    job: Job,
) -> Frame:
    """Make a frame from a depth map or from N×3 points."""
    if not isinstance(measured, DepthMap):
        return _from_scan(measured, read_image, calibration, inputs, job)
    unit = inputs.unit or (None if measured.is_integer else 1.0)
    depth = measured.values * np.float32(unit or 1)
    if not depth.any():
        raise InputError(
            "the depth has no valid point: every value is 0, negative, NaN or infinite. Check the file and the sensor."
        )
    if calibration is not None and calibration.depth_camera is not None:
        if unit is None:
            raise UnknownUnitError(depth, "Moving depth to the colour camera")
        own = _fit(calibration.depth_camera, [_size_of(depth)])
        image, camera = _target(read_image, calibration, inputs)
        assert own.size is not None and camera.size is not None
        # Upsampling wants a small dense map, not the same points scattered over a large one.
        zoom = min(own.intrinsics[0, 0] / camera.intrinsics[0, 0], 1) if job == "upsample" else 1
        grid = camera.resized((max(round(camera.size[0] * zoom), 1), max(round(camera.size[1] * zoom), 1)))
        depth = project(unproject(depth, own), grid, drop_hidden=True)
        return Frame(depth, unit, measured.encoding, image, camera)
    if job == "project":
        raise InputError(
            "a depth map is projected only if the calibration has a depth_camera; add one, or give a scan."
        )

    image = read_image(_size_of(depth)) if read_image else None
    sizes = [_size_of(depth)] if image is None else [_size_of(image), _size_of(depth)]
    if inputs.fov is not None:
        calibration = Calibration.from_fov(inputs.fov, sizes[0])
    return Frame(depth, unit, measured.encoding, image, calibration and _fit(calibration, sizes))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    if _size_of(image) == size:
        return image
    import cv2

    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if size[1] < image.shape[1] else cv2.INTER_LINEAR)


def warn_unless_metres(depth: np.ndarray) -> None:
    if np.count_nonzero(depth > 500) > np.count_nonzero(depth) / 2:
        warn("most of the depth is beyond 500 m; if the input is in millimetres, give --unit mm.", stacklevel=1)


def _from_scan(
    points: np.ndarray, read_image: ImageReader | None, calibration: Calibration | None, inputs: Inputs, job: Job
) -> Frame:
    if job == "upsample":
        raise InputError("upsample takes a depth map, and this is a point cloud; use `depthloom complete`.")
    if inputs.unit in (PRESETS["kitti"], PRESETS["tum"]):
        raise InputError("--unit describes the input, and a scan is not stored in that unit; did you mean --out-unit?")
    image, camera = _target(read_image, calibration, inputs)
    depth = project(points * (inputs.unit or 1.0), camera, drop_hidden=inputs.drop_hidden)
    # These mistakes can leave some points in view, so that the projection does not fail.
    if camera.camera_from_lidar is None:
        warn("no camera_from_lidar is given, so the points are taken to be in the camera's frame.", stacklevel=1)
    elif (offset := np.linalg.norm(camera.camera_from_lidar[:3, 3])) > 20:
        warn(f"the camera is {offset:.4g} m from the scan's origin; is the transform in metres?", stacklevel=1)
    warn_unless_metres(depth)
    return Frame(depth, image=image, camera=camera)


def _target(
    read_image: ImageReader | None, calibration: Calibration | None, inputs: Inputs
) -> tuple[np.ndarray | None, Calibration]:
    """The image and the camera that points are projected into, both at --size if that is given."""
    if calibration is None and inputs.fov is None:
        raise InputError("a point cloud needs a calibration to be projected; give --calib.")
    image = read_image(_implied_size(calibration) if calibration else None) if read_image else None
    size = _size_of(image) if image is not None else (calibration and calibration.size) or inputs.size
    if size is None:
        raise InputError("the calibration does not give the image's size; add --image, or --size WxH.")
    camera = _fit(calibration or Calibration.from_fov(inputs.fov or 0, size), [size])
    if inputs.size is None:
        return image, camera
    return None if image is None else resize_image(image, inputs.size), camera.resized(inputs.size)


def _fit(calibration: Calibration, sizes: list[Size]) -> Calibration:
    """Settle which of `sizes` a calibration describes. Where it does not say, its principal point shows."""
    if calibration.size is not None:
        return calibration if calibration.size in sizes else calibration.fitted(sizes[0])
    implied = np.array(_implied_size(calibration))
    off_centre, size = min((abs(implied / size - 1).max() / 2, size) for size in sizes)
    x, y = calibration.intrinsics[:2, 2]
    doubt = (
        f"the principal point ({x:.4g}, {y:.4g}) is far from the middle of this {size[1]}×{size[0]} frame, so the "
        "calibration may be for another size. State its width and height in a rig file."
    )
    if off_centre > 0.5:
        raise InputError(doubt)
    if off_centre > 0.15:
        warn(doubt, stacklevel=1)
    return calibration.fitted(size)


def _implied_size(calibration: Calibration) -> Size:
    x, y = calibration.intrinsics[:2, 2]
    return calibration.size or (round(2 * y + 1), round(2 * x + 1))


def _size_of(pixels: np.ndarray) -> Size:
    return pixels.shape[0], pixels.shape[1]
