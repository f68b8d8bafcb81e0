"""Calibration files. The content tells the format.

`syntax` makes nested keys and values of a file, `names` says what each key means, `keys` finds one camera's, and
`building` makes the calibration. KITTI's files have a reader of their own.
"""

from pathlib import Path

import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.io.calibration import kitti, syntax
from depthloom.io.calibration.building import UnusableCameraError as UnusableCameraError
from depthloom.io.calibration.building import to_calibration
from depthloom.io.documents import small_file, small_text
from depthloom.io.reading import decoding, located

CALIBRATION_SUFFIXES = (".txt", ".json", ".yaml", ".yml", ".csv", ".xml", ".ini")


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
    is_array = small_file(path, "a calibration").suffix.lower() in (".npy", ".npz")
    text = "" if is_array else small_text(path)
    with decoding(path, "a calibration"), located(path), np.errstate(all="ignore"):  # an overflow is refused later
        if kitti.is_recording(text):
            return kitti.read_recording(path, text, name, rectified is not False)
        if kitti.is_benchmark(text):
            return kitti.parse_benchmark(text, name, rectified is not False)
        document = syntax.load_arrays(path) if is_array else syntax.parse(text, path.suffix.lower())
        return to_calibration(document, name, bool(rectified))
