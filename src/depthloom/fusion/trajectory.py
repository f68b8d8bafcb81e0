"""Saving the camera's path in TUM's form, which `--poses` and trajectory tools read."""

from decimal import Decimal
from pathlib import Path

from scipy.spatial.transform import Rotation

from depthloom.captures.capture import Entry
from depthloom.captures.names import sole_numbers
from depthloom.io.atomic import write_file

_TITLE = b"# world_from_camera, from depthloom fuse\n"


def write_trajectory(path: Path, entries: list[Entry]) -> None:
    """Write a line for each entry with a pose. Without stamps it begins with the frame's number, or else its place."""
    stamps = [entry.nanoseconds for entry in entries if entry.nanoseconds is not None]
    numbers = sole_numbers(entry.name for entry in entries)
    if len(stamps) == len(entries):
        column, labels = "timestamp", [f"{Decimal(stamp).scaleb(-9):f}" for stamp in stamps]
    elif len({*numbers}) == len(entries):
        column, labels = "frame", [*map(str, numbers)]
    else:
        column, labels = "timestamp", [f"{place}.0" for place in range(len(entries))]
    is_in_order = len(entries) not in (len(stamps), len({*numbers}))
    lines = [f"# {column} tx ty tz qx qy qz qw\n"]
    for label, entry in zip(labels, entries, strict=True):
        if (pose := entry.world_from_camera) is not None:
            values = *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()
            lines.append(f"{label} {' '.join(f'{value:.9f}' for value in values)}\n")
        elif is_in_order:  # such lines pair with frames only if there is one for each
            lines.append(f"{label}{' nan' * 7}\n")
    write_file(path, _TITLE + "".join(lines).encode())


def is_own_trajectory(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_TITLE)) == _TITLE
