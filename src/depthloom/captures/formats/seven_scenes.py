"""A 7-Scenes sequence, and 3DMatch's and BundleFusion's in its layout: frame-N.depth.png, .color and .pose.txt."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.captures.formats import DEPTH_CAMERA, Capture, Entry, Query, additions, from_files
from depthloom.captures.frame import NO_DEPTH
from depthloom.captures.names import list_files
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import Size
from depthloom.io.calibration import UnusableCameraError
from depthloom.io.depth import read_depth
from depthloom.io.image import IMAGE_SUFFIXES

PRIORITY = 90
_SIZE = (480, 640)
_K = np.array([[585, 0, 320], [0, 585, 240], [0, 0, 1]])  # the published intrinsics of 7-Scenes' depth camera
# 7-Scenes' colour is not registered, and has no calibration. These are a Kinect's usual focal length and baseline.
_COLOUR_FOCAL, _BASELINE = 525, 0.0255


def recognises(path: Path, query: Query) -> bool:
    return bool(_files(path, "depth")) and bool(_files(path, "pose") or _files(path, "color"))


def list_capture(path: Path, query: Query) -> Capture:
    capture = from_files("7-Scenes", _files(path, "depth"), query, paths=[path], shrinks_images=True, **DEPTH_CAMERA)
    images = _files(path, "color")
    capture = additions.with_found(additions.with_usual(capture, path, "poses"), "image", [images] if images else [])
    shared = path.resolve().parent / "camera-intrinsics.txt"  # 3DMatch has one for all of a scene's sequences
    found = additions.usual(path, "calibration") or [shared] * shared.is_file()
    capture = additions.with_found(capture, "calibration", found)
    if not (path / "info.txt").exists():  # only BundleFusion has info.txt, and it used another camera
        capture = additions.with_default_calibration(capture, Calibration(_K, size=_SIZE), "7-Scenes' default")
    camera = capture.entries[0].calibration
    with suppress(UnusableCameraError):  # these intrinsics identify 7-Scenes, whose images need registering
        if {"image", "calibration"} <= {*capture.optional} and camera and (camera().intrinsics == _K).all():
            capture = capture.reading(image=f"{capture.origins['image']}, moved onto the depth")
            return capture.with_each(lambda e: replace(e, image=partial(_seen_from_depth_camera, e)) if e.image else e)
    return capture


def _files(folder: Path, role: str) -> list[Path]:
    suffixes = {"depth": (".png",), "pose": (".txt",)}.get(role, IMAGE_SUFFIXES)
    return [path for path in list_files(folder, suffixes) if re.fullmatch(rf"frame-\d+\.{role}", path.stem.lower())]


def _seen_from_depth_camera(entry: Entry, fits: Size | None) -> np.ndarray:
    """Warps the image onto the depth, so that the depth, its intrinsics and the poses stay as published."""
    import cv2
    from scipy.ndimage import distance_transform_edt

    assert entry.image is not None
    image, depth = entry.image(fits), read_depth(entry.files[0]).values
    holes = (depth == 0) | (depth == NO_DEPTH)
    if {image.shape[:2], depth.shape} != {_SIZE} or holes.all():
        return image
    metres = depth[tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))] * 0.001
    (focal, _, middle_x), (_, _, middle_y) = _K[:2].tolist()
    y, x = np.indices(_SIZE, np.float32)
    x = middle_x + _COLOUR_FOCAL * ((x - middle_x) / focal - _BASELINE / metres)
    y = middle_y + _COLOUR_FOCAL * (y - middle_y) / focal
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
