"""What the readers of clouds share."""

from pathlib import Path

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.point_fields import scan_of_fields

MAX_POINTS = 100_000_000


def check_count(count: int, path: Path) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{path} claims {count:,} points, over the limit of {MAX_POINTS:,}; thin or crop it.")


def scan_of_records(records: np.ndarray, path: Path) -> Scan:
    names = {name.lower(): name for name in records.dtype.names or ()}
    if not names.keys() >= set("xyz"):
        raise InputError(f"{path} has no fields x, y and z (it has {', '.join(names) or 'none'}); export them.")
    points = np.column_stack([records[names[axis]].ravel() for axis in "xyz"])
    if points.dtype.kind not in "iuf":
        raise InputError(f"{path} has fields x, y and z that are not single numbers; export them as floats.")
    return scan_of_fields(points, records.dtype.names or (), records.__getitem__)
