"""What the readers of clouds share."""

from pathlib import Path

import numpy as np

from depthloom.errors import InputError

MAX_POINTS = 100_000_000


def check_count(count: int, path: Path) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{path} claims {count:,} points, over the limit of {MAX_POINTS:,}; thin or crop it.")


def xyz_fields(records: np.ndarray, path: Path) -> np.ndarray:
    names = {name.lower(): name for name in records.dtype.names or ()}
    if not names.keys() >= set("xyz"):
        raise InputError(f"{path} has no fields x, y and z (it has {', '.join(names) or 'none'}); export them.")
    points = np.column_stack([records[names[axis]].ravel() for axis in "xyz"])
    if points.dtype.kind not in "iuf":
        raise InputError(f"{path} has fields x, y and z that are not single numbers; export them as floats.")
    return points
