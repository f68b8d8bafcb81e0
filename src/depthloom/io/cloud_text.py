"""Point clouds as XYZ or CSV text."""

import re
from array import array
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.header import COMMENT, Column, columns_of, counts_columns
from depthloom.io.point_fields import INTENSITY_NAMES, TIME_NAMES, find_field, scan_of_fields
from depthloom.io.text import NumberReader, delimiter_of, filled_lines, is_number, split, to_float

_AXIS = re.compile(r"(.*[._: ])?([xyz])")  # x, Points_x
_OTHER_COLUMN = re.compile(r"(.*_)?(t|time\w*|stamp|id|idx|index|i|intensity|ring|frame|label|class)")
_POLAR = re.compile(r"azimuth|theta|bearing")
_METRES = ("", "m", "metres", "meters")
_WIDEST = 32  # columns with no header: a wider table of no negative number is a depth map
_NAME_THEM = "Name the columns in a first line, as in time,x,y,z."

Line = tuple[int, str]


@dataclass(frozen=True)
class _Layout:
    columns: list[int]  # of x, y and z
    widths: range  # how many fields a row may have; its empty last cells are not counted
    is_named: bool = True
    others: dict[str, int] = field(default_factory=dict)  # the columns of the intensity and the time, by name
    time_unit: str = ""


def read_text_cloud(path: Path) -> Scan:
    with path.open(encoding="utf-8-sig") as stream:
        lines = filled_lines(stream)
        preamble: list[Line] = []
        for first in lines:
            delimiter = delimiter_of(first[1])
            fields = split(first[1], delimiter)
            if sum(map(is_number, fields)) >= 3 and not COMMENT.match(first[1]):
                is_headed = any(_axes(columns_of(line, delimiter)) for _, line in preamble[-2:])
                if is_headed or not counts_columns(columns_of(first[1], delimiter)):
                    break
            preamble.append(first)
        else:
            raise InputError(f"{path} has no line of three numbers; a text cloud has x, y and z on each line.")
        layout = _find_layout(path, preamble, delimiter, fields)
        blanks = [] if layout.is_named else [index for index in range(layout.columns[2]) if not fields[index]]
        marks = first[1].count(delimiter) if delimiter != " " and not layout.is_named else -1

        reader, count = NumberReader(path), 0
        others = {name: array("d") for name in layout.others}
        for number, line in chain([first], lines):
            if COMMENT.match(line):
                continue
            count += 1
            fields = split(line, delimiter)
            fits = len(fields) in layout.widths or (line.count(delimiter) == marks and '"' not in line)
            point = [fields[column] if column < len(fields) else "" for column in layout.columns]
            if fits and not any(point):
                continue  # how pandas writes a point of NaNs
            if not fits or (blanks and any(fields[index] for index in blanks)) or not reader.add(point, number):
                raise InputError(
                    f"{path}, line {number}: {line.strip()[:60]!r} is not a point like the others, with "
                    f"{layout.widths[-1]} columns and numbers for x, y and z. Mend or remove it."
                )
            for name, column in layout.others.items():
                others[name].append(_number_at(fields, column))
    points = reader.finish().reshape(-1, 3)
    _check_stated_count(path, preamble, count)
    if not layout.is_named and (width := layout.widths[-1]) > _WIDEST and not (points < 0).any():
        raise InputError(f"{path} has {width} unnamed columns. {_NAME_THEM} Save a depth map as NPY or TIFF.")
    if not layout.is_named and layout.widths[-1] - len(blanks) > 3 and _starts_with_counter(points):
        raise InputError(f"{path}: the first column looks like an index or a time, not x. {_NAME_THEM}")
    return scan_of_fields(points, others, lambda name: np.frombuffer(others[name]), layout.time_unit)


def _number_at(fields: list[str], column: int) -> float:
    try:
        return to_float(fields[column])
    except (IndexError, ValueError):
        return np.nan


