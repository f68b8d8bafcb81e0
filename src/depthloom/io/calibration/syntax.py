"""Parse a calibration file (YAML, JSON, XML, INI, NumPy or plain text) into nested dicts. Numbers stay strings."""

import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from depthloom.errors import InputError
from depthloom.io.arrays import list_arrays, load_array
from depthloom.io.calibration.names import UNKNOWN_FORMAT, meaning_of
from depthloom.io.colmap import text_camera
from depthloom.io.documents import MAX_DEPTH, TOO_DEEP, load_json, load_yaml, without_repeats
from depthloom.io.table import THOUSANDS, is_number, split

_SECTION = re.compile(r"\[([A-Za-z/][^\[\],:]*)\]")
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.]*(?: +[A-Za-z_(][\w.()]*)*)\s*[=:,;]?(.*)")


def parse(text: str, suffix: str) -> Any:
    if re.match(r"\s*<(?!<)", text):
        return _xml(text)
    lines = re.sub(r"(?m)#.*|^; *[A-Za-z].*|\Asep=.$", "", text).splitlines()
    if not (lines := [line.strip() for line in lines if line.strip(' \t,;"\x1a')]):
        raise InputError("it holds only comments and blank lines; check the path.")
    if re.match(r"\d+\s+[A-Z_]{3,}\s+\d+\s+\d", lines[0]):
        return without_repeats(map(_colmap_camera, lines))
    if _SECTION.fullmatch(lines[0]) or re.match(r"[A-Za-z_][\w. ]*=", lines[0]):
        return _assignments(lines)
    if not any(":" in line for line in lines):
        return _plain_lines(lines, re.findall(r"#(.*)", text))
    if '"opencv-' in text and '"type_id"' in text:  # OpenCV's JSON is invalid (.Nan), but parses as YAML
        return load_yaml(re.sub(r"(?<!\S)//.*", "", text).expandtabs())
    if suffix == ".json" or re.match(r'[\s\[]*\{\s*"', text):
        return [load_json(text)]
    # Make OpenCV's YAML valid: remove its "%YAML:1.0" line, and add the space that it allows omitting after a colon.
    return load_yaml(re.sub(r"(?m)((?:^|[{,]) *[A-Za-z_][\w.]*:)(?=\S)", r"\1 ", re.sub(r"(?m)^%YAML.*", "", text)))


def load_arrays(path: Path) -> dict[str, Any]:
    """Load an NPY or NPZ calibration. A large or pickled array is not loaded; a description takes its place."""
    arrays: dict[str, Any] = {}
    for name, shape in list_arrays(path).items():
        try:
            is_small = math.prod(shape) <= 512
            arrays[name] = load_array(path, name).squeeze().astype(str).tolist() if is_small else f"an array of {shape}"
        except ValueError:
            arrays[name] = "pickled or damaged objects"
    if "" in arrays and not isinstance(arrays[""], list):
        raise InputError(f"it holds {arrays['']}; save the camera matrix alone, or named arrays with numpy.savez.")
    return _bare_matrix(np.atleast_2d(arrays[""]).tolist()) if "" in arrays else arrays


def _plain_lines(lines: list[str], comments: list[str]) -> dict[str, Any]:
    """Parse text with no colons: a header and one row, a key and its numbers on each line, or only numbers."""
    rows = [row for line in lines if (row := split(re.sub(r"[\[\]]", " ", line)))]
    for mark in ",." if ";" in lines[-1] else ",":  # a point can mark thousands only in semicolon-separated files
        marked = [cell for row in rows for cell in row if mark in cell and is_number(cell)]
        if marked and all(re.fullmatch(r"[1-9].\d{3}", cell) for cell in marked):
            raise InputError(f"{marked[0]} seems to have a thousands separator; write the numbers without one.")
    headers = [split(comments[-1])] if comments and len(rows) == 1 else []  # numpy.savetxt's header is a comment
    rows = [header for header in headers if len(header) == len(rows[0]) and _names_keys(header)] + rows
    if any(map(_names_keys, rows[:4])):
        if len(rows) != 2 or len(rows[0]) != len(rows[1]):
            raise InputError("a table of intrinsics has a line of names and one line with a number for each; mend it.")
        numbers = [cell if THOUSANDS.fullmatch(cell) else cell.replace(",", ".") for cell in rows[1]]
        return without_repeats(pair for pair in zip(rows[0], numbers, strict=True) if any(pair))
    first = _ASSIGNMENT.match(lines[0])
    return _assignments(lines) if first and meaning_of(first[1]) else _bare_matrix(rows)


