"""Read point clouds. PCD, PLY, LAS and arrays are parsed here, `.bin` in `cloud_scan` and text in `cloud_text`."""

import math
import re
import struct
from codecs import BOM_UTF8
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from depthloom.errors import MAX_PIXELS, InputError, require
from depthloom.geometry.scan import Scan
from depthloom.io.arrays import ARRAY_SUFFIXES, Shape, candidates, list_arrays, load_array, squeezed, the_one
from depthloom.io.cloud_scan import bin_record as bin_record
from depthloom.io.cloud_scan import read_bin
from depthloom.io.cloud_text import read_text_cloud
from depthloom.io.point_fields import check_count, scan_of_fields, scan_of_records, scan_of_table
from depthloom.io.reading import decoding, existing_file
from depthloom.io.table import MAX_LINE, read_lines

TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt")
CLOUD_SUFFIXES = (".bin", ".pcd", ".ply", ".las", *ARRAY_SUFFIXES, *TEXT_SUFFIXES)

_MAX_LZF_RATIO = 88
_CLOUD_NAMES = ("points", "xyz", "pts", "cloud", "pointcloud", "point_cloud", "scan", "lidar", "vertices")
_MANY_ROWS = 4096  # an array with more rows than this and under 8 columns is a cloud, not a depth map


def read_points(path: str | Path, key: str | None = None) -> np.ndarray:
    """Read a cloud's finite points as N×3, keeping float64. `key` names the array in a file that holds several."""
    return read_cloud(path, key).points


def read_cloud(path: str | Path, key: str | None = None, record: np.dtype | None = None) -> Scan:
    """Read the finite points with their intensity and times. `record` is a `.bin` point's dtype, from `bin_record`."""
    path = existing_file(path)
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} is not a cloud format that is read; use one of {' '.join(CLOUD_SUFFIXES)}.")
    with decoding(path, f"a {suffix[1:].upper()} cloud"):
        if suffix == ".bin":
            scan = read_bin(path, record)
        elif suffix in ARRAY_SUFFIXES:
            scan = _read_arrays(path, key)
        else:
            scan = {".pcd": _read_pcd, ".ply": _read_ply, ".las": _read_las}.get(suffix, read_text_cloud)(path)
    scan = scan[np.isfinite(scan.points).all(axis=1)]
    return replace(scan, points=scan.points.astype(np.result_type(scan.points.dtype, np.float32).name))


