"""Read camera trajectories from text: a line per pose (KITTI, TUM, EuRoC) or several lines (ScanNet, Redwood)."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.poses import from_quaternion, is_known
from depthloom.io.reading import decoding, small_file
from depthloom.io.table import OTHER_UNIT, POWERS, Column, Table, parse_stamp, split

_TOLERANCE = 0.01  # how far a rotation may be from orthonormal; rounding to three decimals stays within this
_LAST_ROW = (0, 0, 0, 1)
_NAME_THEM = "Name the columns timestamp, tx, ty, tz, qx, qy, qz and qw, in the order that they have."

_POSITION = re.compile(r"(.*[._ :/])?(t|p|pos|position|trans|translation|loc|location)([._ ].*)?|cam|camera|")
_TIME = re.compile(r"(.*[._ ]|gps|unix|ros|u)?(time|stamp|timestamps?|secs?|seconds)|ts?")
_NANOSECONDS = re.compile(r"(.*[._ ])?n(ano)?secs?")  # ROS stores a time as two columns, secs and nsecs
_FRAME = re.compile(r"(frame|image|img)s?([._ ]?(id|idx|index|no|nr|num|number))?")
_INDEX = re.compile(r"id|idx|index|unnamed: 0|")  # such a column gives frame numbers, unless it is 0, 1, 2...
_METRES = {"": 1, "m": 1, "metres": 1, "meters": 1, "cm": 0.01, "mm": 0.001}
_TIME_UNITS = {"µs": "us", "sec": "s", "seconds": "s", "nanoseconds": "ns", "nsec": "ns"}
# These match comments that contradict our defaults by saying that w comes first, or that poses are camera_from_world.
_OTHER_ORDER = re.compile(
    r"(\b|_)[qr]?_?w(\W*[qr]?_?[xyz]){3}\b|wxyz|\b(scalar|real|q?w)[-_ ](part |comes |is )?first|\bq0\b"
)
_INVERSE = re.compile(r"\b(w2c|t_?cw|world[-_ ]?(to|2|->|→)[-_ ]?cam(era)?|(t_cam\w*|cam\w*[-_ ]from)[-_ ]world)\b")


class Poses(NamedTuple):
    world_from_camera: np.ndarray  # N×4×4 float64, NaN where tracking was lost
    stamps: np.ndarray | None  # int64 nanoseconds
    frames: np.ndarray | None = None  # int64: each pose's frame number, if the file gives them


def read_poses(path: Path, last_line: float = math.inf) -> Poses:
    """Read poses in the file's order, ignoring the lines after number `last_line`."""
    with decoding(small_file(path, "poses", 1000), "poses"):
        table = Table(path, _pose_columns, _NAME_THEM, last_line)
        if not table.first:
            raise InputError(f"{path} has no pose; give TUM's 8 numbers a line, or 3×4 or 4×4 matrices.")
        _check_notes(table)
        return _read_blocks(table) if len(table.first) <= 4 else _read_rows(table)


