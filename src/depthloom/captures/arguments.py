"""Checking and converting `open_capture`'s keyword arguments, by the types that `Inputs` declares."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError, check_size
from depthloom.io.units import parse_unit


def _is_path(value: Any) -> bool:
    text = fspath(value) if isinstance(value, str | PathLike) else None
    return isinstance(text, str) and text != "" and "\0" not in text


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and float(value) >= 0


def _is_size(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(side, Integral) for side in value)


def _to_size(value: Any) -> tuple[int, int]:
    check_size(height := int(value[0]), width := int(value[1]), "size")
    return height, width


# Option name or type -> (validity test, conversion, the error message's description of a valid value).
_RULES: dict[Any, tuple[Callable[[Any], bool], Callable[[Any], Any], str]] = {
    "camera": (lambda value: isinstance(value, str | Integral), str, "a name or a number"),
    "unit": (lambda value: isinstance(value, str | Real), lambda value: parse_unit(str(value)), "a name, or metres"),
    "size": (_is_size, _to_size, "(height, width) in whole pixels"),
    Path: (_is_path, Path, "a path"),
    str: (lambda value: isinstance(value, str), str, "a name"),
    bool: (lambda value: isinstance(value, bool | np.bool_), bool, "True or False"),
    float: (_is_amount, float, "a number from 0 up"),
}


def to_inputs(path: Any, options: Mapping[str, Any]) -> Inputs:
    kinds = get_type_hints(Inputs)
    if unknown := options.keys() - (kinds.keys() - {"source"}):
        raise TypeError(f"open_capture() got an unexpected keyword argument {min(unknown)!r}")
    given = {name: _checked(name, kinds[name], value) for name, value in options.items() if value is not None}
    return Inputs(_checked("path", Path, path), **given)


def _checked(name: str, kind: Any, value: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # every union in `Inputs` is `X | None`
        return _checked(name, inner[0], value)
    if origin is list:
        return [_checked(name, inner[0], each) for each in (value if isinstance(value, list | tuple) else [value])]
    choice = (lambda each: isinstance(each, str) and each in inner, str, " or ".join(map(str, inner)))
    fits, convert, wanted = choice if origin is Literal else _RULES.get(name) or _RULES[kind]
    if not fits(value):
        raise InputError(f"{name} is {repr(value)[:60]}; give {wanted}.")
    return convert(value)
