"""Read text tables of numbers, separated by spaces, tabs, commas or semicolons, with titles, comments or a header."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from depthloom.errors import InputError
from depthloom.io.reading import decoding, existing_file

MAX_LINE = 100_000  # characters
_MAX_PREAMBLE = 1_000_000  # the most characters allowed above the first row of numbers

COMMENT = re.compile(r"\s*\"?(//|%|#(?!N/A|[A-Z/]+0?[!?]))")  # a spreadsheet's #DIV/0! is a bad value, not a comment
# Matches text that names a length unit other than metres, such as "in mm" or "[ft]".
OTHER_UNIT = re.compile(r"(?i)(\bin |\bunits?\W+|[(\[])([cm]m|ft|feet|inches)\b(?!/)[)\]]?|\b(centi|milli)met\w+")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_WINDOWS_NAN = re.compile(r"1\.#(INF|IND|QNAN)0*|nan\((ind|[sq]nan)\)")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is ambiguous; 0,234 and 1,23 are clearly decimals
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_LABEL = re.compile(r"[a-z][a-z ]{1,40}(:\s|=|(?<=columns):|(?<=fields):|(?<=format):)\s*")  # "columns: x y z"
_NAME = re.compile(r"[^\s(\[]+(?:\s*[(\[][^()\[\]]{0,20}[)\]])?")
_UNIT = re.compile(r"(?:[(\[]([^()\[\]]{0,20})[)\]]|[_ /]([mck]?m|ft|met(?:er|re)s|[munµ]?s))$")

POWERS = {"s": 9, "ms": 6, "us": 3, "ns": 0}  # each unit of time is 10**power nanoseconds
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_YEAR_2000, _YEAR_2255 = 946_684_800 * 10**9, 9 * 10**18
_EXACT = Context(prec=40)  # decimal arithmetic, since float64 cannot hold a Unix time in nanoseconds exactly

Line = tuple[int, str]  # a line's number, counted from 1, and its text


class Column(NamedTuple):
    name: str  # in lower case
    unit: str = ""  # from "x (mm)", "x [mm]" or "x_mm"


Finder = Callable[[list[Column]], list[int]]  # returns a header's wanted column indices, or [] if absent


def read_lines(path: Path, limit: int = MAX_LINE) -> Iterator[Line]:
    """Yield the non-blank lines with their numbers. A line over `limit` characters is refused before it is all read."""
    with decoding(existing_file(path), "text"), path.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), 1):
            if len(line := line.rstrip("\n")) > limit:
                raise InputError(
                    f"{path}, line {number} is over the limit of {limit:,} characters; give each row a line."
                )
            if line.strip(' \t,;"\xa0\x1a\0'):
                yield number, _WINDOWS_NAN.sub("nan", line) if "#" in line or "(" in line else line.rstrip("\x1a\0")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def parse_stamp(text: str, unit: str | None = None) -> int:
    """Parse a time to nanoseconds. With no `unit`, assume seconds or, if too large, a Unix time in ms, µs or ns."""
    if not _DECIMAL.fullmatch(text.strip()):
        raise InputError(f"{text[:40]!r} is not a time; give it in seconds, as in 1305031102.175304.")
    value = Decimal(text.replace(",", "."))
    for name in [unit] if unit else POWERS:
        stamp = round(value.scaleb(POWERS[name], _EXACT))
        if abs(stamp) < _YEAR_2255 and (unit or name == "s" or stamp >= _YEAR_2000):
            return stamp
    raise InputError(f"the time {text[:40]} is neither seconds nor a date in ms, µs or ns since 1970; give seconds.")


def delimiter_of(line: str) -> str:
    """The separator between the numbers in `line`. If there is another separator, commas are taken as decimal marks."""
    for delimiter in ";\t|":
        if delimiter in line.strip() and not re.search(rf",\s*{re.escape(delimiter)}", line):
            return delimiter
    words = line.split()
    are_numbers = len(words) > 2 and all(is_number(word) and word == word.strip(",") for word in words)
    return " " if "," not in line or are_numbers else ","


def split(line: str, delimiter: str | None = None) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    if (delimiter := delimiter or delimiter_of(line)) == " ":
        return line.replace('"', "").split()
    quoted = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    cells = [cell.strip() for cell in quoted or line.split(delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def columns_of(line: str, delimiter: str) -> list[Column]:
    """Parse a header or comment into columns. `delimiter` is the data rows' separator; `line` may use another."""
    text = line.lower().lstrip(" #/%")
    if COMMENT.match(line):
        text = text.lstrip('" \t#/%').replace('"', "")
        text = text[label.end() :] if (label := _LABEL.match(text)) else text
        text = text.strip("()[] ") if text.startswith(("(", "[")) else text
    delimiter = next((mark for mark in (delimiter.strip(), ";", ",", "\t") if mark and mark in text.strip()), " ")
    names = _NAME.findall(text.replace('"', "")) if delimiter == " " else split(text, delimiter)
    return [_column(name.lstrip("#%")) for name in names]


def _column(name: str) -> Column:
    unit = _UNIT.search(name)
    return Column(name[: unit.start()].strip(), (unit[1] or unit[2] or "").strip()) if unit else Column(name)


