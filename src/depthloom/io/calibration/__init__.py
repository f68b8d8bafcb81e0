"""Calibration files. The content tells the format.

`syntax` makes nested keys and values of a file, `names` says what each key means, `keys` finds one camera's, and
`building` makes the calibration. KITTI's files have a reader of their own.
"""

from pathlib import Path

import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.io import kitti
from depthloom.io.calibration import syntax
from depthloom.io.calibration.building import UnusableCameraError as UnusableCameraError
from depthloom.io.calibration.building import to_calibration
from depthloom.io.calibration.names import Key, refuse_unread
from depthloom.io.documents import small_file
from depthloom.io.reading import decoding, located

CALIBRATION_SUFFIXES = (".txt", ".json", ".yaml", ".yml", ".csv", ".xml", ".ini")
_KIND = "a calibration"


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
    path, name = Path(path), None if camera is None else str(camera)
    path = calibration_files(path)[0] if path.is_dir() else path
    is_array = small_file(path, _KIND).suffix.lower() in (".npy", ".npz")
    text, lidar = "" if is_array else _read_text(path), None
    is_360 = path.name.lower() == kitti.CAMERAS_360
    if is_recording := kitti.is_raw_part(text):
        text = text if "P_rect_" in text else _read_text(path.with_name(kitti.RAW_CAMERAS))
        lidar_path = path.with_name(kitti.LIDAR_360 if is_360 else kitti.RAW_LIDAR)
        lidar = _read_text(lidar_path) if lidar_path.exists() else None
    with decoding(path, _KIND), located(path), np.errstate(all="ignore"):  # what overflows is refused as not finite
        if not is_recording and not kitti.is_benchmark(text):
            document = syntax.load_arrays(path) if is_array else syntax.parse(text, path.suffix.lower())
            return to_calibration(document, name, bool(rectified))
        refuse_unread(Key((), *line) for part in (text, lidar or "") for line in kitti.foreign_lines(part))
        if is_recording:
            return kitti.parse_recording(text, lidar, name, rectified is not False, is_360)
        return kitti.parse_benchmark(text, name, rectified is not False)


def _read_text(path: Path) -> str:
    with decoding(small_file(path, _KIND), _KIND):
        return path.read_text(encoding="utf-8-sig").replace("\xa0", " ")  # as pasted from a web page
