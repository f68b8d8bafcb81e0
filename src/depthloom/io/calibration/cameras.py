"""Finding the cameras in a file, under their names, in lists or behind affixes, and choosing one."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from depthloom.errors import InputError
from depthloom.io.calibration.entry import Entry, flattened
from depthloom.io.calibration.keys import UNKNOWN_FORMAT, is_blank, plain, role_of, words_in

Mapping = dict[str, Any]
Camera = tuple[str, tuple[Mapping, ...]]  # a name, and the camera's mapping followed by those around it

_AFFIXED = re.compile(r"(?P<key>.+?)(?P<name>\d\d?|left|right|l|r|colou?r|rgb|depth|ir)")
_PREFIXED = re.compile(r"(?P<name>left|right|colou?r|rgb|depth|ir)(?P<key>.+)")
_BETWEEN_STEREO_CAMERAS = ("r", "t", "e", "f", "q")


def choose_camera(document: Any, name: str | None) -> Entry:
    cameras = list(_find(document, "", ()))
    if not cameras:
        raise InputError(UNKNOWN_FORMAT)
    matches = [camera for camera in cameras if name is None or camera[0].lower() in (name.lower(), "")]
    if name is not None and not matches:
        matches = [camera for camera in cameras if re.fullmatch(rf"(?i)cam(era)?_?{re.escape(name)}", camera[0])]
    # Data sets and dumps of a topic repeat one camera for every frame.
    repeats = all(
        not label.strip("0123456789") and _read(own) == _read(matches[0][1][0]) for label, (own, *_) in matches
    )
    if not matches or (len(matches) > 1 and not repeats):
        problem = "it has several cameras" if matches else f"it has no camera {name!r}"
        names = ", ".join(label[:40] for label, _ in cameras[:12]) + (", ..." if len(cameras) > 12 else "")
        raise InputError(f"{problem}; give --camera one of {names}.")
    own, *around = matches[0][1]
    for key in (key for layer in around for key in layer) if len(cameras) > 1 else ():
        if "_from_" in (role_of(key) or ""):
            raise InputError(f"{key} stands beside several cameras; put it under the one that it belongs to.")
    return Entry(own, *around)


def _find(node: Any, name: str, around: tuple[Mapping, ...]) -> Iterator[Camera]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _find(item, _label(item, str(index)) if len(node) > 1 else name, around)
    elif isinstance(node, dict):
        node = _without_templates(_by_affix(_by_orb_slam_prefix(node)))
        if _is_camera(node):
            yield name, (node, *around)
            return
        shared: Mapping = {}
        for key, value in node.items():
            cameras = list(_find(value, key, (shared, *around)))
            yield from cameras
            if not cameras:
                shared[key] = value


def _label(item: Any, default: str) -> str:
    labels = (item.get(key) for key in ("name", "camera_name", "token")) if isinstance(item, dict) else ()
    return next((label for label in labels if isinstance(label, str)), default)


def _is_camera(node: Any) -> bool:
    return isinstance(node, dict) and any(
        role_of(key) in ("intrinsics", "fx", "principal_point", "cx", "projection_matrix") and not is_blank(value)
        for key, value in flattened(node)
    )


def _read(mapping: Mapping) -> Mapping:
    return {key: value for key, value in mapping.items() if role_of(key)}


def _without_templates(node: Mapping) -> Mapping:
    """Drop what is there only to carry a YAML anchor: the cameras that refer to it hold the very same objects."""
    cameras = [value for key, value in node.items() if not role_of(key) and _is_camera(value)]
    used = {id(value) for camera in cameras for value in camera.values() if not isinstance(value, str) or value[1:]}

    def is_template(value: Any) -> bool:
        merged = isinstance(value, dict) and not _is_camera(value) and all(id(item) in used for item in value.values())
        return merged or (isinstance(value, list | dict) and id(value) in used)

    return {key: value for key, value in node.items() if not is_template(value)} if cameras else node


def _by_orb_slam_prefix(node: Mapping) -> Mapping:
    """`Camera1.fx` and `LEFT.K` go under their cameras' names. The other dotted keys set up the tracker."""
    if not node.keys() & {"Camera.fx", "Camera1.fx"}:
        return node
    groups: dict[str, Mapping] = {}
    for dotted, value in node.items():
        group, _, key = dotted.rpartition(".")
        if key not in ("Tbc", "Tlr", "Rf", "newWidth", "newHeight"):  # the IMU, the other camera, the tracker's copy
            groups.setdefault(group, {})[key] = value
    common = groups.get("Camera", {})
    if "Camera1" in groups:
        groups["Camera"] = {}
    else:
        common = {key: value for key, value in common.items() if key in ("type", "width", "height")}
    names = [name for name in ("Camera", "Camera1", "Camera2", "LEFT", "RIGHT") if groups.get(name)]
    return groups.get("", {}) | {name: common | groups[name] for name in names}


def _by_affix(node: Mapping) -> Mapping:
    """`M1`, `D1`, `mtx_left`, `fx_color` and Middlebury's `cam0` go under their cameras' names."""
    groups: dict[str, Mapping] = {}
    owners = {}
    for key, value in node.items():
        data = value.get("data") if isinstance(value, dict) else value
        if data is None or (isinstance(data, list) and any(isinstance(item, dict) for item in data)):
            continue
        is_array = len(list(islice(words_in(data), 4))) == 4
        if role_of(key) and not (is_array and re.fullmatch(r"[kp]\d", plain(key))):  # K1 is a matrix, k1 a number
            continue
        for parts in filter(None, (pattern.fullmatch(plain(key)[:60]) for pattern in (_AFFIXED, _PREFIXED))):
            inner = "K" if parts["key"] == "cam" and is_array else parts["key"]
            if role_of(inner) and (is_array or len(inner) > 1):
                groups.setdefault(parts["name"], {})[inner] = value
                owners[key] = parts["name"]
    groups = {name: group for name, group in groups.items() if _is_camera(group)}
    rest = {key: value for key, value in node.items() if owners.get(key) not in groups}
    if len(groups) > 1 and not groups.keys() & {"depth", "ir"}:
        rest = {key: value for key, value in rest.items() if plain(key) not in _BETWEEN_STEREO_CAMERAS}
    return rest | groups if groups and not _is_camera(rest) and not rest.keys() & groups.keys() else node
