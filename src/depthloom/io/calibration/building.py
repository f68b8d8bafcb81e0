"""Build a `Calibration` from one camera's keys. A recognised key that ends up unused is an error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens, lens_model
from depthloom.geometry.maps import Size
from depthloom.geometry.poses import rigid
from depthloom.io.calibration.keys import camera_keys
from depthloom.io.calibration.names import COEFFICIENTS, LENS_NAME, Key, is_blank, plain, refuse_unread, words_in

Reading = tuple[str, np.ndarray]  # a key's name, and its numbers

_REALSENSE_MODELS = ("none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady", "kb4")
_MAY_BE_BLANK = ("distortion", "camera_model", "roi", "time_offset")
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class UnusableCameraError(InputError):
    """The file is understood as one camera, but its intrinsics or its lens cannot be used."""


class _Camera:
    """One camera's keys. `take` removes them as they are used; `names` keeps all, to show which tool wrote them."""

    def __init__(self, document: Any, name: str | None) -> None:
        keys, self.unread = camera_keys(document, name)
        self.keys = [key for key in keys if not (key.meaning in _MAY_BE_BLANK and is_blank(key.value))]
        self.names, self.meanings = {key.name for key in keys + self.unread}, {key.meaning for key in self.keys}

    def take(self, meaning: str) -> list[Key]:
        taken = [key for key in self.keys if key.meaning == meaning]
        self.keys = [key for key in self.keys if key.meaning != meaning]
        return taken

    def readings(self, meaning: str, *counts: int) -> list[Reading]:
        return [(key.name, _numbers(key.name, key.value, *counts)) for key in self.take(meaning)]

    def number(self, meaning: str) -> float | None:
        return None if (found := _agreed(self.readings(meaning, 1))) is None else float(found[0])


def to_calibration(document: Any, name: str | None, rectified: bool) -> Calibration:
    keys = _Camera(document, name)
    is_rig_file = "intrinsics" in keys.names and keys.meanings.isdisjoint(("resolution", "projection_matrix"))
    if rectified and is_rig_file and keys.names & {"distortion", "distortion_model"}:
        warn("a rig file's distortion applies in spite of --rectified; remove it for rectified images.", stacklevel=1)
        rectified = False
    if not (depth_keys := keys.take("depth_camera")):
        return _calibration(keys, "lidar", rectified)
    if len(depth_keys) > 1 or keys.meanings.isdisjoint(("camera_from_depth", "depth_from_camera")):
        raise InputError("depth_camera must be one camera, with camera_from_depth beside it; add that transform.")
    try:
        camera, depth = _calibration(keys, "depth", rectified), to_calibration([depth_keys[0].value], None, False)
    except UnusableCameraError as error:  # make it fatal: depth cannot be registered without both cameras
        raise InputError(str(error)) from error
    if depth.camera_from_lidar is not None or depth.time_offset:
        raise InputError("depth_camera has an offset of its own; give it a 3×3, and the offset in camera_from_depth.")
    return replace(camera, depth_camera=depth)


