"""Times, and TUM's and KITTI's lists of them, as whole nanoseconds. A float would round today's date."""

import re
from collections.abc import Sequence
from decimal import Context, Decimal
from pathlib import Path, PurePosixPath

import numpy as np

from depthloom.errors import InputError
from depthloom.io.reading import located
from depthloom.io.table import COMMENT, read_lines, split

POWERS = {"s": 9, "ms": 6, "us": 3, "ns": 0}  # of ten, from each unit to nanoseconds

_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,9})?", re.ASCII)
_YEAR_2000, _YEAR_2255 = 946_684_800 * 10**9, 9 * 10**18
_EXACT = Context(prec=40)


def parse_stamp(text: str, unit: str | None = None) -> int:
    """Nanoseconds. With no `unit`, `text` is seconds or, if too large for that, a date in ms, µs or ns since 1970."""
    if not _DECIMAL.fullmatch(text.strip()):
        raise InputError(f"{text[:40]!r} is not a time; give it in seconds, as in 1305031102.175304.")
    value = Decimal(text.replace(",", "."))
    for name in [unit] if unit else POWERS:
        stamp = round(value.scaleb(POWERS[name], _EXACT))
        if abs(stamp) < _YEAR_2255 and (unit or name == "s" or stamp >= _YEAR_2000):
            return stamp
    raise InputError(f"the time {text[:40]} is neither seconds nor a date in ms, µs or ns since 1970; give seconds.")


def read_frame_list(path: Path, folder: str) -> dict[str, int]:
    """The time of each file in `folder`, by its stem. A line has a time and a file, or in associations two of each."""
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


def _time(text: str, path: Path, line: int) -> int:
    try:
        if _DATE.fullmatch(text) and 1970 <= int(text[:4]) < 2262:
            return int(np.datetime64(text, "ns").astype(np.int64))
        return parse_stamp(text, "s")
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {text[:40]!r} is not a date or seconds; mend that line.") from error
