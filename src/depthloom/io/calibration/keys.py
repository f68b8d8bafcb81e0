"""Select one camera's keys from a document that may hold several cameras: nested, listed, or marked by suffixes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from depthloom.errors import InputError
from depthloom.io.calibration.names import UNKNOWN_FORMAT, Key, is_blank, meaning_of, plain, words_in
from depthloom.io.table import is_number

Scope = tuple[str, ...]  # the names of the nested mappings that lead to a key

_CAMERA_KEYS = ("intrinsics", "fx", "cx", "projection_matrix")  # any of these keys marks a camera
_GROUPS = ("intrinsics", "distortion", "resolution")  # mappings that only group keys, as in intrinsics: {fx: ...}
_MATRIX_PARTS = ("data", "rows", "cols", "dt", "type_id", "sizes")  # the fields of an OpenCV or ROS matrix
_ORB_SLAM = re.compile(r"(?P<camera>Camera[12]?|LEFT|RIGHT)\.(?P<key>.+)")
_SUFFIXED = re.compile(r"(?P<key>.+?)(?P<camera>\d\d?|left|right|l|r|colou?r|rgb|depth|ir)")
_PREFIXED = re.compile(r"(?P<camera>left|right|colou?r|rgb|depth|ir)(?P<key>.+)")


def camera_keys(document: Any, name: str | None) -> tuple[list[Key], list[Key]]:
    """Return the chosen camera's keys, with those inherited from enclosing mappings, and the keys left unread."""
    keys = list(_flatten(document, ()))
    # Drop a top-level matrix that is only a YAML anchor for nested keys. An alias loads as the same object, hence id().
    inner = {id(key.value) for key in keys if key.scope and key.meaning and isinstance(key.value, list)}
    keys = [key for key in keys if key.scope or id(key.value) not in inner]
    scopes = dict.fromkeys(key.scope for key in keys if key.meaning in _CAMERA_KEYS and not is_blank(key.value))
    cameras = [scope for scope in scopes if not any(scope[:end] in scopes for end in range(len(scope)))]
    chosen = _choose(cameras, keys, name)
    own = {chosen[:end] for end in range(len(chosen) + 1)}  # the camera's scope and every enclosing scope
    others = {scope[:end] for scope in cameras for end in range(len(scope) + 1)} - own

    read = sorted((key for key in keys if key.meaning and key.scope in own), key=lambda key: len(key.scope))
    if len(cameras) > 1 and (poses := [key for key in read if "_from_" in str(key.meaning) and key.scope != chosen]):
        raise InputError(f"{poses[0].name} stands beside several cameras; put it under the one that it belongs to.")
    innermost, unread = {key.meaning: key.scope for key in read}, []
    # An anchor whose alias is read counts as used. Skip one-letter strings: Python gives equal ones the same id().
    used = {id(key.value) for key in read if len(str(key.value or "")) > 1}
    for key in keys:
        if id(key.value) in used or (key.meaning and key.scope in own):
            continue
        shared = max(end for end in range(len(key.scope) + 1) if key.scope[:end] in own)
        if key.scope[: shared + 1] not in others:  # another camera's keys do not matter
            unread.append(key._replace(scope=key.scope[shared:]))
    return [key for key in read if key.scope == innermost[key.meaning]], unread


def _choose(cameras: list[Scope], keys: list[Key], name: str | None) -> Scope:
    if not cameras:
        raise InputError(UNKNOWN_FORMAT)
    matches = cameras
    if name is not None and cameras != [()]:
        patterns = (re.compile(prefix + re.escape(name), re.IGNORECASE) for prefix in ("", "cam(era)?_?"))
        labels = {scope: ("/".join(scope), *scope) for scope in cameras}
        called = ([scope for scope in cameras if any(map(each.fullmatch, labels[scope]))] for each in patterns)
        matches = next(filter(None, called), [])
    # Data sets and ROS topic dumps repeat a camera under each frame's number. Count identical copies as one camera.
    stated = defaultdict(list)
    for key in keys:
        if key.meaning:
            words = [float(word) if is_number(word) and "," not in word else word for word in words_in(key.value)]
            stated[key.scope].append(f"{key.name}{words}")
    if len({repr(([step for step in scope if not step.isdigit()], sorted(stated[scope]))) for scope in matches}) != 1:
        problem = "it has several cameras" if matches else f"it has no camera {name!r}"
        names = ", ".join("/".join(scope)[:60] for scope in cameras[:12]) + (", ..." if len(cameras) > 12 else "")
        raise InputError(f"{problem}; give --camera one of {names}.")
    return matches[0]


def _flatten(node: Any, scope: Scope) -> Iterator[Key]:
    if isinstance(node, list):
        items = [item for item in node if isinstance(item, dict | list)]
        for index, item in enumerate(items):
            labels = (item[key] for key in ("name", "camera_name", "token") if isinstance(item, dict) and key in item)
            yield from _flatten(item, (*scope, str(next(labels, index))) if len(items) > 1 else scope)
        return
    keys = []
    for name, value in node.items():
        meaning = meaning_of(name)
        if isinstance(value, dict) and "data" in value and not _has_mappings(value["data"]):
            keys.append(_named_key(scope, name, value["data"]))
            extras = {part: item for part, item in value.items() if part not in _MATRIX_PARTS}
            yield from _flatten(extras, keys[-1].scope)
        elif not _has_mappings(value) or meaning in ("roi", "depth_camera"):
            keys.append(_named_key(scope, name, value))
        else:
            is_group = isinstance(value, dict) and meaning in _GROUPS and any(map(meaning_of, value))
            is_group |= plain(name) == "image" and "width" in value  # the [image] section of ROS's INI format
            keys.append(Key(scope, name, None))  # keep the mapping's name: it may identify the file's tool
            yield from _flatten(value, scope if is_group else (*scope, name))
    # In an OpenCV stereo file, R, T, E, F and Q relate the two cameras and describe neither, so drop them.
    pair = {key.scope[-1] for key in keys if key.scope != scope and key.meaning == "intrinsics"}
    is_stereo = len(pair) > 1 and pair.isdisjoint(("depth", "ir"))
    yield from (key for key in keys if not (is_stereo and plain(key.name) in ("r", "t", "e", "f", "q")))


def _has_mappings(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_mappings, value)) and all(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict) and bool(value)


def _named_key(scope: Scope, name: str, value: Any) -> Key:
    """Make a Key. If `name` includes a camera (`Camera1.fx`, `M1`, `left_K`, `cam0`), add that camera to the scope."""
    if parts := _ORB_SLAM.fullmatch(name):
        is_common = name in ("Camera.type", "Camera.width", "Camera.height")
        return Key(scope if is_common else (*scope, parts["camera"]), parts["key"], value, meaning_of(parts["key"]))
    is_array = len(list(islice(words_in(value), 4))) == 4
    if not meaning_of(name) or (is_array and re.fullmatch(r"[kp]\d", plain(name))):  # K1 is a matrix, k1 a number
        for parts in filter(None, (pattern.fullmatch(plain(name)[:60]) for pattern in (_SUFFIXED, _PREFIXED))):
            meaning = meaning_of("K" if parts["key"] == "cam" and is_array else parts["key"])
            if meaning and (is_array or len(parts["key"]) > 1):
                return Key((*scope, parts["camera"]), name, value, meaning)
    return Key(scope, name, value, meaning_of(name))