def _calibration(keys: _Camera, sensor: str, rectified: bool) -> Calibration:
    lens = _lens(keys)
    refuse_unread(keys.unread, keys.names)
    matrix, is_open3d = _intrinsics(keys)
    # As in ROS, the camera matrix (K) and distortion (D) describe the raw image, and R and P the rectified image.
    projection = _agreed([(name, _as_3x4(values)) for name, values in keys.readings("projection_matrix", 9, 12)])
    rotation = _agreed(keys.readings("rectification_matrix", 9))
    rotation = np.eye(3) if rotation is None or not rotation.any() else rotation.reshape(3, 3)
    if matrix is None:
        if projection is None or not (lens.is_ideal or rectified):
            raise InputError("the camera matrix is missing; add intrinsics: {fx: ..., fy: ..., cx: ..., cy: ...}.")
        matrix, rectified = projection * (1, 1, 1, 0), True
    elif projection is not None and matrix[:, 3].any():
        raise InputError("both the camera matrix and the projection matrix are 3×4; keep one.")
    if projection is None and "rectification_matrix" not in keys.names and (rotation != np.eye(3)).any():
        raise InputError("R may be a rectification or a pose; add projection_matrix, or use camera_from_lidar.")
    if projection is not None and "rectification_matrix" in keys.meanings and abs(projection[2, 3]) > 0.01:
        # ROS defines P[2, 3] as 0. Orbbec Astra files misuse R and P for depth-to-colour extrinsics, so drop those.
        projection, rotation = projection * (1, 1, 1, 0), np.eye(3)
    transform, is_turned = _transform(keys, sensor, is_open3d), not np.allclose(rotation, np.eye(3))
    is_same = projection is not None and lens.is_ideal and np.allclose(matrix[:, :3], projection[:, :3])
    if projection is not None and projection.any() and (rectified or (is_same and not is_turned)):
        matrix = projection
        transform = rigid(rotation) @ (np.eye(4) if transform is None else transform) if is_turned else transform
    with unusable_camera():
        camera = Calibration.from_projection(matrix, transform)
    camera = replace(camera, size=_size(keys, matrix[:2, 2]), lens=Lens() if rectified else lens)
    if (focal := matrix.diagonal()[:2].min()) < matrix[:2, 2].max() / 20:
        raise InputError(f"a focal length of {focal:g} is not in pixels, or has a thousands separator; mend it.")
    if camera.size and min(camera.size) > 16 and abs(matrix[:2, 2]).max() <= 1:
        raise InputError("cx and cy are 1 or less; give the intrinsics in pixels, counted from the top left one.")
    camera = _apply_roi(camera, keys, rectified)
    # Use time_offset only from depthloom's rig files: other tools define it with other clocks or the opposite sign.
    if "intrinsics" in keys.names or keys.meanings & {f"camera_from_{sensor}", f"{sensor}_from_camera"}:
        camera = replace(camera, time_offset=keys.number("time_offset") or 0.0)
    for key in keys.keys:
        if key.meaning != "time_offset" or _numbers(key.name, key.value).any():
            raise InputError(f"{key.name} has no meaning beside the other keys of this camera; remove it.")
    return camera


def _intrinsics(keys: _Camera) -> tuple[np.ndarray | None, bool]:
    """The 3×4 matrix K·[I | t], and whether the file is Open3D's, which lists matrices column by column."""
    readings, is_open3d = [], False
    for name, values in keys.readings("intrinsics", 4, 9, 12, 16):
        if len(values) == 4:
            fx, fy, cx, cy = values
            if (values <= 1).any() or abs(np.log(fx / fy)) > 0.22:
                raise InputError(f"{values.tolist()} does not look like fx, fy, cx, cy; name each, or give a 3×3.")
            values = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
        elif name == "intrinsic_matrix" and len(values) == 9 and not values[[2, 5]].any():
            values, is_open3d = values.reshape(3, 3).T.ravel(), True
        matrix = _as_3x4(values[:12])
        if len(values) > 9 and np.allclose(matrix[:, :3] @ matrix[:, :3].T, np.eye(3), atol=0.02):
            raise InputError("it holds a pose where a camera matrix should be; give the intrinsics, in pixels.")
        if values[12:15].any():
            raise InputError(f"the last row of {name} must be 0 0 0 1; transpose it if the translation is there.")
        readings.append((name, matrix))
    places = {"fx": (0, 0), "fy": (1, 1), "cx": (0, 2), "cy": (1, 2), "skew": (0, 1)}
    named = {meaning: number for meaning in places if (number := keys.number(meaning)) is not None}
    if named:
        if not readings and (missing := [meaning for meaning in ("fx", "fy", "cx", "cy") if meaning not in named]):
            raise InputError(f"{missing[0]} is missing; give fx, fy, cx and cy.")
        matrix = readings[0][1].copy() if readings else np.eye(3, 4)
        for meaning, number in named.items():
            matrix[places[meaning]] = number
        if "fl_x" in keys.names and not readings:  # nerfstudio and instant-ngp centre the first pixel at 0.5
            matrix[:2, 2] -= 0.5
        readings.append((", ".join(named), matrix))
    return _agreed(readings), is_open3d