def _names_keys(row: list[str]) -> bool:
    return sum(bool(meaning_of(cell)) for cell in row) > 2 and not any(map(is_number, row))


def _bare_matrix(rows: list[list[str]]) -> dict[str, Any]:
    cells = [cell for row in rows for cell in row]
    words = [cell for cell in cells if not is_number(cell)]
    if not cells or len(words) > len(cells) / 3:
        raise InputError(UNKNOWN_FORMAT)
    if words:
        raise InputError(f"{words[0][:40]!r} is not a plain number; a bare camera matrix holds numbers alone.")
    count, lengths = len(cells), {len(row) for row in rows}
    if count != 9 and (count not in (4, 12, 16) or lengths not in ({1}, {4}, {count})):
        raise InputError(
            f"it holds {count} bare numbers in {len(rows)} lines; give a 3×3, 3×4 or 4×4 matrix, or fx fy cx cy."
        )
    return {"intrinsics": [cell.replace(",", ".") for cell in cells]}


def _assignments(lines: list[str]) -> dict[str, Any]:
    """Parse INI-style `key = value` lines under optional [sections]. A value may continue on the following lines."""
    found: list[list[str]] = []
    section = ""
    for line in lines:
        if named := _SECTION.fullmatch(line):
            section = named[1]
        elif (named := _ASSIGNMENT.match(line)) and not is_number(named[1]):
            found.append([section, named[1], named[2]])
        elif found and found[-1][0] == section:
            found[-1].append(line)
        else:
            raise InputError(f"the line {line[:40]!r} belongs to no key; name it.")
    sections: dict[str, dict[str, str]] = {}
    for section, key, *parts in found:
        value = " ".join(parts).strip().strip("\"'")
        if sections.setdefault(section, {}).setdefault(key, value) != value:  # allow equal repeats (stereo INI)
            raise InputError(f"{key} is given twice; keep one.")
    return without_repeats([*sections.pop("", {}).items(), *sections.items()])


def _colmap_camera(line: str) -> tuple[str, dict[str, Any]]:
    try:
        number, camera = text_camera(line)
    except ValueError as error:
        raise InputError(f"the line {line[:40]!r} is not one of COLMAP's cameras ({error}); mend it.") from None
    found = camera.calibration()
    lens = {"distortion_model": found.lens.model, "distortion": [*map(str, found.lens.coefficients)]}
    return str(number), {"K": found.intrinsics.astype(str).tolist(), "shape": [*map(str, camera.size)], **lens}


def _xml(text: str) -> Any:
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which can repeat without bound; write the values themselves.")
    try:
        return [_element(ElementTree.fromstring(text.lstrip()), 0)]
    except ElementTree.ParseError as error:
        raise InputError(f"it is not valid XML ({error}); mend it there.") from None


def _element(element: ElementTree.Element, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    children = [(child.tag, _element(child, depth + 1)) for child in element]
    if children and all(tag == "_" for tag, _ in children):  # OpenCV tags each item of a list as <_>
        return [value for _, value in children]
    text = " ".join([element.text or "", *(child.tail or "" for child in element)]).strip().strip('"')
    if not children and not element.attrib:
        return text
    return without_repeats([*element.attrib.items(), *children, *([("data", text)] if text else [])])
