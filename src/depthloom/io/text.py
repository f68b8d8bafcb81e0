"""Tables of numbers as people save them: spaces, tabs, commas or semicolons, with comments and blank lines."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from depthloom.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def may_be_thousands(field: str) -> bool:
    """1,234 may be either; 0,234 and 1,23 have a decimal comma."""
    return _THOUSANDS.fullmatch(field) is not None


def delimiter_of(line: str) -> str:
    """What separates the numbers of `line`. Beside another separator, a comma is a decimal mark."""
    for delimiter in ";\t|":
        if delimiter in line.strip() and not re.search(rf",\s*{re.escape(delimiter)}", line):
            return delimiter
    spaced = line.split()
    return " " if "," not in line or (len(spaced) > 2 and all(map(_is_whole_field, spaced))) else ","


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.replace('"', "").split()
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    fields = [field.strip() for field in fields or line.split(delimiter)]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def to_float(field: str) -> float:
    return float(field.replace(",", "."))


def filled_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The lines that hold something, numbered from 1."""
    for number, line in enumerate(lines, 1):
        if line.strip(' \t\r\n,;"\xa0\x1a'):
            yield number, line.rstrip("\r\n")


class NumberReader:
    """Collects a file's numbers, and refuses commas that may mark thousands rather than decimals."""

    def __init__(self, source: object) -> None:
        self._source = source
        self._values = array("d")
        self._has_point = self._has_comma = self._has_decimal_comma = False

    def add(self, fields: list[str], line_number: int) -> bool:
        """Keep the fields if all are numbers, and say whether they are."""
        joined = "".join(fields)
        has_comma = "," in joined
        try:
            self._values.fromlist(list(map(to_float if has_comma else float, fields)))
        except ValueError:
            return False
        self._has_point |= "." in joined
        if has_comma and not self._has_decimal_comma:
            self._has_comma = True
            self._has_decimal_comma = any("," in field and not may_be_thousands(field) for field in fields)
        if self._has_point and self._has_comma:
            raise InputError(
                f"{self._source}, line {line_number}: the numbers use both '.' and ','; save them with no thousands "
                "separator."
            )
        return True

    def finish(self) -> np.ndarray:
        if self._has_comma and not self._has_decimal_comma:
            raise InputError(
                f"{self._source}: every comma stands as in 1,234, so it may mark thousands or decimals. Save the "
                "numbers with a decimal point and no thousands separator."
            )
        return np.frombuffer(self._values)


def _is_whole_field(field: str) -> bool:
    return is_number(field) and not field.endswith(",") and not field.startswith(",")
