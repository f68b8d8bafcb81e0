"""Files that tell their cameras apart in the keys' names, rewritten with a mapping for each camera."""

import re
from itertools import islice
from typing import Any

from depthloom.io.calibration.entry import flattened
from depthloom.io.calibration.keys import is_blank, plain, role_of, words_in

Mapping = dict[str, Any]

_AFFIXED = re.compile(r"(?P<key>.+?)(?P<name>\d\d?|left|right|l|r|colou?r|rgb|depth|ir)")
_PREFIXED = re.compile(r"(?P<name>left|right|colou?r|rgb|depth|ir)(?P<key>.+)")
_BETWEEN_STEREO_CAMERAS = ("r", "t", "e", "f", "q")
_ORB_SLAM_CAMERAS = ("Camera", "Camera1", "Camera2", "LEFT", "RIGHT")
_ORB_SLAM_SETTINGS = ("ORBextractor", "Viewer", "IMU", "Stereo")


def regrouped(node: Mapping) -> Mapping:
    return _without_templates(_by_affix(_by_orb_slam_prefix(node)))


def is_camera(node: Any) -> bool:
    return isinstance(node, dict) and any(
        role_of(key) in ("intrinsics", "fx", "principal_point", "cx", "projection_matrix") and not is_blank(value)
        for key, value in flattened(node)
    )


def _without_templates(node: Mapping) -> Mapping:
    """Drop what is there only to carry a YAML anchor: the cameras that refer to it hold the very same objects."""
    cameras = [value for key, value in node.items() if not role_of(key) and is_camera(value)]
    values = (value for camera in cameras for value in camera.values() if isinstance(value, str | list | dict))
    used = {id(value) for value in values if not isinstance(value, str) or len(value) > 1}  # Python shares the rest

    def is_template(value: Any) -> bool:
        merged = isinstance(value, dict) and not is_camera(value) and all(id(item) in used for item in value.values())
        return merged or (isinstance(value, list | dict) and id(value) in used)

    return {key: value for key, value in node.items() if not is_template(value)} if cameras else node


def _by_orb_slam_prefix(node: Mapping) -> Mapping:
    """`Camera1.fx` and `LEFT.K` go under their cameras' names."""
    if not node.keys() & {"Camera.fx", "Camera1.fx"}:
        return node
    groups: dict[str, Mapping] = {}
    for dotted, value in node.items():
        group, _, key = dotted.rpartition(".")
        if group not in (*_ORB_SLAM_CAMERAS, *_ORB_SLAM_SETTINGS):
            group, key = "", dotted
        if key not in ("Tbc", "Tlr", "Rf", "newWidth", "newHeight"):  # the IMU, the other camera, the tracker's copy
            groups.setdefault(group, {})[key] = value
    common = groups.get("Camera", {})
    if "Camera1" in groups:
        groups["Camera"] = {}
    else:
        common = {key: value for key, value in common.items() if key in ("type", "width", "height")}
    names = [name for name in _ORB_SLAM_CAMERAS if groups.get(name)]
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
    groups = {name: group for name, group in groups.items() if is_camera(group)}
    rest = {key: value for key, value in node.items() if owners.get(key) not in groups}
    if len(groups) > 1 and not groups.keys() & {"depth", "ir"}:
        rest = {key: value for key, value in rest.items() if plain(key) not in _BETWEEN_STEREO_CAMERAS}
    return rest | groups if groups and not is_camera(rest) and not rest.keys() & groups.keys() else node
