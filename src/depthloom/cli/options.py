"""What the commands' options share: parsers, and the decorator that makes options of a dataclass's fields."""

import functools
import re
from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from depthloom.captures.inputs import flag
from depthloom.errors import InputError, check_size
from depthloom.pipeline.settings import UncertaintyLimit

Command = Callable[..., None]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="How many CPU threads the model uses.")]


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """Parse "WIDTHxHEIGHT" to (height, width)."""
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
    """Turn each field of a command's dataclass parameters into an option, except the fields named in `without`.

    Excluding "cloud" also excludes "cloud_format" and so on. `own` maps a field name to a replacement annotation, and
    makes that field optional. A parameter named in `PARSERS` is parsed before the command receives it.
    """

    def decorate(command: Command) -> Command:
        parameters, groups = [], dict[str, tuple[Any, list[Field[Any]]]]()
        for name, parameter in signature(command).parameters.items():
            if is_dataclass(kind := parameter.annotation):
                wanted = [each for each in fields(kind) if not {each.name, each.name.split("_")[0]} & {*without}]
                groups[name] = kind, wanted
                parameters += [_parameter(each, own.get(each.name)) for each in wanted]
            else:
                parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            given |= {name: parse(given[name]) for name, parse in PARSERS.items() if given.get(name) is not None}
            for name, (kind, wanted) in groups.items():
                given[name] = kind(**{each.name: given.pop(each.name) for each in wanted})
            command(**given)

        vars(with_options)["__signature__"] = Signature(parameters)  # Typer reads the signature and annotations
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate


def _parameter(field: Field[Any], own: Any) -> Parameter:
    about, is_argument = dict(field.metadata), field.default is MISSING and not own
    flags, _ = about.pop("flags", [flag(field.name)]), about.pop("needs", None)
    info = typer.Argument(**about) if is_argument else typer.Option(*flags, **about)
    annotation = own or Annotated[str | None if field.name in PARSERS else field.type, info]
    default = Parameter.empty if is_argument else None if own else field.default
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