class Table:
    """A text table. The header is parsed at once, and the rows are read lazily.

    The header is the last line above the numbers for which `find` returns indices. A comment can be the header only if
    it names every column. `remedy` is advice for errors about the header. Lines after number `last` are not read.
    """

    def __init__(self, path: Path, find: Finder, remedy: str, last: float = math.inf) -> None:
        self.path, self._remedy = path, remedy
        self.preamble: list[Line] = []  # the lines above the first row of numbers
        self.first: list[str] = []  # the cells of the first row of numbers; empty if there is no such row
        self.columns: list[Column] = []  # empty if there is no header
        self.wanted: list[int] = []
        self.has_index = False  # whether pandas has put its row numbers before unnamed columns
        self._delimiter = ","
        self._lines: Iterator[Line] = takewhile(lambda line: line[0] <= last, read_lines(path))
        self.first_line = self._width = 0
        self._mark = ""  # "." or ",", whichever has appeared inside the numbers so far
        self._is_decimal = False  # whether some number has proved that `_mark` is not a thousands separator
        room = _MAX_PREAMBLE
        for number, line in self._lines:
            cells = split(line, delimiter := delimiter_of(line))
            if sum(map(is_number, cells)) >= 3 and not COMMENT.match(line):
                is_headed = any(find(columns_of(above, delimiter)) for _, above in self.preamble[-2:])
                if is_headed or (is_number(cells[0] or "0") and not _is_pandas_header(cells)):
                    self.first_line, self.first, self._delimiter = number, cells, delimiter
                    self._width = len(cells) if delimiter == " " or '"' in line else line.count(delimiter) + 1
                    self._lines = chain([(number, line)], self._lines)
                    break
            self.preamble.append((number, line))
            if (room := room - len(line)) < 0:
                raise InputError(f"{path} has no row of numbers in its first {_MAX_PREAMBLE:,} characters. {remedy}")
        self._find_header(find)

    def _find_header(self, find: Finder) -> None:
        for number, line in reversed(self.preamble):
            columns, is_comment = columns_of(line, self._delimiter), COMMENT.match(line)
            names = [column.name for column in columns]
            if not self.wanted and (wanted := find(columns)):
                if not is_comment or len(self.first) <= len(columns) <= self._width:
                    self.columns, self.wanted = columns, wanted
            elif is_comment or self.wanted:
                continue
            elif _is_pandas_header(names):
                self.has_index = not names[0]
                if not self.has_index and all(cell.lstrip("-").isdigit() for cell in self.first):
                    raise self.error(number, f"it may be a point or a header of column numbers. {self._remedy}")
            elif 0 < len(self.first) <= len(names) or (len(names) > 1 and is_number(names[0])):
                raise self.error(
                    number,
                    f"{line.strip()[:60]!r} is neither a row of plain numbers nor a header that is understood. If it "
                    f"is a note, start it with #. {self._remedy}",
                )

    def lines(self) -> Iterator[Line]:
        """The lines from the first row on, without comments."""
        for line in self._lines:
            if line[1][0].isdigit() or not COMMENT.match(line[1]):
                yield line
        if self._mark and not self._is_decimal:
            raise InputError(
                f"{self.path}: every {self._mark!r} stands as in 1{self._mark}234, so it may mark thousands or "
                "decimals. Save the numbers with a decimal point, no thousands separator, and commas between them."
            )

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and its cells, padded with "" to the number of columns."""
        width = len(self.columns) or self._width
        # With spaces as separators a missing cell is invisible and shifts the rest, so require every column.
        fewest = width if self._delimiter == " " else max(self.wanted) + 1 if self.wanted else len(self.first)
        for number, line in self.lines():
            cells = split(line, self._delimiter)
            is_short = len(cells) < fewest and (self._delimiter == " " or line.count(self._delimiter) < fewest - 1)
            if is_short or len(cells) > width:
                raise self.error(number, f"it has {len(cells)} values for {width} columns; mend or remove it.")
            if cells and cells[0].isalpha() and cells[0].lower() in _SUMMARIES:
                raise self.error(number, f"it is a spreadsheet's {cells[0]!r}; remove it.")
            yield number, cells + [""] * (width - len(cells))

    def numbers(self, cells: list[str], line: int) -> list[float]:
        """Parse `cells` as floats, and track their decimal mark. If it stays ambiguous, `lines` raises at the end."""
        joined = "".join(cells)
        try:
            values = [float(cell.replace(",", ".")) for cell in cells] if "," in joined else [*map(float, cells)]
        except ValueError:
            word = next(cell for cell in cells if not is_number(cell))
            raise self.error(line, f"{word[:40]!r} stands where plain numbers should; mend or remove it.") from None
        for mark in "," if self._mark == "." and self._is_decimal else ".,":
            if mark in joined and self._mark not in ("", mark):
                raise self.error(line, "the numbers use both '.' and ','; save them with no thousands separator.")
            if mark in joined and not self._is_decimal:
                # A point is always a decimal mark, except in semicolon-separated files (European spreadsheets).
                is_plain = mark == "." and self._delimiter != ";"
                self._mark = mark
                self._is_decimal = is_plain or any(mark in cell and not THOUSANDS.fullmatch(cell) for cell in cells)
        return values

    def notes(self) -> Iterator[tuple[int, str, list[Column]]]:
        """Yield each line above the first row: its number, its text, and its words parsed as column names."""
        return ((number, line, columns_of(line, self._delimiter)) for number, line in self.preamble)

    def error(self, line: int, fault: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {fault}")


def _is_pandas_header(cells: list[str]) -> bool:
    """Whether `cells` are pandas' default header 0, 1, 2..., perhaps after an empty cell above the index column."""
    cells = cells[1:] if cells[:1] == [""] else cells
    return len(cells) > 2 and cells == [str(index) for index in range(len(cells))]