def _lens(keys: _Camera) -> Lens:
    names = _lens_names(keys)
    for key in keys.keys:
        for whole, fraction in pairwise(words_in(key.value) if key.meaning == "distortion" else ()):
            if re.fullmatch(r"[-+]?\d+ 0*[1-9]\d*", f"{whole} {fraction}"):
                raise InputError(
                    f"{key.name} seems to have a decimal comma, in {whole},{fraction}; write its coefficients with "
                    f"points, as in {whole}.{fraction} for one or {whole}.0, {fraction}.0 for two."
                )
    lists = keys.readings("distortion")
    named = {name: number for name in COEFFICIENTS if (number := keys.number(name)) is not None}
    distorts = any(named.values()) or any(values.any() for _, values in lists)
    if distorts and (ideal := next((name for name in names if plain(name) in ("none", "rectified")), None)):
        raise InputError(f"its lens model is {ideal!r}, yet it has distortion coefficients; remove either.")
    with unusable_camera():  # if there is no distortion, ignore "none" and unsupported Brown-Conrady variants
        models = {lens_model(n) for n in names if distorts or not re.search("^none|^rectified|conrady$", plain(n))}
    if (is_fisheye := "equidistant" in models) and len(models) > 1:
        raise InputError(f"it names different lens models ({', '.join(names)}); keep one.")
    if named:
        order: tuple[str, ...] = COEFFICIENTS if {"k5", "k6"} <= named.keys() else COEFFICIENTS[:5]
        if is_fisheye:  # Camodocal files, recognised by the key "mu", number the fisheye coefficients from k2
            order = ("k2", "k3", "k4", "k5") if "mu" in keys.names else ("k1", "k2", "k3", "k4")
        elif ("p1" in named) != ("p2" in named):
            raise InputError("p1 and p2 go together, and one is missing; add it.")
        if stray := [name for name in named if named[name] and name not in order]:
            raise InputError(
                f"{stray[0]} has no place in a lens of {', '.join(order)}. A fisheye needs distortion_model: "
                "equidistant, and a rational lens k4, k5 and k6; other models are not supported."
            )
        lists.append((", ".join(named), np.array([named.get(name, 0.0) for name in order])))
    length = max((len(values) for _, values in lists), default=0)
    found = _agreed([(name, np.pad(values, (0, length - len(values)))) for name, values in lists])
    if found is None or not distorts:
        return Lens(max(models, default="plumb_bob"), (0.0,) * 8)
    if length == 4 and not models and "projection_matrix" not in keys.meanings:  # ROS's default is plumb_bob
        raise InputError("four distortion coefficients fit both plumb_bob and equidistant; add distortion_model.")
    if not is_fisheye and found[5:].any() and "plumbbob" not in map(plain, names):
        models = {"rational_polynomial"}
    with unusable_camera():
        return Lens(max(models, default="plumb_bob"), tuple(found.tolist()))


def _lens_names(keys: _Camera) -> list[str]:
    """The lens model names in the file. A key such as `model` is skipped if it holds a product name, such as D435."""
    names = [str(key.value or "").strip() for key in keys.take("distortion_model")]
    for key in keys.take("camera_model"):
        name = str(key.value).strip()
        if "ppx" in keys.names:  # RealSense writes its model's name or number
            name = dict(zip("012345", _REALSENSE_MODELS, strict=True)).get(name, name)
        is_lens = "model" in key.name.lower() and not any(names) and re.fullmatch(r"\d+|[A-Za-z_.]+", name)
        names += [name] if is_lens or LENS_NAME.search(name) else []
    for key in keys.take("fisheye"):
        if (is_fisheye := _TRUTH.get(str(key.value).lower())) is None:
            raise InputError(f"{key.name} must be 0 or 1, not {str(key.value)[:40]!r}.")
        if is_fisheye or key.name == "fisheye_model" or not any(map(LENS_NAME.search, names)):
            names.append("equidistant" if is_fisheye else "opencv")
    names = [re.sub(r"(?i)^(rs2_)?distortion[._]", "", name) for name in names]
    return [name for name in names if plain(name) not in ("", "null", "pinhole", "simplepinhole", "perspective")]


def _transform(keys: _Camera, sensor: str, is_open3d: bool) -> np.ndarray | None:
    readings = []
    for meaning in (f"camera_from_{sensor}", f"{sensor}_from_camera", "extrinsic"):
        for name, values in keys.readings(meaning, 12, 16):
            if meaning == "extrinsic" and not is_open3d:
                raise InputError(
                    f"{name} does not say which way it goes; name it camera_from_lidar if it takes a point to the "
                    "camera's frame, or else lidar_from_camera."
                )
            matrix = rigid(values.reshape(-1, 4).T if meaning == "extrinsic" else values.reshape(-1, 4))
            if name != "CameraExtrinsicMat" or (matrix != np.eye(4)).any():  # Autoware's identity means uncalibrated
                readings.append((name, np.linalg.inv(matrix) if meaning.endswith("from_camera") else matrix))
    return _agreed(readings)


