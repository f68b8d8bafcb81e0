"""Entries for frames that are files of their own."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from warnings import warn

from depthloom.captures.listing import Entry
from depthloom.captures.names import by_frame_name, list_files, stamps_in, without_notes
from depthloom.errors import InputError
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import ARRAY_SUFFIXES
from depthloom.io.cloud import CLOUD_SUFFIXES, holds_points, read_cloud
from depthloom.io.depth import DEPTH_SUFFIXES, DepthMap, read_depth
from depthloom.io.image import Exif

MEASURED_SUFFIXES = tuple(dict.fromkeys((*DEPTH_SUFFIXES, *CLOUD_SUFFIXES)))
_KEYED_SUFFIXES = (".npz", ".mat", ".h5", ".hdf5", ".exr")


def has_frames(folder: Path) -> bool:
    return any(path.suffix.lower() not in (".txt", ".csv") for path in list_files(folder, MEASURED_SUFFIXES))


def measured_files(folder: Path) -> list[Path]:
    if not (files := without_notes(list_files(folder, MEASURED_SUFFIXES))):
        raise InputError(f"{folder} has no depth files or scans ({' '.join(MEASURED_SUFFIXES)}); fill it or remove it.")
    return files


def file_entries(
    files: Sequence[Path], key: str | None = None, calibrated: bool = True, exif: Exif = "auto"
) -> list[Entry]:
    """One for each depth map or scan, in time order, with the stamps that their names give."""
    if key is not None and not any(path.suffix.lower() in _KEYED_SUFFIXES for path in files):
        raise InputError(f"--key does not apply to {files[0].name}, which holds only one array; leave it out.")
    frames = by_frame_name(files)
    stamps = stamps_in(frames)
    return [
        Entry(
            name,
            partial(read_measured, path, key, calibrated, exif),
            nanoseconds=stamps.get(name),
            suffix=path.suffix.lower() if path.suffix.lower() in DEPTH_SUFFIXES else ".npy",
            path=path,
        )
        for name, path in frames.items()
    ]


def read_measured(path: Path, key: str | None = None, calibrated: bool = True, exif: Exif = "auto") -> DepthMap | Scan:
    if holds_points(path, calibrated, key):
        return read_cloud(path, key)
    measured = read_depth(path, key, exif)
    rows, columns = measured.values.shape
    if path.suffix.lower() in ARRAY_SUFFIXES and 3 <= columns <= 7 and rows > 10 * columns:
        warn(f"{path} is read as a depth map {columns} pixels wide; if it is a scan, give --calib.", stacklevel=1)
    return measured
