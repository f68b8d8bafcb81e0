"""Polycam's raw export of a LiDAR capture: keyframes/ has a folder for each part, with files named by microsecond."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Entry, Query, _exports, additions, from_files
from depthloom.captures.formats._exports import Record
from depthloom.captures.names import by_frame_name, list_files, subfolder
from depthloom.errors import InputError
from depthloom.geometry.poses import OPENGL_FROM_OURS, rigid
from depthloom.io.depth import read_mask
from depthloom.io.image import IMAGE_SUFFIXES, read_image

PRIORITY = 92


def recognises(path: Path, query: Query) -> bool:
    root = subfolder(path, "keyframes") or path
    cameras = _first(root, (".json",), "cameras", "corrected_cameras")
    if not cameras or not subfolder(root, "depth") or _exports.has_truth_to_score(path, query):
        return False
    return root != path or any(_exports.mentions(file, "t_00") for file in list_files(cameras, (".json",))[:3])


def list_capture(path: Path, query: Query) -> Capture:
    root = subfolder(path, "keyframes") or path
    # One set of cameras serves all frames: loop closure moves the corrected poses away from ARKit's.
    kinds = {None: ("corrected_cameras", "cameras"), True: ("corrected_cameras",), False: ("cameras",)}[query.rectified]
    depth, cameras = _first(root, (".png",), "depth"), _first(root, (".json",), *kinds)
    if not depth or not cameras:
        remedy = "leave out --raw and --rectified" if depth else "export the raw data of a LiDAR capture"
        raise InputError(f"{root} has no keyframes in {kinds[0] if depth else 'depth'}/; {remedy}.")
    images = _first(root, IMAGE_SUFFIXES, cameras.name.lower().replace("cameras", "images"), "images")
    confidence, camera_files = _first(root, (".png",), "confidence"), _files(cameras, (".json",))
    capture = from_files("Polycam", [*_files(depth, (".png",)).values()], query, paths=[depth], **DEPTH_CAMERA)
    if images:
        pictures = _files(images, IMAGE_SUFFIXES)
        capture = capture.reading(images, image=f"{images.name}/")
    if confidence:
        levels = _files(confidence, (".png",))
        capture = capture.reading(confidence, confidence=f"{confidence.name}/")

    def filled(entry: Entry) -> Entry:
        name, files = entry.name, [*entry.files, camera_file(entry.name)]
        if images:
            files.append(pictures.get(name, images / f"{name}.jpg"))
            entry = replace(entry, image=partial(read_image, files[-1], exif=query.exif))
        if confidence:
            files.append(levels.get(name, confidence / f"{name}.png"))
            entry = replace(entry, confidence=partial(_arkit_levels, files[-1]))
        return replace(entry, nanoseconds=1000 * int(name), files=tuple(files))

    def camera_file(name: str) -> Path:
        return camera_files.get(name, cameras / f"{name}.json")

    record = cache(lambda name: _exports.read_record(camera_file(name)))
    capture = capture.with_each(filled).using("rectified")
    capture = _exports.with_cameras(
        capture, cameras, lambda name: _lens(record(name)), lambda name: _pose(record(name))
    )
    if query.image:  # pairing takes 13 digits for milliseconds since 1970, and the phone's clock can reach that many
        return additions.with_images(capture, root).with_each(partial(replace, picture_nanoseconds=None))
    return capture


def _first(root: Path, suffixes: tuple[str, ...], *names: str) -> Path | None:
    return next((folder for name in names if (folder := subfolder(root, name)) and _files(folder, suffixes)), None)


def _files(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """By stamp. This skips the app's thinned STAMP.Clean.png, and the STAMP_crop.jpg that polyform adds."""
    return by_frame_name([path for path in list_files(folder, suffixes) if path.stem.isdecimal()])


def _lens(record: Record) -> Record:
    return {key: record[key] for key in ("fx", "fy", "cx", "cy", "width", "height") if key in record}


def _pose(record: Record) -> np.ndarray:
    rows = [[_exports.numbers(record, f"t_{row}{column}", 1)[0] for column in range(4)] for row in range(3)]
    return np.asarray(rigid(np.array(rows)) @ OPENGL_FROM_OURS)


def _arkit_levels(path: Path) -> np.ndarray:
    """0, 1 and 2, as from the other iPhone apps. Polycam stores high as 255, and medium as some grey."""
    stored = read_mask(path)
    return np.where(stored > 2, 1 + (stored == 255), stored).astype(np.float32)
