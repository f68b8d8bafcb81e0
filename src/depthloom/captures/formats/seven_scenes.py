"""A 7-Scenes sequence, and 3DMatch's and BundleFusion's in its layout: frame-N.depth.png, .color and .pose.txt."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from depthloom.captures import additions, beside
from depthloom.captures.files import file_entries
from depthloom.captures.inputs import TOLERANCE, Job
from depthloom.captures.listing import Entry, ImageReader, Listing
from depthloom.captures.names import list_files
from depthloom.captures.units import NO_DEPTH
from depthloom.geometry import Calibration
from depthloom.geometry.calibration import Size
from depthloom.io.depth import read_depth
from depthloom.io.image import IMAGE_SUFFIXES, Exif
from depthloom.io.units import PRESETS

_SIZE = (480, 640)
_DEPTH_CAMERA = Calibration(np.array([[585, 0, 320], [0, 585, 240], [0, 0, 1]]), size=_SIZE)
# 7-Scenes' colour is not registered, and has no calibration. These are a Kinect's usual focal length and baseline.
_COLOUR_FOCAL, _BASELINE = 525, 0.0255


def recognises(path: Path, job: Job) -> bool:
    return path.is_dir() and bool(_files(path, "depth")) and bool(_files(path, "pose"))


def list_capture(path: Path, *, job: Job, calibrated: bool, exif: Exif = "auto") -> Listing:
    entries, images = file_entries(_files(path, "depth")), _files(path, "color")
    bare = Listing("7-Scenes", entries, [path], unit=PRESETS["mm"], may_have_lines=False, keeps_integers=True)
    listing = beside.attempt(bare, "--poses", lambda: additions.with_poses(bare, _files(path, "pose")))
    listing = beside.with_found_images(listing, [images] if images else [], job, exif, TOLERANCE)
    if calibrated:
        return listing
    for folder in (path, path.resolve().parent):  # 3DMatch has one for all of a scene's sequences
        if "calibration" not in listing.origins and (folder == path or (folder / "camera-intrinsics.txt").is_file()):
            listing = beside.with_found_calibration(listing, folder, None, None)
    if (path / "info.txt").exists() and "calibration" not in listing.origins:  # BundleFusion's, from another camera
        return listing
    if "calibration" not in listing.origins:
        listing = additions.with_usual_calibration(listing, _DEPTH_CAMERA, "7-Scenes' default")
    found = listing.entries[0].calibration
    if (
        "image" not in listing.origins
        or found is None
        or not np.array_equal(found().intrinsics, _DEPTH_CAMERA.intrinsics)
    ):
        return listing
    origins = {**listing.origins, "image": f"{listing.origins['image']}, moved onto the depth"}
    return replace(listing, entries=[_registered(entry) for entry in listing.entries], origins=origins)


def _files(folder: Path, role: str) -> list[Path]:
    suffixes = {"depth": (".png",), "pose": (".txt",)}.get(role, IMAGE_SUFFIXES)
    return [path for path in list_files(folder, suffixes) if re.fullmatch(rf"frame-\d+\.{role}", path.stem.lower())]


def _registered(entry: Entry) -> Entry:
    if entry.image is None or entry.path is None:
        return entry
    return replace(entry, image=partial(_seen_from_depth_camera, entry.image, entry.path))


def _seen_from_depth_camera(read_image: ImageReader, depth_path: Path, fits: Size | None) -> np.ndarray:
    """The picture moves, so that the depth, its intrinsics and the poses stay as they were published."""
    import cv2
    from scipy.ndimage import distance_transform_edt

    image, depth = read_image(fits), read_depth(depth_path).values
    holes = (depth == 0) | (depth == NO_DEPTH)
    if {image.shape[:2], depth.shape} != {_SIZE} or holes.all():
        return image
    metres = depth[tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))] * PRESETS["mm"]
    (focal, _, middle_x), (_, _, middle_y) = _DEPTH_CAMERA.intrinsics[:2].tolist()
    y, x = np.indices(_SIZE, np.float32)
    x = middle_x + _COLOUR_FOCAL * ((x - middle_x) / focal - _BASELINE / metres)
    y = middle_y + _COLOUR_FOCAL * (y - middle_y) / focal
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
