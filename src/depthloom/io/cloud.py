"""Point clouds: raw scans, PCD, PLY, LAS, arrays and text."""

from codecs import BOM_UTF8
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from depthloom.errors import InputError, require
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import ARRAY_SUFFIXES
from depthloom.io.cloud_arrays import holds_array_cloud, read_array_cloud
from depthloom.io.cloud_scan import read_scan
from depthloom.io.cloud_text import read_text_cloud
from depthloom.io.pcd import read_pcd
from depthloom.io.point_fields import scan_of_fields
from depthloom.io.points import check_count, scan_of_records
from depthloom.io.reading import decoding, existing_file

TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt")
CLOUD_SUFFIXES = (".bin", ".pcd", ".ply", ".las", *ARRAY_SUFFIXES, *TEXT_SUFFIXES)


def read_points(path: str | Path, key: str | None = None) -> np.ndarray:
    """Read a cloud as N×3 x, y, z, without its NaN and infinite points. Double precision is kept where it is stored.

    `key` names the array in a file that holds several.
    """
    return read_cloud(path, key).points


def read_cloud(path: str | Path, key: str | None = None) -> Scan:
    """The same points, with their intensity and their times on the file's own clock."""
    path = existing_file(path)
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} is not a cloud format that is read; use one of {' '.join(CLOUD_SUFFIXES)}.")
    readers = {".bin": _read_bin, ".pcd": read_pcd, ".ply": _read_ply, ".las": _read_las}
    with decoding(path, f"a {suffix[1:].upper()} cloud"):
        scan = read_array_cloud(path, key) if suffix in ARRAY_SUFFIXES else readers.get(suffix, read_text_cloud)(path)
    scan = scan[np.isfinite(scan.points).all(axis=1)]
    return replace(scan, points=scan.points.astype(np.result_type(scan.points.dtype, np.float32).name))


def holds_points(path: Path, calibrated: bool, key: str | None = None) -> bool:
    """Whether a file is a cloud rather than a depth map. An array may be either: a cloud has 3 to 7 columns."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return path.suffix.lower() in CLOUD_SUFFIXES
    with decoding(existing_file(path), path.suffix[1:].upper()):
        return holds_array_cloud(path, calibrated, key)


def _read_bin(path: Path) -> Scan:
    check_count(path.stat().st_size // 20, path)
    return read_scan(path)


def _read_ply(path: Path) -> Scan:
    content = path.read_bytes().removeprefix(BOM_UTF8)
    header = [line.split() for line in content.partition(b"end_header")[0].splitlines()]
    counts = [int(words[2]) for words in header if words[:1] == [b"element"]]
    for count in counts:
        check_count(count, path)
        if not 0 <= count <= len(content):
            raise ValueError(f"it is too short for the {count} elements in its header")
    if [b"format", b"ascii", b"1.0"] in header:  # plyfile allows no blank lines or stray spaces
        lines = list(filter(None, map(bytes.strip, content.rstrip(b"\0\x1a").splitlines())))
        rows = len(lines) - lines.index(b"end_header") - 1
        if rows != sum(counts):
            raise ValueError(f"it has {rows} rows for the {sum(counts)} elements in its header")
        source: BytesIO | Path = BytesIO(b"\n".join([*lines, b""]))
    else:
        source = path  # plyfile maps a file into memory, but reads a stream row by row
    return scan_of_records(require("plyfile", "sensors").PlyData.read(source)["vertex"].data, path)


def _read_las(path: Path) -> Scan:
    with require("laspy", "sensors").open(path) as reader:
        header = reader.header
        check_count(header.point_count, path)
        if header.offset_to_point_data + header.point_count * header.point_format.size > path.stat().st_size:
            raise ValueError(f"it is too short for the {header.point_count} points in its header")
        cloud = reader.read()
    return scan_of_fields(np.asarray(cloud.xyz), list(cloud.point_format.dimension_names), cloud.__getitem__, "s")
