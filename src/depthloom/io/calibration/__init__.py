"""Read calibration files, detecting the format from the content, and write depthloom's own YAML rig file.

`syntax` parses a file into nested keys and values, `names` says what each key means, `keys` picks out one camera's
keys, and `building` makes the calibration. KITTI's files have a reader of their own.
"""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from depthloom.geometry.calibration import Calibration
from depthloom.io.calibration import kitti, syntax
from depthloom.io.calibration.building import UnusableCameraError as UnusableCameraError
from depthloom.io.calibration.building import to_calibration
from depthloom.io.documents import small_text
from depthloom.io.reading import decoding, located, small_file

CALIBRATION_SUFFIXES = (".txt", ".json", ".yaml", ".yml", ".csv", ".xml", ".ini")
RIG_SUFFIXES = (".yaml", ".yml")
_MAX_RIG_BYTES = 100_000


def calibration_files(path: Path) -> list[Path]:
    """Every file that `read_calibration(path)` may read. KITTI's recordings keep the LiDAR in a file of its own."""
    for pair in ((kitti.RAW_CAMERAS, kitti.RAW_LIDAR), (kitti.CAMERAS_360, kitti.LIDAR_360)):
        if (path / pair[0]).is_file() or path.name in pair:
            return [file for name in pair if (file := (path if path.is_dir() else path.parent) / name).is_file()]
    lidar = path.parent / kitti.RAW_LIDAR  # a renamed camera file is read with this one too
    if path.suffix.lower() == ".txt" and path.is_file() and lidar.is_file() and kitti.is_recording(small_text(path)):
        return [path, lidar]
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
    with decoding(path, "a calibration"), located(path), np.errstate(all="ignore"):  # later checks refuse inf, NaN
        if kitti.is_recording(text):
            return kitti.read_recording(path, text, name, rectified is not False)
        if kitti.is_benchmark(text):
            return kitti.parse_benchmark(text, name, rectified is not False)
        document = syntax.load_arrays(path) if is_array else syntax.parse(text, path.suffix.lower())
        return to_calibration(document, name, bool(rectified))


def encode_rig(rig: Calibration, notes: Sequence[str] = ()) -> bytes:
    """Encode a rig file, with `notes` as comments. Its first line holds a checksum, for `is_written_rig`."""
    keys = _camera(rig)
    if rig.camera_from_lidar is not None:
        keys["camera_from_depth" if rig.depth_camera else "camera_from_lidar"] = _plain(rig.camera_from_lidar)
    if rig.depth_camera:
        keys["depth_camera"] = _camera(rig.depth_camera)
    if rig.time_offset:
        keys["time_offset"] = _plain(rig.time_offset)
    comments = "".join(f"# {line}\n" for note in notes for line in note.splitlines())
    body = (comments + yaml.safe_dump(keys, default_flow_style=None, sort_keys=False, width=120)).encode()
    return _first_line(body) + body


def is_written_rig(path: Path) -> bool:
    """Whether `encode_rig` wrote the file and nobody has edited it since."""
    with path.open("rb") as stream:
        first, body = stream.readline(_MAX_RIG_BYTES), stream.read(_MAX_RIG_BYTES)
    return first == _first_line(body)


def _first_line(body: bytes) -> bytes:
    return f"# Written by depthloom calibrate ({zlib.crc32(body):08x}).\n".encode()


def _camera(camera: Calibration) -> dict[str, Any]:
    keys: dict[str, Any] = {"width": int(camera.size[1]), "height": int(camera.size[0])} if camera.size else {}
    (fx, skew, cx), (_, fy, cy) = _plain(camera.intrinsics[:2])
    keys["intrinsics"] = {"fx": fx, "fy": fy, "cx": cx, "cy": cy} | ({"skew": skew} if skew else {})
    if not camera.lens.is_ideal:
        keys |= {"distortion_model": camera.lens.model, "distortion": _plain(camera.lens.coefficients)}
    return keys


def _plain(numbers: Any) -> Any:
    return (np.round(np.asarray(numbers, np.float64), 12) + 0.0).tolist()  # adding 0.0 turns -0.0 into 0.0
