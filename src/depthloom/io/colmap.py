"""COLMAP's sparse models, binary or text: posed images, each with the points that it saw.

pycolmap is avoided: it exhausts memory on a truncated file, and importing it replaces the signal handlers.
The `rigs` and `frames` files are not read, since `images` also holds every pose.
"""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.maps import Size
from depthloom.io.poses import checked_poses
from depthloom.io.reading import decoding, existing_file
from depthloom.io.table import read_lines

_PARTS = ("cameras", "images", "points3D")
# Indexed by COLMAP's model id: (name, parameter count, `Lens` model or None if unsupported).
_MODELS = (
    ("SIMPLE_PINHOLE", 3, "plumb_bob"),
    ("PINHOLE", 4, "plumb_bob"),
    ("SIMPLE_RADIAL", 4, "plumb_bob"),
    ("RADIAL", 5, "plumb_bob"),
    ("OPENCV", 8, "plumb_bob"),
    ("OPENCV_FISHEYE", 8, "equidistant"),
    ("FULL_OPENCV", 12, "rational_polynomial"),
    ("FOV", 5, None),
    ("SIMPLE_RADIAL_FISHEYE", 4, "equidistant"),
    ("RADIAL_FISHEYE", 5, "equidistant"),
    ("THIN_PRISM_FISHEYE", 12, None),
    ("RAD_TAN_THIN_PRISM_FISHEYE", 16, None),
    ("SIMPLE_DIVISION", 4, None),
    ("DIVISION", 5, None),
    ("SIMPLE_FISHEYE", 3, "equidistant"),
    ("FISHEYE", 4, "equidistant"),
)
_MAX_LINE = 20_000_000  # characters; enough for the line of an image with about 500,000 features
_UNDISTORT = "run `colmap image_undistorter`, and give the folder that it writes."
_POINT = np.dtype([("id", "i8"), ("position", "f8", 3), ("error", "f8")])

Record = tuple[Any, ...]


class ColmapCamera(NamedTuple):
    model: str
    size: Size
    parameters: Sequence[float]

    def calibration(self) -> Calibration:
        lens = next((lens for name, _, lens in _MODELS if name == self.model), None)
        if lens is None:
            raise InputError(f"COLMAP's {self.model} camera model is not supported; {_UNDISTORT}")
        focals = 1 if self.model.startswith(("SIMPLE", "RADIAL")) else 2
        fx, fy, cx, cy, *coefficients = self.parameters[0], *self.parameters[focals - 1 :]
        # COLMAP puts the first pixel's centre at (0.5, 0.5).
        intrinsics = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
        coefficients += [0.0] * (4 - len(coefficients))
        return Calibration(intrinsics, np.eye(4), self.size, Lens(lens, tuple(coefficients)))


class PosedImage(NamedTuple):
    name: str
    camera: ColmapCamera
    camera_from_world: np.ndarray
    seen: np.ndarray  # indices into `SparseModel.positions` of the points that this image observes


class SparseModel(NamedTuple):
    views: list[PosedImage]
    positions: np.ndarray  # N×3, in the world
    errors: np.ndarray  # each point's mean reprojection error in pixels, or -1 if that is not known
    track_lengths: np.ndarray  # how many images saw each point


def holds_model(folder: Path) -> bool:
    """Whether `folder` has at least two of a model's three files. `read_model` then reports any missing one."""
    return any(sum((folder / f"{part}{suffix}").is_file() for part in _PARTS) > 1 for suffix in (".bin", ".txt"))


