"""Camera trajectories as text: a pose to a line (KITTI, TUM, EuRoC) or to a block of lines (ScanNet, Redwood)."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthloom.errors import InputError
from depthloom.io.header import COMMENT, columns_of, counts_columns
from depthloom.io.pose_columns import Layout, find_layout
from depthloom.io.reading import decoding, existing_file
from depthloom.io.stamps import parse_stamp
from depthloom.io.text import NumberReader, delimiter_of, filled_lines, is_number, split

MAX_BYTES = 10**9
_TOLERANCE = 0.01  # three decimals pass
_BOTTOM = (0, 0, 0, 1)
_WINDOWS_NAN = re.compile(r"1\.#(INF|IND|QNAN)0*|nan\(\w+\)")

Row = tuple[int, list[str]]  # a line's number and fields


class Poses(NamedTuple):
    world_from_camera: np.ndarray  # N×4×4 float64, NaN where tracking was lost
    stamps: np.ndarray | None  # int64 nanoseconds


def read_poses(path: Path, last_line: int | None = None) -> Poses:
    """Read poses in the file's order."""
    path = existing_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB for poses; thin or split it.")
    with decoding(path, "poses"), path.open(encoding="utf-8-sig") as stream:
        lines = ((number, _WINDOWS_NAN.sub("nan", line)) for number, line in filled_lines(islice(stream, last_line)))
        preamble = []
        for first in lines:
            delimiter = delimiter_of(first[1])
            fields = split(first[1], delimiter)
            is_numeric = sum(map(is_number, fields)) >= min(max(len(fields), 3), 7) and not COMMENT.match(first[1])
            if is_numeric and not (len(fields) > 4 and counts_columns(columns_of(first[1], delimiter))):
                break
            preamble.append(first)
        else:
            for number, line in preamble:
                if sum(map(is_number, split(line, delimiter_of(line)))) > 2 and not COMMENT.match(line):
                    raise _line_error(path, number, "a pose in plain numbers")
            raise InputError(f"{path} has no pose; give TUM's 8 numbers a line, or 3×4 or 4×4 matrices.")
        body = ((number, line) for number, line in chain([first], lines) if not COMMENT.match(line))
        if len(fields) <= 4:
            for number, line in preamble:
                if not COMMENT.match(line) and is_number(re.split(r"[\s,;]", line.strip())[0]):
                    raise _line_error(path, number, "a matrix's row of 4 numbers")
            return _read_blocks(path, ((number, split(line, delimiter_of(line))) for number, line in body))
        layout = find_layout(path, preamble, delimiter, len(fields))
        if layout is None:
            raise InputError(
                f"{path}, line {first[0]} has {len(fields)} values. A pose is TUM's timestamp tx ty tz qx qy qz qw, or "
                "a matrix's 12 or 16 numbers; for another layout, name the columns in a header."
            )
        return _read_table(path, ((number, split(line, delimiter)) for number, line in body), layout)


def _read_table(path: Path, rows: Iterable[Row], layout: Layout) -> Poses:
    reader, numbers, stamps = NumberReader(path), array("q"), array("q")
    for number, fields in rows:
        if len(fields) not in layout.widths or not reader.add([fields[index] for index in layout.values], number):
            raise _line_error(path, number, f"a pose of {layout.widths[-1]} numbers, like the others")
        numbers.append(number)
        if layout.stamp is not None:
            try:
                extra = 0 if layout.nanoseconds is None else parse_stamp(fields[layout.nanoseconds], "ns")
                stamps.append(parse_stamp(fields[layout.stamp], layout.stamp_unit) + extra)
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
    values = reader.finish().reshape(len(numbers), -1)
    matrices = _from_quaternions(path, values, numbers) if values.shape[1] == 7 else values.reshape(len(values), -1, 4)
    poses = _rigid(path, matrices, numbers)
    poses[:, :3, 3] *= layout.metres
    return Poses(poses, None if layout.stamp is None else np.array(stamps, np.int64))


def _read_blocks(path: Path, rows: Iterator[Row]) -> Poses:
    reader, numbers = NumberReader(path), array("q")
    first = next(rows)
    is_log = len(first[1]) == 3  # Redwood heads each matrix with three frame numbers
    for index, (number, fields) in enumerate(chain([first], rows)):
        if is_log and index % 5 == 0:
            if len(fields) != 3 or not all(field.lstrip("-").isdigit() for field in fields):
                raise _line_error(path, number, "a matrix's row of 4 numbers, or the 3 integers that head one")
        elif len(fields) == 4 and reader.add(fields, number):
            numbers.append(number)
        else:
            raise _line_error(path, number, "a matrix's row of 4 numbers")
    values = reader.finish().reshape(-1, 4)
    corners = values[3::4, 3]
    ends_in_ones = len(values) % 4 == 0 and ((corners == 1) | ~np.isfinite(corners)).all()
    height = 4 if is_log or ends_in_ones or (values == _BOTTOM).all(axis=1).any() else 3
    if len(values) % height or (is_log and index % 5 != 4):
        raise InputError(f"{path}, line {number}: the last matrix is not whole; each has 3 or 4 rows of 4 numbers.")
    return Poses(_rigid(path, values.reshape(-1, height, 4), numbers[::height]), None)


def _from_quaternions(path: Path, values: np.ndarray, numbers: array) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    tracked = np.isfinite(values).all(axis=1)
    quaternions = np.where(tracked[:, None], values[:, 3:], _BOTTOM)
    is_wrong = abs(np.linalg.norm(quaternions.clip(-2, 2), axis=1) - 1) > _TOLERANCE
    _refuse(path, is_wrong, numbers, "the quaternion's length is not 1. Check the columns: tx ty tz qx qy qz qw.")
    matrices = np.dstack([Rotation.from_quat(quaternions).as_matrix(), values[:, :3]])
    matrices[~tracked] = np.nan
    return matrices


def _rigid(path: Path, matrices: np.ndarray, numbers: array) -> np.ndarray:
    """N×3×4 or N×4×4 as N×4×4, once each is known to be a rotation and a translation."""
    tracked = np.isfinite(matrices).all(axis=(1, 2))
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    poses[tracked, : matrices.shape[1]] = matrices[tracked]
    is_wrong = abs(poses[:, 3] - _BOTTOM).max(axis=1) > 1e-4
    _refuse(path, is_wrong, numbers, "the matrix does not end in 0 0 0 1. If it is transposed, save it row by row.")
    rotations = poses[:, :3, :3].clip(-2, 2)
    is_wrong = abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) > _TOLERANCE
    is_wrong |= np.linalg.det(rotations) < 0
    _refuse(path, is_wrong, numbers, "the matrix is not rigid. Save [R | t] row by row, with no scale or mirror.")
    poses[:, 3] = _BOTTOM
    poses[~tracked] = np.nan
    return poses


def _refuse(path: Path, is_wrong: np.ndarray, numbers: array, fault: str) -> None:
    if is_wrong.any():
        raise InputError(f"{path}, line {numbers[is_wrong.argmax()]}: {fault}")


def _line_error(path: Path, number: int, expected: str) -> InputError:
    return InputError(f"{path}, line {number} is not {expected}. Mend it, or start it with #.")
