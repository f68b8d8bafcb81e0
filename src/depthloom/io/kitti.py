"""KITTI's calibration text: the object, tracking and odometry benchmarks, the raw recordings, and KITTI-360."""

import re

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.poses import rigid
from depthloom.io.table import is_number, split

RAW_CAMERAS = "calib_cam_to_cam.txt"
RAW_LIDAR = "calib_velo_to_cam.txt"
CAMERAS_360 = "perspective.txt"
LIDAR_360 = "calib_cam_to_velo.txt"

_BENCHMARK_KEYS = r"P\d|R0?_rect|Tr|Tr_velo(_to)?_cam|Tr_\w*(imu|road)\w*"
_RAW_KEYS = r"[SKDRT]_0\d|[SRP]_rect_0\d|corner_dist"
_LIDAR_KEYS = r"R|T|delta_[fc]"
_NUMBERS = r"[ \t]*[-+.\d][^\s,;]*[ \t,;]+[-+.\d]"  # as YAML would not write them


def is_benchmark(text: str) -> bool:
    return re.search(rf"^[ \t]*P[0-3](?:[ \t]*:|[ \t]){_NUMBERS}", text, re.MULTILINE) is not None


def is_raw_part(text: str) -> bool:
    def has(key: str) -> bool:
        return re.search(rf"^[ \t]*{key}", text, re.MULTILINE) is not None

    return has(rf"P_rect_0\d[ \t]*:{_NUMBERS}") or (has("calib_time") and has(rf"(R|S_00)[ \t]*:{_NUMBERS}"))


def foreign_lines(text: str) -> list[tuple[str, str]]:
    """The keys and values that a KITTI file of this kind does not have."""
    own = _BENCHMARK_KEYS if is_benchmark(text) else _RAW_KEYS if "P_rect_" in text else _LIDAR_KEYS
    lines = re.findall(r"^[ \t]*([A-Za-z][\w.-]*)[ \t:=]([^#\n]*(?:\n[ \t]*[-+.\d\[][^#\n]*)*)", text, re.MULTILINE)
    return [(key, values.lstrip(" \t:=").replace("- ", "")) for key, values in lines if not re.fullmatch(own, key)]


def parse_benchmark(text: str, camera: str | None, rectified: bool) -> Calibration:
    """A pixel is P·R_rect·Tr·X. Odometry's Tr includes the rectification; tracking spells the keys its own way."""
    if not rectified:
        raise InputError("it describes only rectified images; leave out --raw.")
    entries = _Lines(text)
    projection = entries.matrix(f"P{entries.camera(camera, 'P')}", 3, 4)
    given = [key for key in ("Tr_velo_to_cam", "Tr_velo_cam", "Tr") if key in entries]
    if len(given) > 1 and np.ptp([entries.matrix(key, 3, 4) for key in given], axis=0).max() > 0.05:
        raise InputError(f"{' and '.join(given)} disagree; keep one.")
    for transform, rectification in (("Tr_velo_to_cam", "R0_rect"), ("Tr_velo_cam", "R_rect")):
        if transform in entries or rectification in entries:
            chain = rigid(entries.matrix(rectification, 3, 3)) @ rigid(entries.matrix(transform, 3, 4))
            return Calibration.from_projection(projection, chain)
    if "Tr" in entries:
        return Calibration.from_projection(projection, entries.matrix("Tr", 3, 4))
    return Calibration(projection[:, :3])


def parse_pose(text: str) -> np.ndarray:
    """The `R` and `T` of a raw drive's file from one sensor to another."""
    return _Lines(text).pose("R", "T")


def parse_recording(text: str, lidar: str | None, camera: str | None, rectified: bool, is_360: bool) -> Calibration:
    """From the cameras' file and the LiDAR's. KITTI-360's is twelve bare numbers, and goes the other way round."""
    entries, first_from_lidar = _Lines(text), None
    if lidar is not None and is_360:
        first_from_lidar = np.linalg.inv(rigid(_Lines(f"Tr: {' '.join(lidar.split())}").matrix("Tr", 3, 4)))
    elif lidar is not None:
        first_from_lidar = parse_pose(lidar)
    camera = camera or ("0" if is_360 else "2")
    index = f"0{entries.camera(camera, 'P_rect_0')}"
    width, height = entries.matrix(f"S_rect_{index}" if rectified else f"S_{index}", 1, 2)[0].astype(int).tolist()
    if rectified:
        projection = entries.matrix(f"P_rect_{index}", 3, 4)
        if first_from_lidar is None:
            return Calibration(projection[:, :3], size=(height, width))
        # Every P_rect starts from camera 0's rectified frame.
        chain = rigid(entries.matrix("R_rect_00", 3, 3)) @ first_from_lidar
        return Calibration.from_projection(projection, chain, (height, width))
    return Calibration(
        entries.matrix(f"K_{index}", 3, 3),
        None if first_from_lidar is None else entries.pose(f"R_{index}", f"T_{index}") @ first_from_lidar,
        (height, width),
        Lens("plumb_bob", tuple(entries.matrix(f"D_{index}", 1, 5)[0])),
    )


class _Lines(dict[str, str]):
    """The lines `key: numbers`."""

    def __init__(self, text: str) -> None:
        for key, values in re.findall(r"^[ \t]*([A-Za-z]\w*)[ \t]*[: \t]([^#\n]*)", text, re.MULTILINE):
            if self.setdefault(key, values).split() != values.split() and key != "calib_time":
                raise InputError(f"{key} is given twice; keep one.")

    def camera(self, name: str | None, prefix: str) -> str:
        cameras = [key.removeprefix(prefix) for key in self if re.fullmatch(rf"{prefix}\d", key)]
        chosen = re.fullmatch(r"(?:P|cam|image_)?0?(\d)", name or "2")
        if chosen is None or chosen[1] not in cameras:
            raise InputError(f"it has no camera {name or 2}; give --camera one of {', '.join(cameras)}.")
        return chosen[1]

    def matrix(self, key: str, rows: int, columns: int) -> np.ndarray:
        if key not in self:
            raise InputError(f"it has no {key} line; copy the whole file again.")
        fields = split(self[key].strip())
        if len(fields) != rows * columns or not all(map(is_number, fields)):
            raise InputError(f"{key} must hold {rows * columns} numbers, not {self[key].strip()!r}; mend that line.")
        return np.array([float(field.replace(",", ".")) for field in fields]).reshape(rows, columns)

    def pose(self, rotation: str, translation: str) -> np.ndarray:
        return rigid(np.hstack([self.matrix(rotation, 3, 3), self.matrix(translation, 3, 1)]))