def _size(keys: _Camera, centre: np.ndarray) -> Size | None:
    width, height = keys.number("width"), keys.number("height")
    if (width is None) != (height is None):
        raise InputError(f"the image's {'width' if width is None else 'height'} is missing; add it.")
    readings = [] if width is None else [("width, height", np.array([width, height]))]
    for key in keys.take("resolution") + keys.take("image_shape"):
        sides = re.sub(r"(?<=[\d ])[x×]", " ", key.value) if isinstance(key.value, str) else key.value
        pair = _numbers(key.name, sides, 2) if key.meaning == "resolution" else _numbers(key.name, sides, 2, 3)[1::-1]
        if not readings and 2 * abs(pair[::-1] / 2 - centre).max() < abs(pair / 2 - centre).max():
            raise InputError(
                f"{key.name} is read as {pair[0]:g} wide and {pair[1]:g} high, but the principal point suggests the "
                "reverse; give width and height instead."
            )
        readings.append((key.name, pair))
    if (size := _agreed(readings)) is None or not size.any():  # ROS leaves an unknown size at 0
        return None
    width, height = _whole(size, "width and height")
    return height, width


def _apply_roi(camera: Calibration, keys: _Camera, rectified: bool) -> Calibration:
    """Apply ROS's region of interest and binning, since a ROS calibration describes the full sensor."""
    across, down = _whole(np.array([keys.number(name) or 1 for name in ("binning_x", "binning_y")]), "binning")
    camera = camera.unbinned(down, across)
    for _, name, roi, _ in keys.take("roi"):
        if isinstance(roi, list) and "newcameramtx" in keys.names and not rectified:
            continue  # this is OpenCV's roi, which applies only to the undistorted image
        parts = ("x_offset", "y_offset", "width", "height")
        if not isinstance(roi, dict) or roi.keys() - {*parts, "do_rectify"}:
            raise InputError(f"{name} is read only as ROS writes it; give it {', '.join(parts)}, or remove it.")
        x, y, width, height = _whole(_numbers(name, [roi.get(part, 0) for part in parts], 4), name)
        camera = camera.cropped(y, x, (height, width)) if x or y or width or height else camera
    return camera.binned(down, across)


def _numbers(name: str, value: Any, *counts: int) -> np.ndarray:
    """Parse `value` into a flat array. If `counts` are given, its length must be one of them."""
    found = []
    for word in words_in(value):
        try:
            found.append(float(re.sub(r"(?i)\.(?=nan|inf)", "", word)))  # YAML writes .nan and .inf
        except ValueError:
            raise InputError(f"{name} holds {str(value)[:80]!r}: {word[:20]!r} is not a number like 1.5.") from None
    if counts and len(found) not in counts:
        wanted = " or ".join(map(str, counts))
        raise InputError(f"{name} has {len(found)} numbers, not {wanted}; write each like 1.5, with commas between.")
    if isinstance(value, list) and len({len(row) for row in value if isinstance(row, list)}) > 1:
        raise InputError(f"the rows of {name} differ in length; write each number like 1.5, with commas between.")
    return np.array(found)


def _agreed(readings: list[Reading]) -> np.ndarray | None:
    """The value that all `readings` share, or None if there are none. Raise if two keys give different values."""
    for (name, values), (other_name, other) in pairwise(readings):
        if values.shape != other.shape or not np.allclose(values, other, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise InputError(f"{name} and {other_name} disagree; keep one.")
    return readings[0][1] if readings else None


def _as_3x4(values: np.ndarray) -> np.ndarray:
    return np.pad(values.reshape(3, -1), ((0, 0), (0, 4 - len(values) // 3)))


def _whole(values: np.ndarray, what: str) -> list[int]:
    if not ((values % 1 == 0) & (values >= 0)).all():
        raise InputError(f"{what} must be whole numbers of pixels, not {', '.join(f'{value:g}' for value in values)}.")
    return [int(value) for value in values]


@contextmanager
def unusable_camera() -> Iterator[None]:
    """Re-raise an InputError as UnusableCameraError, so that a job that needs no camera can catch it and continue."""
    try:
        yield
    except InputError as error:
        raise UnusableCameraError(str(error)) from error
