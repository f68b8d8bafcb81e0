"""Writing a rig file, which `read_calibration` reads back whole."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from depthloom.geometry.calibration import Calibration

RIG_SUFFIXES = (".yaml", ".yml")
_MAX_BYTES = 100_000


def encode_rig(rig: Calibration, notes: Sequence[str] = ()) -> bytes:
    """With `notes` as comments, and a checksum in the first line that reveals later edits."""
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
        first, body = stream.readline(_MAX_BYTES), stream.read(_MAX_BYTES)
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
    return (np.round(np.asarray(numbers, np.float64), 12) + 0.0).tolist()  # adding 0 clears the sign of a zero
