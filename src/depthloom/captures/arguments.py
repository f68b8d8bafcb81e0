"""The check of `open_capture`'s arguments, which no command line has parsed."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, get_args

import numpy as np

from depthloom.captures.inputs import Split
from depthloom.errors import InputError
from depthloom.io.image import Exif

Test = Callable[[Any], bool]


def _is_path(value: Any) -> bool:
    text = fspath(value) if isinstance(value, str | PathLike) else None
    return isinstance(text, str) and text != "" and "\0" not in text


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and float(value) >= 0


def _is_size(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(side, Integral) for side in value)


def _of(*kinds: type) -> Test:
    return lambda value: isinstance(value, kinds)


def _among(choices: Any) -> tuple[Test, str]:
    return lambda value: isinstance(value, str) and value in get_args(choices), " or ".join(get_args(choices))


def _several(test: Test) -> Test:
    return lambda value: all(map(test, value if isinstance(value, list | tuple) else [value]))


_WANTED: dict[str, tuple[Test, str]] = {
    **dict.fromkeys(("path", "calib", "poses", "confidence"), (_is_path, "a path")),
    **dict.fromkeys(("fov", "min_confidence", "tolerance"), (_is_amount, "a number from 0 up")),
    **dict.fromkeys(("rectified", "drop_hidden", "deskew"), (_of(bool, np.bool_), "True or False")),
    **dict.fromkeys(("depth_topic", "image_topic", "info_topic"), (_several(_of(str)), "a topic, or a list of them")),
    "image": (_several(_is_path), "a path, or a list of them"),
    "camera": (_several(_of(str, Integral)), "a name or a number, or a list of them"),
    "unit": (_of(str, Real), "a unit's name, or metres per step"),
    "size": (_is_size, "(height, width) in whole pixels"),
    "key": (_of(str), "an array's name"),
    "exif": _among(Exif),
    "split": _among(Split),
}


def check_arguments(arguments: Mapping[str, Any]) -> None:
    for name, (fits, wanted) in _WANTED.items():
        if (arguments[name] is not None or name in ("path", "exif")) and not fits(arguments[name]):
            raise InputError(f"{name} is {repr(arguments[name])[:60]}; give {wanted}.")
