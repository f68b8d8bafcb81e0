"""One depth map or scan."""

from pathlib import Path

from depthloom.captures.capture import Capture
from depthloom.captures.files import from_files
from depthloom.captures.inputs import Query

PRIORITY = 40


def recognises(path: Path, query: Query) -> bool:
    return not path.is_dir()


def list_capture(path: Path, query: Query) -> Capture:
    return from_files("file", [path], query, query.is_calibrated, paths=[path], is_one_file=True)
