"""What KITTI's recordings say of time and place: timestamps, and the OXTS unit's poses."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.poses import from_parts
from depthloom.io.stamps import parse_stamp
from depthloom.io.table import is_number, read_lines, split

EARTH_RADIUS = 6378137.0
_OXTS_VALUES = 30
_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,9})?", re.ASCII)


def read_times(path: Path, numbers: Sequence[int]) -> list[int]:
    """The nanoseconds of the frames with these numbers, from a line for each of them or for each of the recording's.

    A raw drive has dates, taken as UTC, and leaves the line of a lost frame blank. A sequence has seconds.
    """
    lines = [(number, line.replace('"', "").strip(" \t,;\xa0")) for number, line in read_lines(path)]
    times = {line - 1: _time(text, path, line) for line, text in lines}
    is_double_spaced = len(times) > 2 and all(number % 2 == 0 for number in times)
    if is_double_spaced or not any(_DATE.match(text) for _, text in lines[:1]):
        times = dict(enumerate(times.values()))  # these blank lines stand for no frame
    if len(times) == len(numbers):
        return list(times.values())
    if missing := [number for number in numbers if number not in times]:
        raise InputError(f"{path} has {len(times)} times, and none for frame {missing[0]}; copy the whole file again.")
    return [times[number] for number in numbers]


def read_oxts(paths: Sequence[Path]) -> np.ndarray:
    """N×4×4 world_from_imu. The world's axes point east, north and up from the first position."""
    from scipy.spatial.transform import Rotation

    values = np.array([_oxts_values(path) for path in paths])
    latitude, longitude = np.radians(values[:, :2].T)
    mercator = np.column_stack([longitude, np.log(np.tan(np.pi / 4 + latitude / 2))])
    places = np.column_stack([EARTH_RADIUS * np.cos(latitude[0]) * mercator, values[:, 2]])
    return from_parts(Rotation.from_euler("xyz", values[:, 3:]).as_matrix(), places - places[0])


def _time(text: str, path: Path, line: int) -> int:
    try:
        if _DATE.fullmatch(text) and 1970 <= int(text[:4]) < 2262:
            return int(np.datetime64(text, "ns").astype(np.int64))
        return parse_stamp(text, "s")
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {text[:40]!r} is not a date or seconds; mend that line.") from error


def _oxts_values(path: Path) -> list[float]:
    """Latitude and longitude in degrees, altitude, then roll, pitch and yaw in radians."""
    fields = [field for _, line in read_lines(path) for field in split(line)]
    if len(fields) != _OXTS_VALUES or not all(map(is_number, fields[:6])):
        raise InputError(f"{path} does not hold an OXTS record of {_OXTS_VALUES} numbers; copy it again.")
    values = [float(field.replace(",", ".")) for field in fields[:6]]
    if not (np.abs(values) < (90, 360, 1e5, 7, 7, 7)).all():
        raise InputError(f"{path} begins {' '.join(fields[:6])}, which is no place and attitude; copy it again.")
    return values
