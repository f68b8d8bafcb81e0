"""The .rrd file: whose it is, and whether it is whole."""

import errno
from collections.abc import Iterable
from pathlib import Path

from depthloom.errors import InputError
from depthloom.view.runtime import APPLICATION, chunk, unreported


def check_path(path: Path, overwrite: bool, other_outputs: Iterable[Path]) -> None:
    if path.suffix.lower() != ".rrd" or path.is_dir():
        raise InputError(f"--rrd {path} must be a file that ends in .rrd.")
    if any(other.resolve().is_relative_to(path.resolve()) for other in other_outputs):
        raise InputError(f"--rrd {path} is also another output's path; give each its own.")
    if not overwrite and path.exists() and path.stat().st_size and not _is_ours(path):
        raise InputError(
            f"--rrd {path} exists, and depthloom did not write it. Write somewhere else, or add --overwrite to replace "
            "it."
        )


def check_whole(partial: Path, path: Path) -> None:
    """Rerun only logs a failed write. The index that ends a file is written last, and only if all went well."""
    try:
        chunk.RrdReader(partial).store()
    except (RuntimeError, ValueError, OSError) as error:
        raise OSError(errno.EIO, "the recording was cut short", str(path)) from error


def _is_ours(path: Path) -> bool:
    try:
        with unreported():
            return {each.application_id for each in chunk.RrdReader(path).recordings()} == {APPLICATION}
    except (RuntimeError, ValueError):
        return False
