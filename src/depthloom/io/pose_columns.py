"""Which columns of a table of poses hold the time, the position and the rotation."""

import re
from collections import defaultdict
from dataclasses import dataclass

from depthloom.errors import InputError
from depthloom.io.header import COMMENT, Column, columns_of, counts_columns
from depthloom.io.stamps import POWERS
from depthloom.io.text import is_number

_POSITION = re.compile(r"(.*[._ :/])?(t|p|pos|position|trans|translation|loc|location)([._ ].*)?|cam|camera|")
_ENTRY = re.compile(r"[a-z_]+(\d)_?(\d)")
_TIME = re.compile(r"(.*[._ ])?(time|stamp|timestamps?|secs?|seconds)|ts?")
_SPELT_UNITS = {"µs": "us", "sec": "s", "seconds": "s", "nanoseconds": "ns", "nsec": "ns"}
_METRES = {"": 1, "m": 1, "metres": 1, "meters": 1, "cm": 0.01, "mm": 0.001}
_REMEDY = "Name the columns timestamp, tx, ty, tz, qx, qy, qz and qw, in the order that they have."


@dataclass(frozen=True)
class Layout:
    values: list[int]  # of tx ty tz qx qy qz qw, or of a 3×4 or 4×4 matrix by rows
    widths: range  # how many fields a line may have
    stamp: int | None = None
    stamp_unit: str | None = None
    nanoseconds: int | None = None  # to add to the stamp, as ROS splits it
    metres: float = 1


def find_layout(source: object, preamble: list[tuple[int, str]], delimiter: str, count: int) -> Layout | None:
    """The layout that a header names or, with none, that `count` numbers a line have by convention."""
    for number, line in reversed(preamble):
        where, columns = f"{source}, line {number}", columns_of(line, delimiter)
        names = [column.name for column in columns]
        if {"image_id", "camera_id"} <= set(names):
            raise InputError(f"{source} lists a COLMAP model's images; give the model's folder as the input.")
        if counts_columns(columns):
            return _by_count(count, skipped=int(not names[0]))
        position, values = _pose_columns(names)
        is_comment = COMMENT.match(line)
        if values and (len(names) == count or (not is_comment and delimiter != " " and len(names) > count)):
            # A row's empty last cells are not counted.
            return _named(where, columns, values, position, delimiter)
        if values and (not is_comment or values != sorted(values)):
            raise InputError(f"{where} names {len(names)} columns, but the poses have {count}. {_REMEDY}")
        may_be_pose = not is_comment and any(map(is_number, names[:2])) and len(names) > 2
        if may_be_pose or (len(names) == count and (position or not is_comment)):
            raise InputError(f"{where}: {line.strip()[:60]!r} is neither a pose nor a header of poses. {_REMEDY}")
    return _by_count(count)


def _by_count(count: int, skipped: int = 0) -> Layout | None:
    if count - skipped not in (8, 12, 13, 16, 17):
        return None
    is_stamped = count - skipped not in (12, 16)
    return Layout(list(range(skipped + is_stamped, count)), range(count, count + 1), skipped if is_stamped else None)


def _pose_columns(names: list[str]) -> tuple[list[int], list[int]]:
    """The columns of the position, and those of the whole pose. Either is empty if it is not named."""
    vectors: dict[str, dict[str, int]] = defaultdict(dict)
    entries = {}
    for index, name in enumerate(names):
        if entry := _ENTRY.fullmatch(name):
            entries[int(entry[1]), int(entry[2])] = index
        elif name:
            vectors[name[:-1].rstrip("._ ")].setdefault(name[-1], index)

    def axes(vector: dict[str, int], *spellings: str) -> list[int]:
        return next(([vector[axis] for axis in axes] for axes in spellings if set(axes) == set(vector)), [])

    positions = (axes(vector, "xyz", "012", "123") for name, vector in vectors.items() if _POSITION.fullmatch(name))
    position = next(filter(None, positions), [])
    if not position and vectors[""].keys() >= set("xyz") and "w" not in vectors[""]:  # beside a time named t
        position = [vectors[""][axis] for axis in "xyz"]
    quaternion = next(filter(None, (axes(vector, "xyzw") for vector in vectors.values())), [])
    if position and quaternion:
        return position, position + quaternion
    matrix = [entries[place] for place in sorted(entries)]
    if len(matrix) == 9 and position:
        return position, [index for row in range(3) for index in (*matrix[3 * row : 3 * row + 3], position[row])]
    return position or quaternion, matrix if len(matrix) in (12, 16) else []


def _named(where: str, columns: list[Column], values: list[int], position: list[int], delimiter: str) -> Layout:
    names = [column.name for column in columns]
    times = [index for index, name in enumerate(names) if _TIME.fullmatch(name)]
    # rostopic lists the time of arrival before the header's.
    stamp = min(times, key=lambda index: "header" not in names[index], default=None)
    nanoseconds = next((index for index, name in enumerate(names) if re.search(r"(\b|_)n(ano)?secs?$", name)), None)
    unit = "" if stamp is None else _SPELT_UNITS.get(columns[stamp].unit, columns[stamp].unit)
    lengths = {_METRES.get(columns[index].unit) for index in position} or {1}
    metres = lengths.pop()
    if lengths or metres is None or (unit and unit not in POWERS):
        raise InputError(f"{where}: a column's unit is not known; give positions in m and times in s.")
    used = max(*values, stamp or 0, nanoseconds or 0) + 1
    widths = range(len(names) if delimiter == " " else used, len(names) + 1)
    return Layout(values, widths, stamp, unit or None, nanoseconds, metres)
