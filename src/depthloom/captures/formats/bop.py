"""A BOP scene: scene_camera.json, depth/ and rgb/ or gray/. With several sensors, names end in _SENSOR."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn
from warnings import warn

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Entry, Query, _exports, additions, from_folder
from depthloom.captures.formats._exports import Record, numbers
from depthloom.captures.formats.subfolders import has_own_folders
from depthloom.captures.names import list_files, subfolder
from depthloom.errors import InputError
from depthloom.geometry.poses import rigid
from depthloom.io.documents import without_repeats
from depthloom.io.reading import located
from depthloom.io.units import PRESETS

PRIORITY = 94
_LENS_KEYS = re.compile(r"cam_K|width|height|.*dist.*")  # BOP defines only cam_K, but a writer may add the others


def recognises(path: Path, query: Query) -> bool:
    return bool(_sensors(path)) and not has_own_folders(path) and not _exports.has_truth_to_score(path, query)


def list_capture(path: Path, query: Query) -> Capture:
    sensors = _sensors(path)
    ending = f"_{query.camera_name.lower()}" if query.camera_name and any(sensors) else min(sensors)
    if ending not in sensors or (ending and len(sensors) > 1 and not query.camera):
        names = ", ".join(each[1:] for each in sensors if each)
        raise InputError(f"{path} has depth from {names}; give --camera with one of those.")
    if query.poses and len(sensors) > 1 and not query.calib:
        warn("--poses are given to every sensor alike, which is right for only one --camera.", stacklevel=1)
    source, depth = sensors[ending]
    listed = _exports.read_record(source)
    with located(source):
        cameras = without_repeats((key.lstrip("0"), camera) for key, camera in listed.items())

    def record(name: str) -> Record:
        return _exports.as_record(cameras.get(name.lstrip("0")))

    def with_unit(entry: Entry) -> Entry:
        try:
            return replace(entry, step=_exports.factor(record(entry.name), "depth_scale") * PRESETS["mm"])
        except InputError as error:
            fault = f"frame {entry.name} in {source}: {error} Or give --unit."
            return entry if query.unit else replace(entry, measured=partial(_fail, fault))

    capture = from_folder("BOP", depth, query, False, **DEPTH_CAMERA, is_sequence=False).with_each(with_unit)
    capture = _exports.with_cameras(capture, source, lambda name: _lens(record(name)), lambda name: _pose(record(name)))
    capture = capture.using("camera") if ending else capture
    images = subfolder(path, f"rgb{ending}") or subfolder(path, f"gray{ending}")
    return additions.with_images(capture, images, "fails") if images else capture


def _sensors(path: Path) -> dict[str, tuple[Path, Path]]:
    """The camera file and the depth folder of each sensor that has both, by the ending of their names."""
    named = ((re.fullmatch("scene_camera(_.+|)", file.stem.lower()), file) for file in list_files(path, (".json",)))
    return {name[1]: (file, depth) for name, file in named if name and (depth := subfolder(path, f"depth{name[1]}"))}


def _lens(record: Record) -> Record:
    numbers(record, "cam_K", 9)
    return {key: value for key, value in record.items() if _LENS_KEYS.fullmatch(key)}


def _pose(record: Record) -> np.ndarray | None:
    if record.keys().isdisjoint(("cam_R_w2c", "cam_t_w2c")):  # many of the data sets have no world frame
        return None
    rotation, millimetres = numbers(record, "cam_R_w2c", 9).reshape(3, 3), numbers(record, "cam_t_w2c", 3)
    return np.linalg.inv(rigid(np.column_stack([rotation, millimetres * PRESETS["mm"]])))


def _fail(message: str) -> NoReturn:
    raise InputError(message)
