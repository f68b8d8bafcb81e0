"""PCL's point cloud files. pypcd4 decodes their data, but takes only the newest and tidiest of headers."""

import re
import struct
from codecs import BOM_UTF8
from io import BytesIO
from pathlib import Path

import numpy as np

from depthloom.errors import require
from depthloom.geometry.scan import Scan
from depthloom.io.point_fields import INTENSITY_NAMES, TIME_NAMES, bare_name, find_field
from depthloom.io.points import check_count, scan_of_records

_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r\n|\n|\r|\Z)")
_LZF_GREATEST_RATIO = 88


def read_pcd(path: Path) -> Scan:
    pypcd4 = require("pypcd4", "sensors")
    content = path.read_bytes().removeprefix(BOM_UTF8)
    end = _DATA_LINE.search(content)
    if end is None:
        raise ValueError("it has no DATA line")
    lines = _current_header(content[: end.end(1)])
    header, data = pypcd4.MetaData.parse_header(lines), content[end.end() :]
    check_count(header.points, path)
    if sum(header.count) > 10_000:
        raise ValueError(f"it claims {sum(header.count)} values a point")
    dtype = header.build_dtype()
    if not header.points:
        records = np.empty(0, dtype)
    elif header.data == pypcd4.Encoding.ASCII:
        rows = data.rstrip(b"\0\x1a \t\r\n").splitlines()
        records = np.loadtxt(rows, dtype, ndmin=1) if rows else np.empty(0, dtype)
    else:
        _check_length(data, header.points, dtype.itemsize, header.data != pypcd4.Encoding.BINARY)
        try:
            records = pypcd4.PointCloud.from_fileobj(BytesIO("\n".join([*lines, ""]).encode() + data)).pc_data
        except TypeError:  # lzf gives None for a damaged stream
            raise ValueError("its points do not decompress") from None
    if len(records) != header.points:
        raise ValueError(f"it has {len(records)} of the {header.points} points in its header")
    return scan_of_records(records, path)


def _current_header(text: bytes) -> list[str]:
    """The header as version 0.7, with PCL's defaults for what older ones leave out."""
    lines = (line.partition(b"#")[0].decode(errors="replace").split() for line in text.splitlines())
    given = {words[0]: words[1:] for words in lines if len(words) > 1}
    names = given.get("FIELDS") or given.get("COLUMNS")
    if not names or not given.keys() & {"POINTS", "WIDTH"}:
        raise ValueError("its header lacks FIELDS or POINTS")
    count = int(given["POINTS"][0]) if "POINTS" in given else int(given["WIDTH"][0]) * int(given.get("HEIGHT", "1")[0])
    wanted = [find_field(names, each) for each in (INTENSITY_NAMES, TIME_NAMES)]
    names = [bare_name(name) if name in wanted and bare_name(name) not in names else name for name in names]
    fields = {"FIELDS": [name if name.isalnum() else f"field{index}" for index, name in enumerate(names)]}
    for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
        fields[key] = given.get(key, [default] * len(names))
        if len(fields[key]) != len(names):
            raise ValueError(f"its {key} line does not match its {len(names)} fields")
    listed = [f"{key} {' '.join(words)}" for key, words in fields.items()]
    return ["VERSION 0.7", *listed, f"WIDTH {count}", "HEIGHT 1", f"POINTS {count}", f"DATA {given['DATA'][0].lower()}"]


def _check_length(data: bytes, count: int, size: int, is_compressed: bool) -> None:
    if is_compressed:
        packed, length = struct.unpack_from("<II", data)
        fits = length == count * size and packed <= len(data) - 8 and length <= _LZF_GREATEST_RATIO * packed
    else:
        surplus = data[count * size :].strip(b"\0\r\n")  # PCL pads with zeros
        fits = len(data) >= count * size and len(surplus) < max(count, size)
    if not fits:
        raise ValueError(f"its data are not the {count} points of {size} bytes in its header")
