"""Point clouds: PCD, PLY and LAS here, and raw scans, arrays and text through their own modules."""

import math
import re
import struct
from codecs import BOM_UTF8
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from depthloom.errors import InputError, require
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import ARRAY_SUFFIXES
from depthloom.io.cloud_arrays import holds_array_cloud, read_array_cloud
from depthloom.io.cloud_scan import bin_record as bin_record
from depthloom.io.cloud_scan import read_bin
from depthloom.io.cloud_text import read_text_cloud
from depthloom.io.point_fields import check_count, scan_of_fields, scan_of_records
from depthloom.io.reading import decoding, existing_file
from depthloom.io.table import MAX_LINE, read_lines

TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt")
CLOUD_SUFFIXES = (".bin", ".pcd", ".ply", ".las", *ARRAY_SUFFIXES, *TEXT_SUFFIXES)

_MAX_LZF_RATIO = 88


def read_points(path: str | Path, key: str | None = None) -> np.ndarray:
    """Read a cloud as N×3 x, y, z, without its NaN and infinite points. Double precision is kept where it is stored.

    `key` names the array in a file that holds several.
    """
    return read_cloud(path, key).points


def read_cloud(path: str | Path, key: str | None = None, record: np.dtype | None = None) -> Scan:
    """The same points, with their intensity and their times on the file's own clock. `record` is `bin_record`'s."""
    path = existing_file(path)
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} is not a cloud format that is read; use one of {' '.join(CLOUD_SUFFIXES)}.")
    with decoding(path, f"a {suffix[1:].upper()} cloud"):
        if suffix == ".bin":
            scan = read_bin(path, record)
        elif suffix in ARRAY_SUFFIXES:
            scan = read_array_cloud(path, key)
        else:
            scan = {".pcd": _read_pcd, ".ply": _read_ply, ".las": _read_las}.get(suffix, read_text_cloud)(path)
    scan = scan[np.isfinite(scan.points).all(axis=1)]
    return replace(scan, points=scan.points.astype(np.result_type(scan.points.dtype, np.float32).name))


def holds_points(path: Path, calibrated: bool, key: str | None = None) -> bool:
    """Whether a file is a cloud rather than a depth map. An array may be either: a cloud has 3 to 7 columns."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return path.suffix.lower() in CLOUD_SUFFIXES
    with decoding(existing_file(path), path.suffix[1:].upper()):
        return holds_array_cloud(path, calibrated, key)


def _header(path: Path, last_line: bytes) -> tuple[list[list[str]], int]:
    """The words of each line down to the one that matches `last_line`, and the offset of the data."""
    with path.open("rb") as stream:
        start = stream.read(MAX_LINE)
    if (end := re.search(rb"[\r\n][ \t]*%b[ \t]*(\r\n|\n|\r|\Z)" % last_line, start)) is None:
        raise InputError(f"{path} has no whole header within the limit of {MAX_LINE:,} bytes; is it truncated?")
    lines = start[: end.end()].removeprefix(BOM_UTF8).splitlines()
    return [line.partition(b"#")[0].decode(errors="replace").split() for line in lines], end.end()


def _read_pcd(path: Path) -> Scan:
    lines, offset = _header(path, rb"DATA[ \t]+\w+")
    header = {words[0]: words[1:] for words in lines if len(words) > 1}
    names, encoding = header.get("FIELDS") or header.get("COLUMNS"), header["DATA"][0].lower()
    if not names or not header.keys() & {"POINTS", "WIDTH"}:
        raise ValueError("its header lacks FIELDS or POINTS")
    count = math.prod(map(int, header.get("POINTS") or header["WIDTH"] + header.get("HEIGHT", [])))
    check_count(count, path)
    # Before version 0.7 these lines may be missing, and PCL has these defaults. Padding is named _, and may repeat.
    kinds = [header.get(key, [default] * len(names)) for key, default in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))]
    if any(len(each) != len(names) for each in kinds) or sum(map(int, kinds[2])) > 10_000:
        raise ValueError(f"its TYPE, SIZE and COUNT do not describe its {len(names)} fields")
    fields = []
    for index, (name, kind, size, repeats) in enumerate(zip(names, *kinds, strict=True)):
        if not re.fullmatch(r"[IU][1248]|F[248]", kind + size):
            raise ValueError(f"its field {name} has the unknown type {kind}{size}")
        shape = () if repeats == "1" else (int(repeats),)
        fields.append((f"_{index}" if name == "_" else name, f"<{kind.lower()}{size}", shape))
    record = np.dtype(fields)
    if not count:
        records = np.empty(0, record)
    elif encoding == "ascii":
        rows = [line for number, line in read_lines(path) if number > len(lines)]
        records = np.loadtxt(rows, record, ndmin=1) if rows else np.empty(0, record)
    else:
        records = _pcd_records(path.read_bytes()[offset:], record, count, encoding)
    if len(records) != count:
        raise ValueError(f"it has {len(records)} of the {count} points in its header")
    return scan_of_records(records, path)


def _pcd_records(data: bytes, record: np.dtype, count: int, encoding: str) -> np.ndarray:
    length = count * record.itemsize
    if encoding == "binary" and len(data) >= length:
        if len(data[length:].strip(b"\0\r\n")) < max(count, record.itemsize):  # PCL pads with zeros
            return np.frombuffer(data, record, count)
    elif encoding == "binary_compressed":
        packed, stated = struct.unpack_from("<II", data)
        if stated == length <= _MAX_LZF_RATIO * packed and packed <= len(data) - 8:
            fields = require("lzf", "sensors").decompress(data[8 : 8 + packed], length) or b""
            records = np.empty(count, record)
            for name, (kind, start, *_) in (record.fields or {}).items():  # each field is stored whole, in turn
                records[name] = np.frombuffer(fields, kind, count, start * count)
            return records
    raise ValueError(f"its {encoding} data are not the {count} points of {record.itemsize} bytes in its header")


def _read_ply(path: Path) -> Scan:
    header, _ = _header(path, rb"end_header")
    counts = [int(words[2]) for words in header if words[:1] == ["element"]]
    check_count(max(counts, default=0), path)
    if min(counts, default=0) < 0 or sum(counts) > path.stat().st_size:
        raise ValueError(f"it is too short for the {sum(counts)} elements in its header")
    source: BytesIO | Path = path  # plyfile maps a file into memory, but reads a stream row by row
    if ["format", "ascii", "1.0"] in header:  # plyfile allows no blank lines or stray spaces
        lines = [line.strip() for _, line in read_lines(path)]
        if (rows := len(lines) - lines.index("end_header") - 1) != sum(counts):
            raise ValueError(f"it has {rows} rows for the {sum(counts)} elements in its header")
        source = BytesIO("\n".join([*lines, ""]).encode("ascii", "replace"))
    return scan_of_records(require("plyfile", "sensors").PlyData.read(source)["vertex"].data, path)


def _read_las(path: Path) -> Scan:
    with require("laspy", "sensors").open(path) as reader:
        header = reader.header
        check_count(header.point_count, path)
        if header.offset_to_point_data + header.point_count * header.point_format.size > path.stat().st_size:
            raise ValueError(f"it is too short for the {header.point_count} points in its header")
        cloud = reader.read()
    return scan_of_fields(np.asarray(cloud.xyz), list(cloud.point_format.dimension_names), cloud.__getitem__, "s")
