"""Read timing and motion logs: TUM's frame lists, KITTI's times and OXTS records, and Stray Scanner's odometry."""

import math
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.poses import from_parts
from depthloom.io.poses import frame_numbers, read_poses
from depthloom.io.reading import decoding, located
from depthloom.io.table import COMMENT, Column, Table, is_number, parse_stamp, read_lines, split

_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,9})?", re.ASCII)
_INTRINSICS = ("fx", "fy", "cx", "cy")
_EARTH_RADIUS = 6378137.0
_OXTS_VALUES = 30


def read_frame_list(path: Path, folder: str) -> dict[str, int]:
    """Nanoseconds by stem, for the files in `folder`. A line is "time file", or two such pairs (associations.txt)."""
    times: dict[str, int] = {}
    for number, line in (line for line in read_lines(path) if not COMMENT.match(line[1])):
        cells = next((parts for mark in "\t; ," if len(parts := split(line.strip(), mark)) in (2, 4)), [])
        with located(f"{path}, line {number}"):
            if not cells:
                raise InputError("it is not a time and a file's name; mend that line.")
            for time, name in zip(cells[::2], cells[1::2], strict=True):
                file, stamp = PurePosixPath(name.rstrip(",").replace("\\", "/")), parse_stamp(time.rstrip(","))
                is_wanted = len(cells) == 2 or file.parent.name.lower() == folder.lower()
                if is_wanted and times.setdefault(file.stem, stamp) != stamp:
                    raise InputError(f"{file.stem} already has another time; keep one.")
    return times


def read_times(path: Path, numbers: Sequence[int]) -> list[int]:
    """Nanoseconds for the frames `numbers`. The file has a line for each of those frames, or for each recorded frame.

    KITTI raw has dates, taken as UTC, and a blank line for each lost frame. KITTI odometry has seconds.
    """
    lines = [(number, line.replace('"', "").strip(" \t,;\xa0")) for number, line in read_lines(path)]
    times = {line - 1: _time(text, path, line) for line, text in lines}
    is_double_spaced = len(times) > 2 and all(number % 2 == 0 for number in times)
    if is_double_spaced or not any(_DATE.match(text) for _, text in lines[:1]):
        times = dict(enumerate(times.values()))  # renumber: here blank lines do not mark lost frames
    if len(times) == len(numbers):
        return list(times.values())
    if missing := [number for number in numbers if number not in times]:
        raise InputError(f"{path} has {len(times)} times, and none for frame {missing[0]}; copy the whole file again.")
    return [times[number] for number in numbers]


def _time(text: str, path: Path, line: int) -> int:
    try:
        if _DATE.fullmatch(text) and 1970 <= int(text[:4]) < 2262:
            return int(np.datetime64(text, "ns").astype(np.int64))
        return parse_stamp(text, "s")
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {text[:40]!r} is not a date or seconds; mend that line.") from error


def read_oxts(paths: Sequence[Path]) -> np.ndarray:
    """N×4×4 world_from_imu. The world's axes point east, north and up from the first position."""
    from scipy.spatial.transform import Rotation

    values = np.array([_oxts_values(path) for path in paths])
    latitude, longitude = np.radians(values[:, :2].T)
    mercator = np.column_stack([longitude, np.log(np.tan(np.pi / 4 + latitude / 2))])
    places = np.column_stack([_EARTH_RADIUS * np.cos(latitude[0]) * mercator, values[:, 2]])
    return from_parts(Rotation.from_euler("xyz", values[:, 3:]).as_matrix(), places - places[0])


def _oxts_values(path: Path) -> list[float]:
    """Latitude and longitude in degrees, altitude, then roll, pitch and yaw in radians."""
    fields = [field for _, line in read_lines(path) for field in split(line)]
    if len(fields) != _OXTS_VALUES or not all(map(is_number, fields[:6])):
        raise InputError(f"{path} does not hold an OXTS record of {_OXTS_VALUES} numbers; copy it again.")
    values = [float(field.replace(",", ".")) for field in fields[:6]]
    if not (np.abs(values) < (90, 360, 1e5, 7, 7, 7)).all():
        raise InputError(f"{path} begins {' '.join(fields[:6])}, which is no place and attitude; copy it again.")
    return values


class OdometryRow(NamedTuple):
    """One frame's row of Stray Scanner's odometry.csv. Older versions of the app omit the time and the intrinsics."""

    nanoseconds: int | None = None
    world_from_camera: np.ndarray | None = None
    intrinsics: np.ndarray | None = None  # fx, fy, cx, cy


def read_odometry(path: Path) -> dict[int, OdometryRow]:
    """Read Stray Scanner's odometry.csv, by frame number. Its camera axes are already x right, y down, z forward."""
    with decoding(path, "Stray Scanner odometry"):
        last_line = _last_whole_line(path)
        table = Table(path, _known_columns, "Copy the file again.", last_line)
        if not table.columns:
            raise InputError(f"{path} lacks the app's header, which names x, y, z, qx, qy, qz and qw; copy it again.")
        names = [column.name for column in table.columns]
        lines: dict[int, int] = {}  # maps each frame number to its line number
        intrinsics = []
        for line, cells in table.rows():
            row = dict(zip(names, cells, strict=True))
            if (numbers := frame_numbers([row.get("frame", str(len(lines)))])) is None:
                raise table.error(line, "it has no whole frame number; mend it, or start it with #.")
            if (first := lines.setdefault(int(numbers[0]), line)) != line:
                raise InputError(f"{path}, lines {first} and {line} are both for frame {numbers[0]}; remove one.")
            if any(four := [row.get(name, "") for name in _INTRINSICS]) and not all(four):
                raise table.error(line, "fx, fy, cx and cy must be four numbers, or all empty; mend them.")
            intrinsics.append(np.array(table.numbers(four, line)) if any(four) else None)
    stamps = poses = [None] * len(lines)
    try:
        if lines and "qw" in names:
            found = read_poses(path, last_line)
            stamps = stamps if found.stamps is None else found.stamps.tolist()
            poses = [pose if np.isfinite(pose).all() else None for pose in found.world_from_camera]
    except InputError as error:
        warn(f"{error} Going on without poses.", stacklevel=1)
    return dict(zip(lines, map(OdometryRow, stamps, poses, intrinsics), strict=True))


def _known_columns(columns: list[Column]) -> list[int]:
    places = [index for index, (name, _) in enumerate(columns) if name in ("frame", "qw", "fx")]
    return places[:1] if len(columns) >= 4 else []


def _last_whole_line(path: Path) -> float:
    """The last line number to read: infinity, or the previous line's if the app stopped while writing the final one."""
    *others, (number, last) = [(number, line.count(",")) for number, line in read_lines(path)]
    if len(others) < 2 or last >= min(commas for _, commas in others):
        return math.inf
    warn(f"{path}, line {number} is cut short, so its frame has no pose.", stacklevel=1)
    return number - 1
