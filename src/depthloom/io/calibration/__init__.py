"""Calibration files. The content tells the format.

`syntax` makes nested keys and values of a file, `cameras` finds the chosen camera among them, `keys` says what each key
means, and `geometry` builds the calibration. KITTI's files have a reader of their own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry import Calibration
from depthloom.io import kitti
from depthloom.io.calibration import syntax
from depthloom.io.calibration.cameras import choose_camera
from depthloom.io.calibration.geometry import to_calibration
from depthloom.io.calibration.keys import refuse_unread
from depthloom.io.documents import small_file
from depthloom.io.reading import decoding

CALIBRATION_SUFFIXES = (".txt", ".json", ".yaml", ".yml", ".csv", ".xml", ".ini")
_KIND = "a calibration"


class UnusableCameraError(InputError):
    """The file is understood as one camera, but its intrinsics or its lens cannot be used."""


def calibration_files(path: Path) -> list[Path]:
    """Every file that `read_calibration(path)` may read. KITTI's recordings keep the LiDAR in a file of its own."""
    for pair in ((kitti.RAW_CAMERAS, kitti.RAW_LIDAR), (kitti.CAMERAS_360, kitti.LIDAR_360)):
        if (path / pair[0]).is_file() or path.name in pair:
            return [file for name in pair if (file := (path if path.is_dir() else path.parent) / name).is_file()]
    return [path]


def read_calibration(
    path: str | Path, camera: str | int | None = None, *, rectified: bool | None = None
) -> Calibration:
    """Read a calibration file, or the folder of a KITTI raw or KITTI-360 one.

    `camera` chooses among several; KITTI's default is 2. `rectified` says which images are used, where a file
    describes both: by default KITTI's are rectified and all others are raw.
    """
    path = Path(path)
    path = next((path / part for part in (kitti.RAW_CAMERAS, kitti.CAMERAS_360) if (path / part).is_file()), path)
    name = None if camera is None else str(camera)
    if path.suffix.lower() in (".npy", ".npz"):
        small_file(path, _KIND)
        with _blaming(path):
            return to_calibration(choose_camera(syntax.load_arrays(path), name), bool(rectified))
    text = _read_text(path)
    if kitti.is_raw_part(text):
        return _kitti_recording(path, text, name, rectified is not False)
    with _blaming(path):
        if kitti.is_benchmark(text):
            refuse_unread(kitti.foreign_lines(text))
            return kitti.parse_benchmark(text, name, rectified is not False)
        return to_calibration(choose_camera(syntax.parse(text, path.suffix.lower()), name), bool(rectified))


def _kitti_recording(path: Path, text: str, camera: str | None, rectified: bool) -> Calibration:
    cameras = text if "P_rect_" in text else _read_text(path.with_name(kitti.RAW_CAMERAS))
    is_360 = path.name.lower() == kitti.CAMERAS_360
    lidar_path = path.with_name(kitti.LIDAR_360 if is_360 else kitti.RAW_LIDAR)
    lidar = _read_text(lidar_path) if lidar_path.exists() else None
    with _blaming(path):
        refuse_unread(kitti.foreign_lines(cameras) + kitti.foreign_lines(lidar or ""))
        return (kitti.parse_360 if is_360 else kitti.parse_raw)(cameras, lidar, camera, rectified)


def _read_text(path: Path) -> str:
    small_file(path, _KIND)
    with decoding(path, _KIND):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    with decoding(path, _KIND), np.errstate(all="ignore"):  # what overflows is refused as not finite
        try:
            yield
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