def checked_poses(positions: np.ndarray, quaternions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """N×4×4 poses (NaN if not finite) from positions and xyzw quaternions, and a mask: False if a norm is not 1."""
    tracked = np.isfinite(positions).all(axis=1) & np.isfinite(quaternions).all(axis=1)
    is_unit = abs(np.linalg.norm(quaternions.clip(-2, 2), axis=1) - 1) <= _TOLERANCE
    poses = from_quaternion(np.where(is_unit[:, None], quaternions, _LAST_ROW), positions)
    poses[~tracked] = np.nan
    return poses, is_unit | ~tracked


def _pose_columns(columns: list[Column]) -> list[int]:
    """The column indices of tx ty tz qx qy qz qw, or of a matrix row by row. Empty unless exactly one pose is named."""
    vectors: dict[str, dict[str, int]] = defaultdict(dict)  # a column "pos_x" is at vectors["pos"]["x"]
    entries = {}  # a column "r12" is at entries["1", "2"]
    for index, (name, _) in enumerate(columns):
        if entry := re.fullmatch(r"[a-z_]+(\d)_?(\d)", name):
            entries[entry.groups()] = index
        elif name.endswith(tuple("xyzw0123")) and vectors[name[:-1].rstrip("._ ")].setdefault(name[-1], index) != index:
            return []

    def with_axes(spellings: Iterable[str], names: Iterable[str]) -> list[list[int]]:
        return [[vectors[name][a] for a in axes] for name in names for axes in spellings if {*axes} == {*vectors[name]}]

    positions = with_axes(["xyz", "012", "123"], filter(_POSITION.fullmatch, vectors))
    quaternions = with_axes(["xyzw"], vectors)
    matrix = [entries[place] for place in sorted(entries)]
    if len(positions) == len(quaternions) == 1:
        return positions[0] + quaternions[0]
    if len(positions) == 1 and len(matrix) == 9:
        return [index for row in range(3) for index in (*matrix[3 * row : 3 * row + 3], positions[0][row])]
    return matrix if len(matrix) in (12, 16) else []


def _check_notes(table: Table) -> None:
    """Refuse a file whose title or comments contradict the assumed direction, unit or column order of the poses."""
    has_unit = any(table.columns[index].unit for index in table.wanted)
    for number, line, columns in table.notes():
        text, named = line.lower(), _pose_columns(columns)
        if {"image_id", "camera_id"} <= {column.name for column in columns}:
            raise InputError(f"{table.path} lists a COLMAP model's images; give the model's folder as the input.")
        if said := _INVERSE.search(text):
            raise table.error(number, f"it says {said[0]!r}. Give world_from_camera; if these are, remove the words.")
        if not has_unit and (said := OTHER_UNIT.search(text)):
            raise table.error(number, f"it says {said[0]!r}. Name each position's unit in a header, as in tx [mm].")
        if not table.wanted and named != sorted(named):
            raise table.error(number, f"it names {len(columns)} columns of {len(table.first)}. {_NAME_THEM}")
        if not table.wanted and len(table.first) == 8 + table.has_index and (said := _OTHER_ORDER.search(text)):
            raise table.error(number, f"it says {said[0]!r}, and TUM's order is qx qy qz qw. {_NAME_THEM}")
        names_vector = any(re.fullmatch(r"(\w*[._]|[tpq])?x", column.name) for column in columns)
        if not table.wanted and names_vector and len(columns) == len(table.first):
            raise table.error(number, f"{line.strip()[:60]!r} is not understood as a header of poses. {_NAME_THEM}")


def _default_columns(table: Table) -> list[Column]:
    """The conventional column names for a table with no header, chosen by its number of columns."""
    count = len(table.first) - table.has_index
    if count not in (8, 12, 13, 16, 17):
        raise table.error(
            table.first_line,
            f"it has {count} values. A pose is TUM's timestamp tx ty tz qx qy qz qw, or a matrix's 12 or 16 numbers; "
            "for another layout, name the columns in a header.",
        )
    matrix = [f"m{row}{column}" for row in range(count // 4) for column in range(4)]
    pose = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"] if count == 8 else matrix
    return [Column(name) for name in [""] * table.has_index + ["time"] * (count > len(pose)) + pose]


def _read_rows(table: Table) -> Poses:
    columns = table.columns or _default_columns(table)
    pose = _pose_columns(columns)
    others = {column.name: index for index, column in enumerate(columns) if index not in pose}
    fraction = next((others[name] for name in others if _NANOSECONDS.fullmatch(name)), None)
    # Among several time columns prefer secs (if there is nsecs), then header.stamp: rostopic also logs arrival time.
    times = [name for name in others if _TIME.fullmatch(name)]
    times = [name for name in times if "sec" in name and fraction is not None] or times
    times.sort(key=lambda name: ("header" not in name, "stamp" not in name, len(name)))
    time = others[times[0]] if times else None
    frame = next(filter(_FRAME.fullmatch, others), None)
    if time is None and not frame and (unread := [name for name in others if not _INDEX.fullmatch(name)]):
        raise InputError(
            f"{table.path}: the column {unread[0]!r} may say which frame a pose is for, and it is not read. Name it "
            "timestamp or frame if it does, or else remove it."
        )
    label = frame or next(filter(_INDEX.fullmatch, others), None)
    unit = "" if time is None else "us" if columns[time].name == "utime" else columns[time].unit
    unit = _TIME_UNITS.get(unit, unit)
    scales = {_METRES.get(columns[index].unit) for index in (pose[:3] if len(pose) == 7 else pose[3:12:4])}
    if len(scales) > 1 or None in scales or (unit and unit not in POWERS):
        raise InputError(f"{table.path}: a column's unit is not known; give positions in m and times in s.")

    values, lines, stamps, labels = array("d"), array("q"), array("q"), []
    for line, cells in table.rows():
        values.fromlist(table.numbers([cells[index] for index in pose], line))
        lines.append(line)
        if label is not None:
            labels.append(cells[others[label]])
        if time is not None:
            table.numbers([cells[time]], line)  # called only to check the decimal marks
            try:
                stamp = parse_stamp(cells[time], unit or None)
                if fraction is not None:  # the nsecs column replaces any fractional part of `stamp`
                    stamp += parse_stamp(cells[fraction], "ns") % 10**9 - stamp % 10**9
                stamps.append(stamp)
            except InputError as error:
                raise table.error(line, str(error)) from None
    rows = np.frombuffer(values).reshape(-1, len(pose))
    if len(pose) == 7:
        poses, is_unit = checked_poses(rows[:, :3], rows[:, 3:])
        _require(table, is_unit, lines, "the quaternion's length is not 1. Check the columns: tx ty tz qx qy qz qw.")
    else:
        poses = _rigid(table, rows.reshape(len(rows), -1, 4), lines)
    poses[:, :3, 3] *= scales.pop()
    frames = frame_numbers(labels)
    if frames is None and time is None:
        raise InputError(f"{table.path}: the column {label!r} must hold a different whole number on each row; mend it.")
    return Poses(poses, np.array(stamps, np.int64) if stamps else None, frames if frame else _unless_row_count(frames))


def frame_numbers(labels: list[str]) -> np.ndarray | None:
    """Parse `labels` as distinct integers, else None. NumPy and spreadsheets may write 7 as 7.0, 7,00 or 7.0e+00."""
    if not all(re.fullmatch(r"\d{1,15}([.,]0{1,2}|\.0*|\.\d+[eE]\+0?\d)?", label) for label in labels):
        return None
    numbers = np.array([float(label.replace(",", ".")) for label in labels])
    return numbers.astype(np.int64) if len({*numbers}) == len(labels) and not (numbers % 1).any() else None


def _unless_row_count(frames: np.ndarray | None) -> np.ndarray | None:
    """Return None if `frames` is empty or just 0, 1, 2..., since that is a row count and not real frame numbers."""
    return None if frames is None or (frames == np.arange(len(frames))).all() else frames


def _read_blocks(table: Table) -> Poses:
    values, lines, labels = array("d"), array("q"), []
    is_log = len(table.first) == 3  # Redwood's .log has 3 integers above each matrix; the first is the frame
    for index, (line, text) in enumerate(table.lines()):
        cells = split(text)
        if is_log and index % 5 == 0 and len(cells) == 3 and all(cell.lstrip("-").isdigit() for cell in cells):
            labels.append(cells[0])
        elif len(cells) == 4 and not (is_log and index % 5 == 0):
            values.fromlist(table.numbers(cells, line))
            lines.append(line)
        else:
            raise table.error(line, "it is not a matrix's row of 4 numbers, nor the 3 integers that head one; mend it.")
    rows = np.frombuffer(values).reshape(-1, 4)
    corners = rows[3::4, 3]
    ends_in_ones = len(rows) % 4 == 0 and ((corners == 1) | ~np.isfinite(corners)).all()
    height = 4 if is_log or ends_in_ones or (rows == _LAST_ROW).all(axis=1).any() else 3
    if len(rows) % height or 4 * len(labels) > len(rows):
        raise table.error(line, "the last matrix is not whole; each has 3 or 4 rows of 4 numbers.")
    poses = _rigid(table, rows.reshape(-1, height, 4), lines[::height])
    return Poses(poses, None, _unless_row_count(frame_numbers(labels)))


def _rigid(table: Table, matrices: np.ndarray, lines: array) -> np.ndarray:
    """Check that N×3×4 or N×4×4 `matrices` are rigid, and return them as N×4×4. `lines` are their line numbers."""
    tracked = is_known(matrices)
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    poses[tracked, : matrices.shape[1]] = matrices[tracked]
    is_affine = abs(poses[:, 3] - _LAST_ROW).max(axis=1) <= 1e-4
    _require(table, is_affine, lines, "the matrix does not end in 0 0 0 1. If it is transposed, save it row by row.")
    rotations = poses[:, :3, :3].clip(-2, 2)
    is_rigid = abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) <= _TOLERANCE
    is_rigid &= np.linalg.det(rotations) > 0
    _require(table, is_rigid, lines, "the matrix is not rigid. Save [R | t] row by row, with no scale or mirror.")
    poses[:, 3] = _LAST_ROW
    poses[~tracked] = np.nan
    return poses


def _require(table: Table, holds: np.ndarray, lines: array, fault: str) -> None:
    if not holds.all():
        raise table.error(lines[holds.argmin()], fault)
