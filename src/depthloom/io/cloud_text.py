"""Point clouds as XYZ or CSV text."""

import re
from array import array
from operator import itemgetter
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.point_fields import INTENSITY_NAMES, TIME_NAMES, find_field, scan_of_fields
from depthloom.io.table import COMMENT, OTHER_UNIT, Column, Table, is_number

_AXIS = re.compile(r"(.*[._: ])?([xyz])")  # matches column names such as "x" and "points_x"
_OTHER_COLUMN = re.compile(r"(.*_)?(t|time\w*|stamp|id|idx|index|i|intensity|ring|frame|label|class)")
_METRES = ("", "m", "metres", "meters")
_MAX_UNNAMED = 32  # a wider table with no header and no negative number is a depth map
_NAME_THEM = "Name the columns in a first line that names x, y and z once each, as in time,x,y,z."


def read_text_cloud(path: Path) -> Scan:
    table = Table(path, _axes, _NAME_THEM)
    filled = [index for index, cell in enumerate(table.first) if cell and index >= table.has_index]
    if len(filled) < 3:
        raise InputError(f"{path} has no line of three numbers; a text cloud has x, y and z on each line.")
    _check_notes(table)
    axes, names = table.wanted or filled[:3], [column.name for column in table.columns]
    found = (find_field(names, wanted) for wanted in (INTENSITY_NAMES, TIME_NAMES))
    extras = {name: names.index(name) for name in found if name}
    if not names and len(filled) in (4, 5):
        extras = {"intensity": filled[3]}
    for name, index in [*extras.items()]:
        if index < len(table.first) and not is_number(table.first[index] or "0"):
            warn(f"{path}: the column {name!r} begins with {table.first[index]!r}, so it is not read.", stacklevel=1)
            del extras[name]
    gaps = [] if names else [index for index in range(axes[2]) if not table.first[index]]

    values, count, get_point = array("d"), 0, itemgetter(*axes)
    for line, cells in table.rows():
        count += 1
        if gaps and any(cells[index] for index in gaps):
            raise table.error(line, f"it fills a column that the first row leaves empty. {_NAME_THEM}")
        if any(point := [*get_point(cells)]):  # skip a point whose cells are empty, as pandas writes NaNs
            for index in extras.values():
                point.append(cells[index] or "nan")
            values.fromlist(table.numbers(point, line))
    rows = np.frombuffer(values).reshape(-1, 3 + len(extras))

    for line, text in table.preamble:  # Leica and CloudCompare give the number of points on a line of its own
        if (stated := text.strip(' \t,;"')).isdecimal() and int(stated) != count:
            raise table.error(line, f"it promises {stated} points, but {count} follow. Copy the file again.")
    if not names and len(filled) > _MAX_UNNAMED and not (rows < 0).any():
        raise InputError(f"{path} has {len(filled)} unnamed columns. {_NAME_THEM} Save a depth map as NPY or TIFF.")
    if not names and len(filled) > 3 and _is_index_or_date(rows[:, 0]):
        raise InputError(f"{path}: the first column looks like an index or a time, not x. {_NAME_THEM}")
    unit = table.columns[extras[time]].unit if (time := find_field(extras, TIME_NAMES)) else ""
    fields = dict(zip(extras, rows.T[3:], strict=True))
    return scan_of_fields(rows[:, :3], fields, fields.__getitem__, unit)


def _axes(columns: list[Column]) -> list[int]:
    """The indices of the x, y and z columns, or [] unless each is named exactly once."""
    axes = [(match, index) for index, column in enumerate(columns) if (match := _AXIS.fullmatch(column.name))]
    axes = [axis for axis in axes if not axis[0][1]] or axes  # prefer a plain "x" to names such as "normal_x"
    axes = [axis for axis in axes if columns[axis[1]].unit in _METRES] if len(axes) > 3 else axes
    axes.sort(key=lambda axis: axis[0][2])
    return [index for _, index in axes] if [match[2] for match, _ in axes] == ["x", "y", "z"] else []


def _check_notes(table: Table) -> None:
    """Refuse a file whose header or comments contradict the assumed column order, or give a unit other than metres."""
    for number, line, columns in table.notes():
        axes = _axes(columns)
        units = [columns[index].unit for index in axes if columns[index].unit not in _METRES]
        if len(units) > 1 or (units and not COMMENT.match(line)):
            raise table.error(number, f"the columns are in {units[0]!r}. Name them x, y and z, and give --unit.")
        if COMMENT.match(line) and (said := OTHER_UNIT.search(line)):
            warn(f"{table.path} says {said[0]!r}; the points are metres unless --unit says otherwise.", stacklevel=1)
        if table.wanted:
            continue
        is_polar = not re.search(r"\d", line) and re.search(r"(?i)\b(azimuth|theta|bearing)\b", line)
        is_shifted = axes and len(table.first) > 3 and min(axes) and _OTHER_COLUMN.fullmatch(columns[min(axes) - 1][0])
        if is_shifted or (is_polar and not axes) or (axes != sorted(axes) and max(axes) - min(axes) == 2):
            raise table.error(number, f"it says that the first columns are not x, y and z. {_NAME_THEM}")


def _is_index_or_date(column: np.ndarray) -> bool:
    if len(column) < 4 or not np.isfinite(column).all():
        return False
    return bool((column[0] % 1 == 0 and (np.diff(column) == 1).all()) or (column > 9e8).all())
