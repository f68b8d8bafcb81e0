"""YAML into the fields of a dataclass. Each value is read as its field's type, never as what it looks like."""

import dataclasses
import difflib
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_type_hints

from depthloom.errors import InputError, require
from depthloom.io.documents import load_yaml, small_file

_WANTED = {
    "bool": "true or false",
    "int": "a whole number, as in 2000",
    "float": "a number, as in 0.002 or 2e-3",
    "string": "a single value",
    "dict": "names with values, as in {name: 1}",
}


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
    pydantic, hints = require("pydantic", "train"), get_type_hints(kind)
    required = {f.name for f in dataclasses.fields(kind) if f.default is f.default_factory is dataclasses.MISSING}
    fields: Any = {name: (hint, ... if name in required else None) for name, hint in hints.items()}
    model = pydantic.create_model(kind.__name__, __config__={"extra": "forbid"}, **fields)
    nulls = [key for key in settings if settings[key] in ("", "~", "null") and NoneType in get_args(hints.get(key))]
    try:
        typed = model.model_validate(settings | dict.fromkeys(nulls)).model_dump(exclude_unset=True)
    except pydantic.ValidationError as error:
        raise InputError(prefix + _explain(error.errors()[0], hints, [] if prefix else ["extends"])) from error
    for key, value in settings.items():  # pydantic takes 1.000 for one
        if int in (hints[key], *get_args(hints[key])) and "." in str(value):
            raise InputError(f"{prefix}{key} must be {_WANTED['int']}, not {value!r}.")
    return {key: typed[key] for key in settings}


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


def _explain(error: Any, hints: dict[str, Any], extra_keys: list[str]) -> str:
    name, value, problem = error["loc"][0], error["input"], error["type"].partition("_")[0]
    key = ": ".join(part for part in error["loc"] if isinstance(part, str))
    if problem == "extra":
        return f"there is no key {name!r}; {suggestion(name, [*hints, *extra_keys])}"
    if problem == "missing" and len(error["loc"]) == 1:
        return f"{name} is missing; add it, or start from another recipe with extends."
    parts = get_args(hints[name])
    if problem == "literal":
        return f"{key} cannot be {value!r}; {suggestion(str(value), parts)}"
    listed = f"a list of {'some' if Ellipsis in parts else len(parts)} numbers in square brackets"
    return f"{key} must be {_WANTED.get(problem, listed)}, not {value!r}."
