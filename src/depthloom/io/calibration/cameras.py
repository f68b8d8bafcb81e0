"""Finding the cameras in a file, under their names or in lists, and choosing one."""

import re
from collections.abc import Iterator
from typing import Any

from depthloom.errors import InputError
from depthloom.io.calibration.entry import Entry, flattened
from depthloom.io.calibration.grouping import Mapping, is_camera, regrouped
from depthloom.io.calibration.keys import UNKNOWN_FORMAT, role_of, words_in
from depthloom.io.text import is_number

Camera = tuple[tuple[str, ...], tuple[Mapping, ...]]  # the keys that lead to it; its mapping, then those around it


def choose_camera(document: Any, name: str | None) -> Entry:
    cameras = list(_find(document, (), ()))
    if not cameras:
        raise InputError(UNKNOWN_FORMAT)
    matches = cameras if name is None or not cameras[0][0] else _called(re.escape(name), cameras)
    matches = matches or _called(rf"cam(era)?_?{re.escape(name or '')}", cameras)
    if len({_identity(camera) for camera in matches}) != 1:
        problem = "it has several cameras" if matches else f"it has no camera {name!r}"
        names = ", ".join("/".join(path)[:60] for path, _ in cameras[:12]) + (", ..." if len(cameras) > 12 else "")
        raise InputError(f"{problem}; give --camera one of {names}.")
    own, *around = matches[0][1]
    transforms = [key for layer in around for key in layer if "_from_" in (role_of(key) or "")]
    if transforms and len(cameras) > 1:
        raise InputError(f"{transforms[0]} stands beside several cameras; put it under the one that it belongs to.")
    return Entry(own, *around)


def _called(pattern: str, cameras: list[Camera]) -> list[Camera]:
    fits = re.compile(pattern, re.IGNORECASE).fullmatch
    return [(path, layers) for path, layers in cameras if any(map(fits, ("/".join(path), *path)))]


def _identity(camera: Camera) -> str:
    """Data sets and dumps of a topic repeat one camera under the number of each frame."""
    path, (own, *_) = camera
    stated = {key: [*map(_as_number, words_in(value))] for key, value in flattened(own) if role_of(key)}
    return repr(([part for part in path if not part.isdigit()], sorted(stated.items())))


def _as_number(word: str) -> float | str:
    return float(word) if is_number(word) and "," not in word else word


def _find(node: Any, path: tuple[str, ...], around: tuple[Mapping, ...]) -> Iterator[Camera]:
    if isinstance(node, list):
        items = [item for item in node if isinstance(item, dict | list)]
        members = [((_label(item) or str(n),) * (len(items) > 1), f"[{n}]", item) for n, item in enumerate(items)]
    elif isinstance(node, dict):
        node = regrouped(node)
        if is_camera(node):
            yield path, (node, *around)
            return
        members = [((key,), key, value) for key, value in node.items()]
    else:
        return
    shared: Mapping = {}
    for step, key, value in members:
        cameras = list(_find(value, path + step, (shared, *around)))
        yield from cameras
        if not cameras:
            shared[key] = value


def _label(item: Any) -> str | None:
    labels = (item.get(key) for key in ("name", "camera_name", "token")) if isinstance(item, dict) else ()
    return next((label for label in labels if isinstance(label, str)), None)
