"""What the commands' options share: parsers, and the mark of a command that takes `Inputs`, `Outputs` or `Runtime`."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from depthloom.errors import InputError, check_size
from depthloom.pipeline.settings import UncertaintyLimit

Command = Callable[..., None]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="How many CPU threads the model uses.")]


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """WxH, as people say it, to (height, width)."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)):
        raise InputError(f"{flag} {text} is not a size; give width x height, as in 1920x1440.")
    check_size(int(match[2]), int(match[1]), flag)
    return int(match[2]), int(match[1])


def parse_limit(text: str) -> UncertaintyLimit:
    if not (match := re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*", text)):
        raise InputError(f"--max-uncertainty {text} is not a limit; give a number such as 0.2, or a share such as 5%.")
    return UncertaintyLimit(float(match[1]) / (100 if match[2] else 1), is_relative=bool(match[2]))


def _parse_unit(text: str) -> float:
    from depthloom.io.units import parse_unit

    return parse_unit(text)


PARSERS: dict[str, Callable[[str], Any]] = {
    "unit": _parse_unit,
    "out_unit": _parse_unit,
    "size": parse_size,
    "max_uncertainty": parse_limit,
}


def with_settings(*without: str, **own: Any) -> Callable[[Command], Command]:
    """Mark a command whose dataclass parameters become one option for each field, less the fields named.

    Leaving out "cloud" leaves out "cloud_format" and so on too. `own` gives a field another annotation, and makes it
    optional. A parameter that is named in `PARSERS` reaches the command parsed.
    """

    def mark(command: Command) -> Command:
        vars(command)["settings"] = without, own
        return command

    return mark
