"""KITTI's calibration text: the object, tracking and odometry benchmarks, the raw recordings, and KITTI-360."""

import re
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.poses import rigid
from depthloom.io.calibration.names import Key, refuse_unread
from depthloom.io.documents import small_text
from depthloom.io.reading import located
from depthloom.io.table import is_number, split

# The names of the camera file and the LiDAR file, in KITTI raw and in KITTI-360.
RAW_CAMERAS, RAW_LIDAR = "calib_cam_to_cam.txt", "calib_velo_to_cam.txt"
CAMERAS_360, LIDAR_360 = "perspective.txt", "calib_cam_to_velo.txt"

_NUMBERS = r"[ \t]*[-+.\d][^\s,;]*[ \t,;]+[-+.\d]"  # two numbers with no brackets, which tells KITTI from YAML
_LINE = re.compile(r"(?m)^[ \t]*([A-Za-z][\w.-]*)[ \t:=]+([^#\n]*(?:\n[ \t]*[-+.\d\[][^#\n]*)*)")


def is_benchmark(text: str) -> bool:
    return re.search(rf"(?m)^[ \t]*P[0-3](?:[ \t]*:|[ \t]){_NUMBERS}", text) is not None


def is_recording(text: str) -> bool:
    """Whether `text` is the camera file of KITTI raw or KITTI-360, or the LiDAR file of KITTI raw."""
    keys = r"P_rect_0\d|R|S_00" if "calib_time" in text else r"P_rect_0\d"
    return re.search(rf"(?m)^[ \t]*({keys})[ \t]*:{_NUMBERS}", text) is not None


def parse_benchmark(text: str, camera: str | None, rectified: bool) -> Calibration:
    """Parse a benchmark's calib.txt: pixel = P·R_rect·Tr·point. In the odometry benchmark, Tr includes R_rect."""
    if not rectified:
        raise InputError("it describes only rectified images; leave out --raw.")
    lines = _Lines(text, r"P\d|R0?_rect|Tr|Tr_velo(_to)?_cam|Tr_\w*(imu|road)\w*")
    projection = lines.matrix(f"P{lines.camera(camera or '2', 'P')}", 3, 4)
    given = [key for key in ("Tr_velo_to_cam", "Tr_velo_cam", "Tr") if key in lines]
    if len(given) > 1 and np.ptp([lines.matrix(key, 3, 4) for key in given], axis=0).max() > 0.05:
        raise InputError(f"{' and '.join(given)} disagree; keep one.")
    for transform, rectification in (("Tr_velo_to_cam", "R0_rect"), ("Tr_velo_cam", "R_rect")):
        if transform in lines or rectification in lines:
            chain = rigid(lines.matrix(rectification, 3, 3)) @ rigid(lines.matrix(transform, 3, 4))
            return Calibration.from_projection(projection, chain)
    return (
        Calibration.from_projection(projection, lines.matrix("Tr", 3, 4)) if given else Calibration(projection[:, :3])
    )


def read_recording(path: Path, text: str, camera: str | None, rectified: bool) -> Calibration:
    """Read a KITTI raw or KITTI-360 calibration. `path` is the camera file or the LiDAR file; `text` is its content."""
    if "P_rect_" not in text and path.name.lower() not in (RAW_CAMERAS, RAW_LIDAR):
        raise InputError(f"it has no P_rect lines; a LiDAR file is read only as {RAW_LIDAR}, beside {RAW_CAMERAS}.")
    is_360 = path.name.lower() == CAMERAS_360
    lidar, first_from_lidar = path.with_name(LIDAR_360 if is_360 else RAW_LIDAR), None
    if lidar.exists() and is_360:  # KITTI-360 stores lidar_from_camera, as twelve numbers with no key
        first_from_lidar = np.linalg.inv(rigid(_Lines(f"Tr: {small_text(lidar)}", "Tr").matrix("Tr", 3, 4)))
    elif lidar.exists():
        first_from_lidar = read_pose(lidar)
    text = text if "P_rect_" in text else small_text(path.with_name(RAW_CAMERAS))
    lines = _Lines(text, r"[SKDRT]_0\d|[SRP]_rect_0\d|corner_dist")
    index = "0" + lines.camera(camera or ("0" if is_360 else "2"), "P_rect_0")
    width, height = lines.matrix(f"S_rect_{index}" if rectified else f"S_{index}", 1, 2)[0].astype(int).tolist()
    if not rectified:
        transform = None if first_from_lidar is None else lines.pose(f"R_{index}", f"T_{index}") @ first_from_lidar
        lens = Lens("plumb_bob", tuple(lines.matrix(f"D_{index}", 1, 5)[0]))
        return Calibration(lines.matrix(f"K_{index}", 3, 3), transform, (height, width), lens)
    projection = lines.matrix(f"P_rect_{index}", 3, 4)
    if first_from_lidar is None:
        return Calibration(projection[:, :3], size=(height, width))
    # Each camera's P_rect projects from camera 0's rectified frame, so R_rect_00 is used for all cameras.
    chain = rigid(lines.matrix("R_rect_00", 3, 3)) @ first_from_lidar
    return Calibration.from_projection(projection, chain, (height, width))


def read_pose(path: Path) -> np.ndarray:
    """Read the 4×4 transform from the `R` and `T` lines of a KITTI raw file, such as calib_imu_to_velo.txt."""
    text = small_text(path)
    with located(path):
        return _Lines(text, r"R|T|delta_[fc]").pose("R", "T")


class _Lines(dict[str, str]):
    """A file's `key: numbers` lines. A key not matching the regex `known` is refused if it may hold geometry."""

    def __init__(self, text: str, known: str) -> None:
        for key, values in _LINE.findall(text):
            if self.setdefault(key, values).split() != values.split() and key != "calib_time":
                raise InputError(f"{key} is given twice; keep one.")
        refuse_unread(Key((), key, self[key].replace("- ", "")) for key in self if not re.fullmatch(known, key))

    def camera(self, name: str, prefix: str) -> str:
        cameras = [key.removeprefix(prefix) for key in self if re.fullmatch(rf"{prefix}\d", key)]
        chosen = re.fullmatch(r"(?:P|cam|image_)?0?(\d)", name)
        if chosen is None or chosen[1] not in cameras:
            raise InputError(f"it has no camera {name}; give --camera one of {', '.join(cameras)}.")
        return chosen[1]

    def matrix(self, key: str, rows: int, columns: int) -> np.ndarray:
        if key not in self:
            raise InputError(f"it has no {key} line; copy the whole file again.")
        cells = [cell for line in self[key].splitlines() for cell in split(line.strip())]
        if len(cells) != rows * columns or not all(map(is_number, cells)):
            raise InputError(f"{key} must hold {rows * columns} numbers, not {self[key][:200]!r}; mend that line.")
        return np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(rows, columns)

    def pose(self, rotation: str, translation: str) -> np.ndarray:
        return rigid(np.hstack([self.matrix(rotation, 3, 3), self.matrix(translation, 3, 1)]))
