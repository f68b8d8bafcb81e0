"""One module for each layout or recording. Any module here is found, unless its name begins with an underscore.

Each module defines three names, and imports heavy libraries only inside its functions:

- `PRIORITY`: the formats are asked in rising order, and the first that recognises a path reads it.
- `recognises(path, query)`: quick, and reads no frame.
- `list_capture(path, query)`: returns a `Capture`. It is called once for each camera, unless the module also sets
  `LISTS_ALL_CAMERAS`. `--image`, `--calib`, `--poses` and `--confidence` are applied afterwards, if still unused.

The helpers here build a capture from one depth map or scan per file.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from depthloom.captures import additions
from depthloom.captures.capture import Capture, Entry
from depthloom.captures.inputs import Query
from depthloom.captures.names import by_frame_name, list_files, stamps_in
from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import ARRAY_SUFFIXES
from depthloom.io.cloud import CLOUD_SUFFIXES, bin_record, holds_points, read_cloud
from depthloom.io.depth import DEPTH_SUFFIXES, DepthMap, read_depth
from depthloom.io.image import read_image

__all__ = ["Capture", "Entry", "Query", "additions", "from_files", "from_folder"]

MEASURED_SUFFIXES = tuple(dict.fromkeys((*DEPTH_SUFFIXES, *CLOUD_SUFFIXES)))
# `Capture` fields shared by depth cameras that store millimetres.
DEPTH_CAMERA: dict[str, Any] = {"step": 0.001, "keeps_integers": True, "may_have_lines": False}
_KEYED_SUFFIXES = (".npz", ".mat", ".h5", ".hdf5", ".exr")
_METADATA_SUFFIXES = (".txt", ".csv")  # read as clouds only if a folder has no other frames; usually they are metadata


def from_folder(layout: str, folder: Path, query: Query, may_be_scans: bool = True, **fields: Any) -> Capture:
    """A capture with a frame for each depth map or scan in `folder`. `fields` are further `Capture` fields."""
    if not (files := measured_files(folder)):
        raise InputError(f"{folder} has no depth files or scans ({' '.join(MEASURED_SUFFIXES)}); fill it or remove it.")
    return from_files(layout, files, query, may_be_scans, paths=[folder], **fields)


def from_files(layout: str, files: Sequence[Path], query: Query, may_be_scans: bool = True, **fields: Any) -> Capture:
    """A capture with a frame per file, stamped and ordered by file name. See `_read_measured` for `may_be_scans`."""
    if query.key is not None and not any(path.suffix.lower() in _KEYED_SUFFIXES for path in files):
        raise InputError(f"--key does not apply to {files[0].name}, which holds only one array; leave it out.")
    frames, record = by_frame_name(files), bin_record(files)
    stamps, read = stamps_in(frames), partial(_read_measured, query=query, may_be_scan=may_be_scans, record=record)
    entries = [
        file_entry(name, query, path, measured=partial(read, path), nanoseconds=stamps.get(name))
        for name, path in frames.items()
    ]
    return Capture(layout, entries, query=query, used={"key", "exif"}, **fields)


def file_entry(
    name: str, query: Query, depth: Path | None, truth: Path | None = None, image: Path | None = None, **fields: Any
) -> Entry:
    """Builds an `Entry` from files; `depth` or `truth` is required. `fields` set or override its other fields."""
    files = tuple(filter(None, (depth, truth, image)))
    own: dict[str, Any] = {
        "measured": partial(_read_measured, depth, query, True, None) if depth else None,
        "image": partial(read_image, image, exif=query.exif) if image else None,
        "truth": partial(read_depth, truth, query.key, query.exif) if truth else None,
        "suffix": files[0].suffix.lower() if files[0].suffix.lower() in DEPTH_SUFFIXES else ".npy",
    }
    return Entry(name, path=files[0], files=(*files, *fields.pop("files", ())), **own | fields)


def _read_measured(path: Path, query: Query, may_be_scan: bool, record: np.dtype | None) -> DepthMap | Scan:
    """An array of 3 to 7 columns could be a scan or a narrow depth map. `may_be_scan` chooses the scan."""
    if holds_points(path, may_be_scan, query.key):
        return read_cloud(path, query.key, record)
    measured = read_depth(path, query.key, query.exif)
    rows, columns = measured.values.shape
    if path.suffix.lower() in ARRAY_SUFFIXES and 3 <= columns <= 7 and rows > 10 * columns:
        warn(f"{path} is read as a depth map {columns} pixels wide; if it is a scan, give --calib.", stacklevel=1)
    return measured


def measured_files(folder: Path) -> list[Path]:
    files = list_files(folder, MEASURED_SUFFIXES)
    return [path for path in files if path.suffix.lower() not in _METADATA_SUFFIXES] or files


def has_frames(folder: Path) -> bool:
    return any(path.suffix.lower() not in _METADATA_SUFFIXES for path in list_files(folder, MEASURED_SUFFIXES))


def frame_number(path: Path | None) -> int:
    if path is None or not path.stem.isdecimal():
        raise InputError(f"{path} is not named by its frame number; move it away.")
    return int(path.stem)
