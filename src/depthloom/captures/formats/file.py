"""One depth map or scan."""

from pathlib import Path

from depthloom.captures.formats import Capture, Query, from_files

PRIORITY = 40


def recognises(path: Path, query: Query) -> bool:
    return not path.is_dir()


def list_capture(path: Path, query: Query) -> Capture:
    return from_files("file", [path], query, query.is_calibrated, paths=[path], is_one_file=True)
