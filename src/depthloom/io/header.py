"""The names of a table's columns, in a header row or in a comment above the numbers."""

import re
from typing import NamedTuple

from depthloom.io.text import split

COMMENT = re.compile(r"\s*\"?(//|%|#(?!N/A|[A-Z/]+0?[!?]))")  # a spreadsheet's #DIV/0! is a bad value, not a comment

_LABEL = re.compile(r"[a-z][a-z ]{1,40}(:\s|=|(?<=columns):|(?<=fields):|(?<=format):)\s*")  # "columns: x y z"
_WORD = re.compile(r"[^\s(\[]+(?:\s*[(\[][^()\[\]]{0,20}[)\]])?")
_UNIT = re.compile(r"(?:[(\[]([^()\[\]]{0,20})[)\]]|[_ /]([mck]?m|ft|met(?:er|re)s|[munµ]?s))$")


class Column(NamedTuple):
    name: str  # in lower case
    unit: str  # from "x (mm)", "x [mm]" or "x_mm"; else empty


def columns_of(line: str, delimiter: str) -> list[Column]:
    """`delimiter` is that of the numbers. A comment need not share it."""
    text = line.lower().lstrip(" #/%")
    if COMMENT.match(line):
        text = text.lstrip('" \t#/%').replace('"', "")
        if label := _LABEL.match(text):
            text = text[label.end() :]
        if text[:1] in ("(", "["):
            text = text.strip("()[] ")
    delimiter = next((mark for mark in (delimiter.strip(), ";", ",", "\t") if mark and mark in text.strip()), " ")
    names = _WORD.findall(text.replace('"', "")) if delimiter == " " else split(text, delimiter)
    return [_column(name) for name in names]


def counts_columns(columns: list[Column]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 and so on, and its index with nothing."""
    names = [column.name for column in columns]
    names = names[1:] if names[:1] == [""] else names
    return len(names) > 2 and names == [str(index) for index in range(len(names))]


def _column(name: str) -> Column:
    unit = _UNIT.search(name)
    return Column(name[: unit.start()].strip(), (unit[1] or unit[2] or "").strip()) if unit else Column(name, "")
