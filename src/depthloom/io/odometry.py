"""Stray Scanner's odometry.csv: each frame's pose and, from later versions of the app, its stamp and intrinsics."""

from pathlib import Path
from typing import NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.io.header import COMMENT, columns_of
from depthloom.io.poses import read_poses
from depthloom.io.reading import decoding, existing_file
from depthloom.io.text import NumberReader, delimiter_of, filled_lines, split

_INTRINSICS = ("fx", "fy", "cx", "cy")
_POSE = {"x", "y", "z", "qx", "qy", "qz", "qw"}


class Record(NamedTuple):
    nanoseconds: int | None = None
    world_from_camera: np.ndarray | None = None
    intrinsics: np.ndarray | None = None  # fx, fy, cx, cy


def read_odometry(path: Path) -> dict[int, Record]:
    """By frame number. The app has already turned ARKit's camera axes to x right, y down and z forward."""
    names, rows = _table(path)
    numbers, intrinsics = _frame_numbers(path, names, rows), _intrinsics(path, rows)
    without_poses = {number: Record(intrinsics=each) for number, each in zip(numbers, intrinsics, strict=True)}
    if not rows or _POSE.isdisjoint(names):
        return without_poses
    try:
        matrices, stamps = read_poses(path, last_line=max(rows))
    except InputError as error:
        warn(f"{error} Going on without poses.", stacklevel=1)
        return without_poses
    if len(matrices) != len(rows):
        raise InputError(f"{path} has {len(rows)} rows under its header, and {len(matrices)} poses; mend the others.")
    times = [None] * len(rows) if stamps is None else stamps.tolist()
    poses = [pose if np.isfinite(pose).all() else None for pose in matrices]
    return dict(zip(numbers, map(Record, times, poses, intrinsics), strict=True))


def _table(path: Path) -> tuple[list[str], dict[int, dict[str, str]]]:
    """The columns' names, and each row's cells by its line's number."""
    with decoding(path, "Stray Scanner odometry"), existing_file(path).open(encoding="utf-8-sig") as stream:
        lines = filled_lines(stream)
        for _, header in lines:
            names = [column.name for column in columns_of(header, delimiter_of(header))]
            if len({"frame", *_POSE, *_INTRINSICS} & {*names}) >= len(_INTRINSICS):
                break
        else:
            raise InputError(f"{path} lacks the app's header, which names x, y, z, qx, qy, qz and qw; copy it again.")
        rows, widths = {}, []
        for number, line in lines:
            if not COMMENT.match(line):
                cells = split(line, delimiter_of(header))
                if len(cells) > len(names):
                    raise InputError(f"{path}, line {number} has more values than the header has names; mend it.")
                rows[number] = dict(zip(names, cells, strict=False))
                widths.append(line.count(delimiter_of(header)))
    if len(rows) > 1 and widths[-1] < min(widths[:-1]):  # the app was stopped while it wrote
        warn(f"{path}, line {rows.popitem()[0]} is cut short, so its frame has no pose.", stacklevel=1)
    return names, rows


def _frame_numbers(path: Path, names: list[str], rows: dict[int, dict[str, str]]) -> list[int]:
    if "frame" not in names:
        return list(range(len(rows)))
    lines: dict[int, int] = {}
    for line, row in rows.items():
        # NumPy and spreadsheets save a count as they do any number.
        reader = NumberReader(path)
        if not reader.add([row.get("frame", "")], line) or not (number := reader.finish()[0]).is_integer():
            raise InputError(f"{path}, line {line} has no whole frame number; mend it, or start it with #.")
        if (first := lines.setdefault(int(number), line)) != line:
            raise InputError(f"{path}, lines {first} and {line} are both for frame {int(number)}; remove one.")
    return list(lines)


def _intrinsics(path: Path, rows: dict[int, dict[str, str]]) -> list[np.ndarray | None]:
    reader, filled = NumberReader(path), []
    for line, row in rows.items():
        cells = [row.get(name, "") for name in _INTRINSICS]
        filled.append(any(cells))
        if any(cells) and not reader.add(cells, line):
            raise InputError(f"{path}, line {line}: fx, fy, cx and cy must be four numbers, or all empty; mend them.")
    values = iter(reader.finish().reshape(-1, len(_INTRINSICS)))
    return [next(values) if is_filled else None for is_filled in filled]