def read_model(folder: Path) -> SparseModel:
    """Read a sparse model. If `folder` has both .bin and .txt files, read the .bin files, as COLMAP does."""
    choices = [[folder / f"{part}{suffix}" for part in _PARTS] for suffix in (".bin", ".txt")]
    files = cameras_file, images_file, points_file = max(choices, key=lambda paths: sum(map(Path.is_file, paths)))
    if missing := [path.name for path in files if not path.is_file()]:
        raise InputError(f"the COLMAP model in {folder} lacks {missing[0]}; copy or export it again.")
    is_binary = cameras_file.suffix == ".bin"
    with decoding(cameras_file, "a COLMAP model"):
        cameras = dict(_records(cameras_file, _camera) if is_binary else map(text_camera, _lines(cameras_file)))
    with decoding(points_file, "a COLMAP model"):
        records = _records(points_file, _point) if is_binary else map(_text_point, _lines(points_file))
        points = np.fromiter(records, _POINT)
    points = points[points["id"].argsort()]
    views, ids, track_lengths = [], points["id"].copy(), np.zeros(len(points), np.int32)
    with decoding(images_file, "a COLMAP model"):
        for name, pose, camera, observed in _records(images_file, _image) if is_binary else _text_images(images_file):
            observed = np.unique(observed[observed != -1])
            seen = np.searchsorted(ids, observed)
            if (seen == len(ids)).any() or (ids[seen] != observed).any() or camera not in cameras:
                lacks = f"{points_file} lacks points" if camera in cameras else f"{cameras_file} lacks the camera"
                raise InputError(f"{lacks} of {name}, so it is cut short or of another model; export the model again.")
            track_lengths[seen] += 1
            (matrix,), (is_unit,) = checked_poses(np.array([pose[4:]]), np.roll([pose[:4]], -1))
            if not is_unit or not np.isfinite(matrix).all():
                raise ValueError(f"the pose of {name} is not a unit quaternion and a finite translation")
            views.append(PosedImage(name, cameras[camera], matrix, seen))
    return SparseModel(views, points["position"], points["error"], track_lengths)


def _records(path: Path, read: Callable[[bytes, int], tuple[Record, int]]) -> Iterator[Any]:
    """Yield a binary file's records. `read(content, offset)` returns one record and the offset of the next."""
    content, offset = existing_file(path).read_bytes(), 8
    for _ in range(struct.unpack_from("<Q", content)[0]):
        record, offset = read(content, offset)
        yield record
    if offset != len(content):
        raise ValueError("its records do not add up to its length")


def _camera(content: bytes, offset: int) -> tuple[Record, int]:
    number, model, width, height = struct.unpack_from("<IIQQ", content, offset)
    if model >= len(_MODELS):
        raise InputError(f"COLMAP's camera model {model}, in cameras.bin, is not supported; {_UNDISTORT}")
    name, count, _ = _MODELS[model]
    parameters = struct.unpack_from(f"<{count}d", content, offset + 24)
    return (number, ColmapCamera(name, (height, width), parameters)), offset + 24 + 8 * count


def _point(content: bytes, offset: int) -> tuple[Record, int]:
    number, x, y, z, error, track_length = struct.unpack_from("<q3d3xdQ", content, offset)
    return (number, (x, y, z), error), offset + 51 + 8 * track_length


def _image(content: bytes, offset: int) -> tuple[Record, int]:
    *pose, camera = struct.unpack_from("<4x7dI", content, offset)
    end = content.index(b"\0", offset + 64)
    (count,) = struct.unpack_from("<Q", content, end + 1)
    point_ids = np.frombuffer(content, "<i8", 3 * count, end + 9)[2::3]  # each feature is (x, y, point id)
    return (os.fsdecode(content[offset + 64 : end]), pose, camera, point_ids), end + 9 + 24 * count


def _lines(path: Path) -> Iterator[str]:
    lines = read_lines(path, _MAX_LINE) if path.stat().st_size else ()  # points3D.txt is empty in a poses-only model
    return (text for _, line in lines if not (text := line.strip()).startswith("#"))


def text_camera(line: str) -> tuple[int, ColmapCamera]:
    """Parse a line of cameras.txt into the camera's id and the camera."""
    number, model, width, height, *parameters = line.split()
    if any(name == model and lens and count != len(parameters) for name, count, lens in _MODELS):
        raise ValueError(f"camera {number} has {len(parameters)} parameters, which is wrong for {model}")
    return int(number), ColmapCamera(model, (int(height), int(width)), [*map(float, parameters)])


def _text_point(line: str) -> Record:
    number, x, y, z, _, _, _, error = line.split(maxsplit=8)[:8]
    return int(number), (float(x), float(y), float(z)), float(error)


def _text_images(path: Path) -> list[list[Any]]:
    """Parse images.txt. Each image has a line with its pose and name, then a line of features that may be blank."""
    images: list[list[Any]] = []
    awaits_features = False
    for line in _lines(path):
        fields = line.split()
        if awaits_features and len(fields) % 3 == 0 and fields[-1].removeprefix("-").isdecimal():
            images[-1][3], awaits_features = np.array(fields[2::3], np.int64), False
        elif len(fields) >= 10 and fields[0].isdecimal():
            name, awaits_features = line.split(maxsplit=9)[9], True
            images.append([name, [*map(float, fields[1:8])], int(fields[8]), np.zeros(0, np.int64)])
        else:
            raise ValueError(f"the line that begins {line[:30]!r} is neither an image nor its whole list of features")
    return images
