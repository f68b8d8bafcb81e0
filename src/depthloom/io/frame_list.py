"""TUM's lists of frames: a time and a file on each line, or, in a list of associations, two of each."""

from pathlib import Path, PurePosixPath

from depthloom.errors import InputError
from depthloom.io.reading import located
from depthloom.io.stamps import parse_stamp
from depthloom.io.table import COMMENT, read_lines, split


def read_frame_list(path: Path, folder: str) -> dict[str, int]:
    """The nanoseconds of each file in `folder`, by its name without the suffix."""
    times: dict[str, int] = {}
    for number, line in read_lines(path):
        with located(f"{path}, line {number}"):
            for name, stamp in () if COMMENT.match(line) else _listed(line, folder):
                if times.setdefault(name, stamp) != stamp:
                    raise InputError(f"{name} already has another time; keep one.")
    return times


def _listed(line: str, folder: str) -> list[tuple[str, int]]:
    fields = next((parts for mark in "\t; ," if len(parts := split(line.strip(), mark)) in (2, 4)), None)
    if fields is None:
        raise InputError("it is not a time and a file's name; mend that line.")
    files = [PurePosixPath(field.rstrip(",").replace("\\", "/")) for field in fields[1::2]]
    return [
        (file.stem, parse_stamp(time.rstrip(",")))
        for time, file in zip(fields[::2], files, strict=True)
        if len(files) == 1 or file.parent.name.lower() == folder.lower()
    ]