def holds_points(path: Path, calibrated: bool, key: str | None = None) -> bool:
    """Whether a file is a cloud rather than a depth map. An array may be either: a cloud has 3 to 7 columns."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return path.suffix.lower() in CLOUD_SUFFIXES
    with decoding(existing_file(path), path.suffix[1:].upper()):
        shapes = list_arrays(path)
        names, are_axes = _cloud_candidates(shapes, key)
        if len(names) == 1 and (lengths := squeezed(shapes[names[0]]))[2:] in ((3,), (4,)):
            return math.prod(lengths[:2]) <= MAX_PIXELS and _is_organised(load_array(path, names[0]))
    tables = (name != "depth" and _is_table(shapes[name], calibrated or _is_cloud_name(name)) for name in names)
    return are_axes or (bool(names) and all(tables))


def _header(path: Path, last_line: bytes) -> tuple[list[list[str]], int]:
    """The header's lines, split into words, and the data's byte offset. The regex `last_line` ends the header."""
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
    # Headers before PCD 0.7 may lack TYPE, SIZE and COUNT, so use PCL's defaults.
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
        if len(data[length:].strip(b"\0\r\n")) < max(count, record.itemsize):  # PCL pads the file with zeros
            return np.frombuffer(data, record, count)
    elif encoding == "binary_compressed":
        packed, stated = struct.unpack_from("<II", data)
        if stated == length <= _MAX_LZF_RATIO * packed and packed <= len(data) - 8:
            fields = require("lzf", "sensors").decompress(data[8 : 8 + packed], length) or b""
            records = np.empty(count, record)
            for name, (kind, start, *_) in (record.fields or {}).items():  # stored field by field, not by point
                records[name] = np.frombuffer(fields, kind, count, start * count)
            return records
    raise ValueError(f"its {encoding} data are not the {count} points of {record.itemsize} bytes in its header")


def _read_ply(path: Path) -> Scan:
    header, _ = _header(path, rb"end_header")
    counts = [int(words[2]) for words in header if words[:1] == ["element"]]
    check_count(max(counts, default=0), path)
    if min(counts, default=0) < 0 or sum(counts) > path.stat().st_size:
        raise ValueError(f"it is too short for the {sum(counts)} elements in its header")
    source: BytesIO | Path = path  # pass a path if possible: plyfile memory-maps it, but reads a stream slowly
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


def _read_arrays(path: Path, key: str | None) -> Scan:
    shapes = list_arrays(path)
    names, are_axes = _cloud_candidates(shapes, key)
    for name in names:
        check_count(max(*shapes[name], math.prod(shapes[name]) // 7, 0), path)
    if are_axes:
        stored = np.column_stack([load_array(path, name).ravel() for name in names])
    else:
        stored = load_array(path, the_one(path, shapes, names, key, "choose the points with --key"))
    if stored.dtype.names:
        return scan_of_records(stored, path)
    table = stored if stored.ndim == 2 else stored.squeeze()
    if table.shape[2:] in ((3,), (4,)) and _is_organised(table):
        table = table.reshape(-1, table.shape[2])
    if table.dtype.kind not in "iuf" or table.ndim != 2 or not _is_table(table.shape, True):
        raise InputError(f"{path} holds {stored.dtype} of shape {stored.shape}; save a cloud as N×3 numbers.")
    scan = scan_of_table(table if table.shape[1] <= 7 else table.T)
    beside = [name for name in shapes if name not in names and math.prod(shapes[name]) == len(scan)]
    named = scan_of_fields(scan.points, beside, partial(load_array, path))
    return named if named.intensity is not None else replace(named, intensity=scan.intensity)


def _cloud_candidates(shapes: dict[str, Shape], key: str | None) -> tuple[list[str], bool]:
    """The names of the arrays that may hold the cloud, and whether they are three separate x, y and z arrays."""
    names = candidates(shapes, key)
    if key is not None or not all(_is_table(squeezed(shapes[name]), True) for name in names):
        return names, False
    named = [name for name in shapes if _is_cloud_name(name)]
    axes = [name for axis in "xyz" for name in shapes if name.lower() == axis and len(squeezed(shapes[name])) == 1]
    return (axes, True) if len(axes) == 3 and not named else (named or names, False)


def _is_cloud_name(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _CLOUD_NAMES


def _is_table(shape: Shape, expects_cloud: bool) -> bool:
    """Whether `shape` fits a cloud: 1-D records, N×3 to N×7, or transposed. N must be large unless `expects_cloud`."""
    shape = shape[1:] if len(shape) == 3 and shape[0] == 1 else shape
    if len(shape) != 2:
        return len(shape) < 2 and expects_cloud
    if 3 <= shape[1] <= 7:
        return expects_cloud or shape[0] > _MANY_ROWS
    return 3 <= shape[0] <= 7 and shape[1] > (256 if expects_cloud else _MANY_ROWS)


def _is_organised(stored: np.ndarray) -> bool:
    """Whether an H×W×3 array holds points, not a photo (no negatives), a depth map (equal channels) or unit normals."""
    if stored.dtype.kind != "f":
        return False
    points = stored.squeeze()[..., :3].reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].astype(np.float64)
    if not (points[:, :2] < 0).any() or np.array_equal(points[:, 0], points[:, 1]):
        return False
    return not np.allclose(np.linalg.norm(points.clip(-9, 9), axis=1), 1, atol=0.02)
