"""YAML into the fields of a dataclass. Each value is read as its field's type, never as what it looks like."""

import dataclasses
import difflib
from collections.abc import Iterable
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from depthloom.errors import InputError
from depthloom.io.documents import load_yaml, small_file

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_settings(name: str | Path, shipped: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The keys of a file, over those of the recipe that it `extends`."""
    path = _find(name, shipped, extended_by[-1].parent if extended_by else Path())
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself; extend a shipped recipe or another file.")
    source = small_file(path, "a recipe").read_bytes()
    try:
        documents = load_yaml(source)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    settings = documents[0] if len(documents) == 1 else None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a recipe; write one `key: value` a line.")
    if "extends" not in settings:
        return settings
    inherited = read_settings(str(settings.pop("extends")), shipped, (*extended_by, path.resolve()))
    if "epochs" in settings:
        inherited.pop("steps", None)
    if isinstance(settings.get("config"), dict) and settings.get("model") in (None, inherited.get("model")):
        settings["config"] = dict(inherited.get("config") or {}) | settings["config"]
    return inherited | settings


def typed_fields(kind: type, settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    hints = get_type_hints(kind)
    for key in settings:
        if key not in hints:
            raise InputError(
                f"{prefix}there is no key {key!r}; {suggestion(key, [*hints, *([] if prefix else ['extends'])])}"
            )
    for field in dataclasses.fields(kind):
        if field.name not in settings and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{prefix}{field.name} is missing; add it, or start from another recipe with extends.")
    return {key: _typed(value, hints[key], prefix + key) for key, value in settings.items()}


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    lower = word.lower()
    close = difflib.get_close_matches(lower, choices, 1, cutoff=0.7) or [name for name in choices if name in lower]
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}."


def _find(name: str | Path, shipped: Path, beside: Path) -> Path:
    names = sorted(path.stem for path in shipped.glob("*.yaml"))
    if name in names:
        return shipped / f"{name}.yaml"
    if not (beside / name).is_file():
        raise InputError(f"there is no recipe {str(name)!r}, shipped or as a file; {suggestion(str(name), names)}")
    return beside / name


def _typed(value: Any, hint: Any, key: str) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return value
    if origin is UnionType:
        return None if value in ("", "~", "null") else _typed(value, parts[0], key)
    if origin is dict:
        if not isinstance(value, dict):
            raise InputError(f"{key} must be names with values, as in {{name: 1}}, not {value!r}.")
        return {name: _typed(item, parts[1], f"{key}: {name}") for name, item in value.items()}
    if origin is tuple:
        count = None if parts[-1] is Ellipsis else len(parts)
        if not isinstance(value, list) or count not in (None, len(value)):
            raise InputError(f"{key} must be a list of {count or 'some'} numbers in square brackets, not {value!r}.")
        return tuple(_typed(item, parts[0], key) for item in value)
    if not isinstance(value, str):
        raise InputError(f"{key} must be a single value, not {value!r}.")
    if origin is Literal:
        if value not in parts:
            raise InputError(f"{key} cannot be {value!r}; {suggestion(value, parts)}")
        return value
    try:
        return _TRUTH[value.lower()] if hint is bool else hint(value)
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number, as in 2000", float: "a number, as in 0.002 or 2e-3"}
        raise InputError(f"{key} must be {wanted[hint]}, not {value!r}.") from error
