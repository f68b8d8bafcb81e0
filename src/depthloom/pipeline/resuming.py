"""All that shapes a run's frames, and so which of the files in its folders are finished."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.inputs import Inputs, flag
from depthloom.errors import InputError
from depthloom.io.guard import REMEDY
from depthloom.pipeline import history
from depthloom.pipeline.destinations import Destinations, could_be_ours
from depthloom.pipeline.record import VERSION, Claim, OutputFolder

_LARGEST_SHARED = 64_000_000  # bytes. A file that bears on every frame is known by its content up to this size,
_LARGEST_OWN = 16_000  # and a frame's own file up to this, which holds any pose or calibration


def open_folders(job: str, inputs: Inputs, method: dict[str, Any], where: Destinations) -> dict[str, OutputFolder]:
    """For each option that names a folder. `method` has the options that shape the predictor."""
    outputs, capture = where.outputs, where.capture
    files = [path for path in dict.fromkeys(capture.paths) if path.is_file()]
    shared, folders = _shared_settings(job, inputs, method, files), {}
    digests, earlier = {}, _digest(path for path in files if path.stat().st_size > _LARGEST_SHARED)
    for entry in capture.entries:
        digests[entry.name] = _digest(entry.files, earlier)
        earlier = digests[entry.name] if method.get("history") else earlier  # a frame then rests on those before it
    for output, folder in where.folders.items():
        frames, settings = where.files(output), shared | _as_settings(outputs.shaping(output), inputs.source)
        names = {name: "".join(digests[entry.name] for entry in entries) for name, entries in frames.items()}
        claim = Claim(output, _places(capture.root, folder), settings, {**names})
        folders[output] = OutputFolder(folder, claim, outputs.overwrite, files, frames)

    has_depth = "--output" in folders and folders["--output"].finished
    for output, each in folders.items():
        if each.lacks_record:  # any earlier run has left depth, and one for a trainer has left a record
            first = each.path / min(each.finished)
            if outputs.trainer or not has_depth or not could_be_ours(output, first):
                raise InputError(f"{first} exists, with no record that depthloom wrote it. {REMEDY}")
            warn(f"{each.path} has no record of what made its files, so they are taken for this run's.", stacklevel=1)
    if stale := next((each.path / min(each.stale) for each in folders.values() if each.stale), None):
        warn(f"frames from before a change of input or settings are made again; one is {stale}.", stacklevel=1)
    return folders


def _shared_settings(job: str, inputs: Inputs, method: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """This program, the options, and the `files` that bear on every frame: a found calibration, the weights."""
    from importlib.metadata import version  # slow to import

    settings = {"command": job, VERSION: version("depthloom"), "the precision": method.get("precision")}
    chosen = {name: value for name, value in method.items() if value and name != "precision"}
    options = inputs.given() | {name: Path(v) if isinstance(v, str) else v for name, v in chosen.items()}
    for path in files:
        if path not in options.values():  # several drives' files may have one name
            settings[path.name] = f"{settings.get(path.name, '')} {_described(path, inputs.source)}".strip()
    return settings | _as_settings(options, inputs.source) | (history.settings() if "history" in options else {})


def _as_settings(options: dict[str, Any], source: Path) -> dict[str, Any]:
    return {flag(name): _described(value, source) for name, value in options.items()}


def _described(value: Any, source: Path) -> Any:
    """A setting as JSON. A file counts by its content, and a folder by its path from the input, `source`."""
    if isinstance(value, list | tuple):
        return [_described(each, source) for each in value]
    if not isinstance(value, Path):
        return value if isinstance(value, str | int | float | None) else _described(tuple(vars(value).values()), source)
    if not value.is_file():
        return _places(value, source)[1] if value.exists() else str(value)
    size = value.stat().st_size
    return f"{size} bytes" if size > _LARGEST_SHARED else hashlib.sha256(value.read_bytes()).hexdigest()[:12]


def _digest(files: Iterable[Path], earlier: str = "") -> str:
    """Changes if `earlier` or a file does. Reading every frame would be slow, so large ones count by size and time."""
    digest = hashlib.sha256(earlier.encode())
    for path in filter(Path.is_file, files):
        status = path.stat()
        is_read = status.st_size <= _LARGEST_OWN and os.access(path, os.R_OK)
        digest.update(repr((path.name, status.st_size, path.read_bytes() if is_read else status.st_mtime_ns)).encode())
    return digest.hexdigest()[:12]


def _places(path: Path, folder: Path) -> list[str]:
    """The absolute path, and the one from `folder`."""
    path, folder = path.resolve(), folder.resolve()
    return [path.as_posix(), Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()]
