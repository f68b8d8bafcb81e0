"""Calibrations in plain lines: bare numbers, a row under a header, `key = value`, ROS's INI, COLMAP's cameras."""

import re
from typing import Any

from depthloom.errors import InputError
from depthloom.io.calibration.keys import UNKNOWN_FORMAT, role_of
from depthloom.io.documents import without_repeats
from depthloom.io.text import delimiter_of, filled_lines, is_number, may_be_thousands, split, to_float

_SECTION = re.compile(r"\[([A-Za-z/][^\[\],:]*)\]")
_KEY = re.compile(r"([A-Za-z_][\w.]*(?: +[A-Za-z_(][\w.()]*)*)\s*[=:,;]?(.*)")
_COLMAP_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fl_x fl_y cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fl_x fl_y cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fl_x fl_y cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fl_x fl_y cx cy",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "OPENCV_FISHEYE": "fl_x fl_y cx cy k1 k2 k3 k4",
}


def parse(text: str) -> dict[str, Any] | None:
    """None for YAML and JSON."""
    lines = [
        line.strip() for _, line in filled_lines(re.sub(r"(?m)#.*|^; *[A-Za-z].*|\Asep=.$", "", text).splitlines())
    ]
    if not lines:
        raise InputError("it holds only comments and blank lines; check the path.")
    if re.match(r"\d+\s+[A-Z_]{3,}\s+\d+\s+\d", lines[0]):
        return without_repeats(_colmap_camera(*line.split()) for line in lines)
    if _SECTION.fullmatch(lines[0]) or re.match(r"[A-Za-z_][\w. ]*=", lines[0]):
        return _assignments(lines)
    if any(":" in line for line in lines):
        return None
    rows = [row for line in lines if (row := _fields(line))]
    # numpy.savetxt writes a header as a comment.
    comment = [_fields(line) for line in re.findall(r"#(.*)", text)[-1:]] if len(rows) == 1 else []
    if any(sum(bool(role_of(key)) for key in row) > 2 and not any(map(is_number, row)) for row in rows[:4]):
        return _table(rows)
    if comment and len(comment[0]) == len(rows[0]) and sum(bool(role_of(key)) for key in comment[0]) > 2:
        return _table(comment + rows)
    if (first := _KEY.match(lines[0])) and role_of(first[1]):
        return _assignments(lines)
    return bare_matrix(rows)


def bare_matrix(rows: list[list[str]]) -> dict[str, Any]:
    fields = [field for row in rows for field in row]
    words = [field for field in fields if not is_number(field)]
    if not fields or len(words) > len(fields) / 3:
        raise InputError(UNKNOWN_FORMAT)
    if words:
        raise InputError(f"{words[0][:40]!r} is not a plain number; a bare camera matrix holds numbers alone.")
    count, lengths = len(fields), {len(row) for row in rows}
    if count != 9 and (count not in (4, 12, 16) or lengths not in ({1}, {4}, {count})):
        raise InputError(
            f"it holds {count} bare numbers in {len(rows)} lines; give a 3×3, 3×4 or 4×4 matrix, or fx fy cx cy."
        )
    # With a decimal comma, such a focal length would be under 10 pixels.
    focals = fields[0], fields[{4: 1, 9: 4}.get(count, 5)]
    if doubtful := [focal for focal in focals if may_be_thousands(focal) and to_float(focal) < 10]:
        raise InputError(f"the focal length {doubtful[0]} has a thousands separator; write it without one.")
    return {"intrinsics": [field.replace(",", ".") for field in fields]}


def _table(rows: list[list[str]]) -> dict[str, Any]:
    if len(rows) != 2 or len(rows[0]) != len(rows[1]):
        raise InputError(
            "a table of intrinsics has a line of names and one line with a number for each; remove the rest."
        )
    numbers = [field if may_be_thousands(field) else field.replace(",", ".") for field in rows[1]]
    return without_repeats(pair for pair in zip(rows[0], numbers, strict=True) if any(pair))


def _fields(line: str) -> list[str]:
    line = line.translate({91: " ", 93: " "})
    return split(line, delimiter_of(line))


def _assignments(lines: list[str]) -> dict[str, Any]:
    """Keys in sections. A key's numbers may run on over the lines below it."""
    found: list[tuple[str, str, list[str]]] = []
    section = ""
    for line in lines:
        if named := _SECTION.fullmatch(line):
            section = named[1]
        elif (named := _KEY.match(line)) and not is_number(named[1]):
            found.append((section, named[1], [named[2]]))
        elif found and found[-1][0] == section:
            found[-1][2].append(line)
        else:
            raise InputError(f"the line {line[:40]!r} belongs to no key; name it.")
    sections: dict[str, dict[str, str]] = {}
    for section, key, parts in found:
        value = " ".join(parts).strip().strip("\"'")
        if sections.setdefault(section, {}).setdefault(key, value) != value:  # a stereo INI repeats its [image]
            raise InputError(f"{key} is given twice; keep one.")
    return without_repeats([*sections.pop("", {}).items(), *sections.items()])


def _colmap_camera(name: str, model: str = "", *numbers: str) -> tuple[str, dict[str, str]]:
    """With the keys of nerfstudio, which shares COLMAP's pixel convention."""
    if model not in _COLMAP_MODELS:
        raise InputError(f"camera {name} has the model {model!r}, which is not supported; undistort the images first.")
    keys = ["w", "h", *_COLMAP_MODELS[model].split()]
    if len(numbers) != len(keys):
        raise InputError(f"camera {name} has {len(numbers)} numbers, and {model} takes {len(keys)}; mend that line.")
    camera = dict(zip(keys, numbers, strict=True))
    if focal := camera.pop("f", None):
        camera |= {"fl_x": focal, "fl_y": focal}
    return name, camera | {"distortion_model": "equidistant" if "FISHEYE" in model else "opencv"}
