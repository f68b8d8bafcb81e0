"""nerfstudio's transforms.json, or its folder, if the frames have a depth_file_path."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from warnings import warn

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Entry, Query, _exports, file_entry
from depthloom.captures.formats._exports import Record, factor, numbers
from depthloom.captures.names import counting_order, list_files, only, subfolder
from depthloom.errors import InputError
from depthloom.geometry.maps import resize_nearest, shows_same_view, size_of
from depthloom.geometry.poses import OPENGL_FROM_OURS, rigid
from depthloom.io.calibration.names import COEFFICIENTS
from depthloom.io.depth import DepthMap, read_depth, read_mask
from depthloom.io.image import read_image
from depthloom.io.reading import located

PRIORITY = 105  # after COLMAP: a project stays one when its transforms.json names the depth completed from the model
_DEPTH, _INTRINSICS = "depth_file_path", ("fl_x", "fl_y", "cx", "cy", "w", "h")
_UNITS = ("depth_unit_scale_factor", "integer_depth_scale")  # a nerfstudio option that some write here; instant-ngp's


def recognises(path: Path, query: Query) -> bool:
    if (source := _source(path)) is None or _exports.has_truth_to_score(path, query):
        return False
    named = re.search(rb'"depth_file_path"\s*:\s*"([^"]+)"', source.read_bytes())
    if named and subfolder(path, "depth") and b"depth" not in re.split(rb"[/\\]", named[1].lower()):
        return False  # depth/ holds the sensor's depth, and the file names maps that were made from it
    return (source == path and path.stem.lower().startswith("transforms")) or _exports.mentions(source, _DEPTH)


def list_capture(path: Path, query: Query) -> Capture:
    shared = _exports.read_record(source := _source(path) or path)
    listed = shared["frames"] if isinstance(shared.get("frames"), list) else []
    own = [frame for frame in listed if isinstance(frame, dict) and frame.get(_DEPTH)]
    if not own:
        raise InputError(f"no frame in {source} has a {_DEPTH}; add them, or give the COLMAP model that it came from.")
    if len(own) < len(listed):
        warn(f"{len(listed) - len(own)} of {len(listed)} frames have no {_DEPTH}, and are left out.", stacklevel=1)
    if "colmap_im_id" in own[0] or "applied_transform" in shared:
        warn(f"{source.name} seems to be from structure from motion, whose scale may not be metres.", stacklevel=1)
    find = _exports.any_case_finder()

    def file(frame: Record, key: str) -> Path | None:
        return find(source.parent / str(frame[key]).replace("\\", "/")) if frame.get(key) else None

    depths = [Path(os.path.abspath(file(frame, _DEPTH) or "")) for frame in own]  # noqa: PTH100 (links keep their names)
    top, frames = os.path.commonpath([depth.parent for depth in depths]), dict[str, Record]()
    for depth, frame in zip(depths, own, strict=True):
        if (name := (depth.parent / depth.stem).relative_to(top).as_posix()) in frames:
            raise InputError(f"{source} has two frames with the depth {name}; keep one.")
        frames[name] = shared | frame
    with located(source):
        entries = [_entry(name, frames[name], file, query) for name in sorted(frames, key=counting_order)]
    folders = sorted({each.parent for entry in entries for each in entry.files})
    origins, used = {"image": "file_path", "confidence": "mask_path"}, {"exif"}
    used |= {"key"} if any(entry.suffix != ".png" for entry in entries) else set()
    capture = Capture("nerfstudio", entries, folders, origins, query, used, is_sequence=False, **DEPTH_CAMERA)
    return _exports.with_cameras(capture, source, lambda name: _lens(frames[name]), lambda name: _pose(frames[name]))


def _source(path: Path) -> Path | None:
    if path.is_dir():
        return only([file for file in list_files(path, (".json",)) if file.stem.lower() == "transforms"])
    return path if path.suffix.lower() == ".json" else None


def _entry(name: str, frame: Record, file: Callable[[Record, str], Path | None], query: Query) -> Entry:
    steps = {factor(frame, key) for key in _UNITS if key in frame and not query.unit}
    if len(steps) > 1:
        raise InputError(f"{' and '.join(_UNITS)} disagree; give --unit.")
    depth, mask = file(frame, _DEPTH), file(frame, "mask_path")
    assert depth is not None
    read = partial(_depth, depth, query, bool(steps or query.unit))
    entry = file_entry(name, query, depth, None, file(frame, "file_path"), measured=read, step=max(steps, default=None))
    return replace(entry, confidence=partial(_mask, mask, read), files=(*entry.files, mask)) if mask else entry


def _depth(path: Path, query: Query, has_unit: bool) -> DepthMap:
    # nerfstudio takes floats as millimetres too, unless an option says otherwise, yet most writers store metres.
    if not (depth := read_depth(path, query.key, query.exif)).is_integer and not has_unit:
        raise InputError(f"{path} holds floats, which may be in metres or millimetres; give --unit m or --unit mm.")
    return depth


def _mask(path: Path, depth: Callable[[], DepthMap]) -> np.ndarray:
    """At the depth's size, since a mask has the image's. A JPEG's black is not quite 0."""
    is_jpeg, size = path.suffix.lower() in (".jpg", ".jpeg"), size_of(depth().values)
    mask = np.float32(255) * (read_image(path, size)[..., 0] > 127) if is_jpeg else read_mask(path)
    return resize_nearest(mask, size) if shows_same_view(size_of(mask), size) else mask


def _lens(frame: Record) -> Record:
    keys = {key: str(numbers(frame, key, 1)[0]) for key in _INTRINSICS} | {"p1": "0", "p2": "0"}
    keys |= {key: frame[key] for key in (*COEFFICIENTS, "is_fisheye") if key in frame}
    if "distortion_params" in frame:
        coefficients = map(str, numbers(frame, "distortion_params", 6))
        keys |= zip(("k1", "k2", "k3", "k4", "p1", "p2"), coefficients, strict=True)
    return keys | {"distortion_model": frame.get("camera_model", "")}


def _pose(frame: Record) -> np.ndarray:
    """In the file's own world, like its ply_file_path, so applied_transform stays. The depth lacks applied_scale."""
    pose = rigid(numbers(frame, "transform_matrix", 12, 16).reshape(-1, 4)) @ OPENGL_FROM_OURS
    pose[:3, 3] /= factor(frame, "applied_scale") if "applied_scale" in frame else 1
    return np.asarray(pose)