def _find_layout(path: Path, preamble: list[Line], delimiter: str, fields: list[str]) -> _Layout:
    count, skipped = len(fields), 0
    for number, line in reversed(preamble):
        where, columns = f"{path}, line {number}", columns_of(line, delimiter)
        names, axes, is_comment = [column.name for column in columns], _axes(columns), COMMENT.match(line)
        if counts_columns(columns) and not is_comment:
            skipped = int(not names[0])
            if not skipped and all(cell.lstrip("-").isdigit() for cell in fields):
                raise InputError(f"{where} may be a point or a header of column numbers. Put x,y,z above or for it.")
            break
        if axes:
            units = [columns[index].unit for index in axes]
            if is_comment and units[:2] == ["", ""] and units[2] not in _METRES:
                warn(f"{where} says {units[2]!r}; the points are metres unless --unit says otherwise.", stacklevel=1)
            elif unit := next((unit for unit in units if unit not in _METRES), None):
                raise InputError(
                    f"{where}: the columns are in {unit!r}. Name them x, y and z, and give --unit if they are not in "
                    "metres."
                )
            if not is_comment or len(names) == count:
                # Without a delimiter, a short row would shift its columns.
                widths = range(len(names) if delimiter == " " else max(axes) + 1, len(names) + 1)
                intensity, time = find_field(names, INTENSITY_NAMES), find_field(names, TIME_NAMES)
                others = {name: names.index(name) for name in (intensity, time) if name}
                return _Layout(axes, widths, True, others, columns[others[time]].unit if time else "")
            is_shifted = count > 3 and min(axes) > 0 and _OTHER_COLUMN.fullmatch(names[min(axes) - 1])
            if is_shifted or (max(axes) - min(axes) == 2 and axes != sorted(axes)):
                raise InputError(f"{where} does not name each of the {count} columns once. {_NAME_THEM}")
        elif (any(map(_POLAR.fullmatch, names)) and not any(character.isdigit() for character in line)) or (
            not is_comment and (len(names) >= count or (len(names) > 1 and is_number(names[0])))
        ):
            raise InputError(
                f"{where}: {line.strip()[:60]!r} is neither a point nor a header that names x, y and z once each. "
                f"Rename the columns, or {'remove the line' if is_comment else 'start the line with #'}."
            )
    filled = [index for index, cell in enumerate(fields) if cell and index >= skipped]
    if len(filled) < 3:
        raise InputError(f"{path} has {len(filled)} unnamed columns. {_NAME_THEM}")
    return _Layout(filled[:3], range(count, count + 1), False, {"i": filled[3]} if len(filled) in (4, 5) else {})


def _axes(columns: list[Column]) -> list[int]:
    """Where x, y and z are, if each is named once."""
    axes = [(match, index) for index, column in enumerate(columns) if (match := _AXIS.fullmatch(column.name))]
    axes = [axis for axis in axes if not axis[0][1]] or axes  # x before normal_x
    axes = [axis for axis in axes if columns[axis[1]].unit in _METRES] if len(axes) > 3 else axes
    axes.sort(key=lambda axis: axis[0][2])
    return [index for _, index in axes] if [match[2] for match, _ in axes] == ["x", "y", "z"] else []


def _check_stated_count(path: Path, preamble: list[Line], count: int) -> None:
    """Leica's and CloudCompare's files give the number of points on a line of its own."""
    for number, line in preamble:
        stated = line.strip(' \t,;"')
        if stated.isdecimal() and int(stated) != count:
            raise InputError(
                f"{path}, line {number} promises {stated} points, but {count} follow. Copy the file again, or start "
                "that line with #."
            )


def _starts_with_counter(points: np.ndarray) -> bool:
    firsts = points[:, 0]
    if len(points) < 4 or not np.isfinite(firsts).all():
        return False
    is_index = firsts[0] in (0, 1) and np.array_equal(firsts, firsts[0] + np.arange(len(firsts)))
    return bool(is_index or (firsts > 9e8).all())
