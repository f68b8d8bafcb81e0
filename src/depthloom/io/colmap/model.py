"""A sparse model: posed images, each with the points that it saw."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from depthloom.errors import InputError, require
from depthloom.geometry.calibration import Calibration, Size, rigid
from depthloom.geometry.lens import Lens
from depthloom.io.colmap import arrays, staging
from depthloom.io.reading import decoding

# Each model's number of focal lengths, and its lens. COLMAP orders the coefficients as OpenCV does.
_MODELS = {
    "SIMPLE_PINHOLE": (1, "plumb_bob"),
    "PINHOLE": (2, "plumb_bob"),
    "SIMPLE_RADIAL": (1, "plumb_bob"),
    "RADIAL": (1, "plumb_bob"),
    "OPENCV": (2, "plumb_bob"),
    "FULL_OPENCV": (2, "rational_polynomial"),
    "SIMPLE_FISHEYE": (1, "equidistant"),
    "FISHEYE": (2, "equidistant"),
    "SIMPLE_RADIAL_FISHEYE": (1, "equidistant"),
    "RADIAL_FISHEYE": (1, "equidistant"),
    "OPENCV_FISHEYE": (2, "equidistant"),
}


@dataclass(frozen=True)
class Camera:
    model: str
    size: Size
    parameters: list[float]

    def calibration(self) -> Calibration:
        if self.model not in _MODELS:
            raise InputError(
                f"COLMAP's {self.model} camera model is not supported; run `colmap image_undistorter`, and give the "
                "folder that it writes."
            )
        focals, lens = _MODELS[self.model]
        fx, fy = self.parameters[0], self.parameters[focals - 1]
        cx, cy, *coefficients = self.parameters[focals:]
        coefficients += [0.0] * (4 - len(coefficients))
        # COLMAP puts the first pixel's centre at (0.5, 0.5).
        intrinsics = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
        return Calibration(intrinsics, np.eye(4), self.size, Lens(lens, tuple(coefficients)))


@dataclass(frozen=True, eq=False)
class View:
    name: str
    camera: Camera
    camera_from_world: np.ndarray
    seen: np.ndarray  # rows of the model's arrays


@dataclass(frozen=True, eq=False)
class Model:
    views: list[View]
    positions: np.ndarray  # N×3, in the world
    errors: np.ndarray  # each point's mean reprojection error in pixels, or -1 if that is not known
    track_lengths: np.ndarray  # how many images saw each point


def read_model(folder: Path) -> Model:
    if find_spec("pycolmap") is None:
        require("pycolmap", "colmap")
    files = cameras_file, images_file, points_file = staging.model_files(folder)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        names = staging.stage(files, scratch)
        with decoding(folder, "a COLMAP model"):
            _export(scratch)
        cameras, images, points = pickle.loads((scratch / arrays.RESULT).read_bytes())
    cameras = {number: Camera(*camera) for number, camera in cameras.items()}
    with decoding(cameras_file, staging.KIND):
        length = 8 + sum(staging.CAMERA_HEAD + 8 * len(camera.parameters) for camera in cameras.values())
        if cameras_file.suffix == ".bin" and length != cameras_file.stat().st_size:
            raise ValueError("its records do not add up to its length")

    views, ids = [], np.ascontiguousarray(points["id"])
    track_lengths = np.zeros(len(ids), np.int32)
    for number, (camera, pose, observed) in images.items():
        observed = np.unique(observed)
        seen = np.searchsorted(ids, observed)
        if (seen == len(ids)).any() or (ids[seen] != observed).any():
            raise InputError(
                f"{points_file} lacks points that {names[number]} saw, so it is cut short or belongs to another model; "
                "copy or export the model again."
            )
        track_lengths[seen] += 1
        try:
            views.append(View(names[number], cameras[camera], rigid(pose), seen))
        except InputError as error:
            raise InputError(
                f"{images_file}: the pose of {names[number]} is not a unit quaternion and a finite translation; copy "
                "or export the model again."
            ) from error
    return Model(views, points["position"], points["error"], track_lengths)


def _export(scratch: Path) -> None:
    ended = subprocess.run(
        [sys.executable, arrays.__file__, scratch], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if ended.returncode:
        last_words = ended.stderr.strip().rpartition("\n")[2][:200]
        raise ValueError(f"pycolmap: {last_words if ended.returncode == 1 else f'stopped with {ended.returncode}'}")
