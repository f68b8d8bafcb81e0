"""Load YAML and JSON with size limits. Numbers stay strings, since YAML 1.1 reads 1e-05 as a word and 010 as 8."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from depthloom.errors import InputError
from depthloom.io.reading import decoding, small_file

MAX_DEPTH = 32
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; check that it is the right file."
_MAX_REPEATED = 100_000  # the most characters that all YAML aliases together may expand to

_BaseLoader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def small_text(path: Path) -> str:
    with decoding(small_file(path, "a calibration"), "a calibration"):
        return path.read_text(encoding="utf-8-sig").replace("\xa0", " ")  # web pages paste non-breaking spaces


def load_yaml(source: str | bytes) -> list[Any]:
    """The documents in a YAML stream, without the empty ones."""
    try:
        _check_events(yaml.parse(source, _Loader))
        return [_checked_depth(document) for document in yaml.load_all(source, _Loader) if document]
    except yaml.YAMLError as error:
        raise InputError(f"it is not valid YAML in UTF-8 ({' '.join(str(error).split())}); mend it there.") from None


def load_json(text: str) -> Any:
    try:
        return _checked_depth(json.loads(text, object_pairs_hook=without_repeats, parse_int=str, parse_float=str))
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON ({error}); mend it there.") from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError("a list or a mapping stands where a key should; check the brackets and colons.")
        if key in mapping:
            raise InputError(f"{key} is given twice; keep one.")
        mapping[key] = value
    return mapping


class _Loader(_BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        mapping = without_repeats(self.construct_pairs(node, deep))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise InputError("<< merges a mapping; give it the alias of one, as in <<: *camera.")
            mapping |= {key: value for key, value in defaults.items() if key not in mapping}
        return mapping


def _check_events(events: Iterable[Any]) -> None:
    """Refuse deep nesting or huge alias expansion before loading: nested aliases can expand to billions of values."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    written = repeated = 0
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            repeated += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
            written += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, written + repeated))
            written += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = written + repeated - start
        if len(opened) > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if repeated > _MAX_REPEATED:
            raise InputError(f"its aliases repeat over {_MAX_REPEATED:,} characters; write the values that are needed.")


def _checked_depth(document: Any) -> Any:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        nested = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = [child for children in nested for child in children]
    if level:
        raise InputError(TOO_DEEP)
    return document
