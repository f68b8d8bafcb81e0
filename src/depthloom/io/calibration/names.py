"""What the keys of calibration files mean, and which of the unknown ones are safe to skip."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from depthloom.errors import InputError
from depthloom.io.table import is_number

UNKNOWN_FORMAT = (
    "it is not a calibration that is read: no camera matrix is found in it. Use a file from KITTI, ROS, OpenCV, Kalibr "
    "or COLMAP, a bare 3×3, or a rig file that starts with `intrinsics: {fx: ..., fy: ..., cx: ..., cy: ...}`."
)
COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")

# Each canonical key name (its "meaning"), with its synonyms. Matching ignores case, spaces and underscores.
_SYNONYMS = {
    "intrinsics": "intrinsic intrinsic_matrix intrinsics_matrix camera_matrix camera_mat cam_matrix camera_intrinsic "
    "camera_intrinsics cam_intrinsic cam_intrinsics cam2img cam_K K M mtx projection_parameters",
    "fx": "fl_x fu mu gamma1 focal_x focal_length_x",
    "fy": "fl_y fv mv gamma2 focal_y focal_length_y",
    "cx": "ppx cu u0 principal_point_x",
    "cy": "ppy cv v0 principal_point_y",
    "width": "w image_width img_width",
    "height": "h image_height img_height",
    "resolution": "size image_size img_size frame_size image_resolution camera_resolution DIM",
    "image_shape": "shape img_shape",
    "distortion": "D dist dist_coeff dist_coeffs dist_coef dist_coefs distortion_coefficients distortion_coeffs "
    "distortion_coeff distortion_parameters camera_distortion coeffs coefficients",
    "distortion_model": "dist_model distortion_type",
    "camera_model": "model model_type camera_type type lens_type lens_model projection_type projection_model",
    "fisheye": "fisheye_model is_fisheye use_fisheye bFishEye",
    "rectification_matrix": "R rectification",
    "projection_matrix": "P projection new_camera_matrix newcameramtx",
    "camera_from_lidar": "cam_from_lidar lidar2cam lidar2camera lidar_to_cam lidar_to_camera velo_to_cam "
    "Tr_velo_to_cam",
    "lidar_from_camera": "lidar_from_cam cam2lidar camera2lidar cam_to_lidar camera_to_lidar CameraExtrinsicMat",
    **dict.fromkeys((*COEFFICIENTS, "skew", "binning_x", "binning_y", "roi", "extrinsic"), ""),
    **dict.fromkeys(("depth_camera", "camera_from_depth", "depth_from_camera", "time_offset"), ""),
}

# Keys to ignore, as they concern another frame (IMU, vehicle, world, board) or repeat a key that is read.
_SKIPPED = "T_cam_imu T_imu_cam T_cn_cnm1 T_BS cam_overlaps cam2ego ego2global cam_R_w2c cam_t_w2c rvecs tvecs"
_SKIPPED_BESIDE = {
    "fl_x": "transform_matrix applied_transform camera_angle_x camera_angle_y offset",
    "sensor_token": "rotation translation",
    "lidar2cam": "lidar2img lidar2ego",
    "flags": "extrinsic_parameters",
    "avg_reprojection_error": "extrinsic_parameters",
}
# The next four patterns match a key's name as lower-case words. An unknown key is ignored if it matches _HARMLESS,
# or _NOTE but not _GEOMETRY. Otherwise it is refused if its name suggests geometry, or it holds 2 to 16 numbers.
_HARMLESS = re.compile(
    r"\b(err|errors?|rmse?|std|stddev|sigma|cov|covariance|residuals?|flags?|fix|iterations|pixel pitch)\b"
    r"|^(f|focal|focal length( mm)?)$|timeshift cam imu"
    r"|^(or bextractor|viewer|imu|stereo) \.|^(tbc|tlr|rf|new (width|height))$"  # ORB-SLAM's other settings
)
_GEOMETRY = re.compile(
    r"distor|coef|fish ?eye|[ie][nx]trinsi|offset|shift|delay|latency"
    r"|(time|stamp|clock) ?(lag|diff|delta|sync|corr|skew|bias)"
    r"|\b(dist|radial|tangential|prism|rectif\w*|transform\w*|tf|pose|position|orientation|rot|rotation|trans"
    r"|translation|quat\w*|roll|pitch|yaw|[rtq][xyz]|[rt]vec|lag)\b"
)
_NOTE = re.compile(
    r"board|\b(name|id|date|time|timestamp|stamp|version|serial|comments?|notes?|path|file|topic|square|checker|marker"
    r"|pattern|grid|tag|target|points|objpoints|imgpoints|corners|range|fov|aperture|pixel size|batch)\b"
    r"|(width|height|size) mm\b"
)
_PERHAPS_GEOMETRY = re.compile(
    r"width|height|\b(size|res|resolution|shape|dims?|dimensions?|rows|cols|columns|crop|roi|binning|decimation|lens"
    r"|downscale|xi|alpha|beta|omega|[kpsd] \d+|tau|[txyz]|(2|to|from) (cam|lidar|velo)\w*|flip\w*|mirror\w*)\b"
)
LENS_NAME = re.compile(
    r"(?i)fish|equi|kannala|brown|plumb|rad.?tan|radial|rational|omni|sphere|theta|prism|division|scaramuzza|ocam"
    r"|panoram|cylind|opencv$|\b(kb\d?|mei|ds|e?ucm|fov)\b"
)


class Key(NamedTuple):
    scope: tuple[str, ...]  # the names of the nested mappings that lead to this key
    name: str
    value: Any
    meaning: str | None = None  # the canonical name from _SYNONYMS, or None if the key is unknown


@lru_cache(4096)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_SPELLINGS = {
    plain(name): (meaning, name) for meaning, names in _SYNONYMS.items() for name in (meaning, *names.split())
}


def meaning_of(name: str) -> str | None:
    return _SPELLINGS.get(plain(name), (None,))[0]


def is_blank(value: Any) -> bool:
    return not value or (isinstance(value, str) and value.lower() in ("null", "none", "~"))


def words_in(value: Any) -> Iterator[str]:
    """Split a value into numbers or words. It may be nested lists, or text split at spaces, commas or semicolons."""
    if isinstance(value, list):
        yield from (word for item in value for word in words_in(item))
        return
    # Keep parentheses if there is no comma: spreadsheets write -1.5 as (1.5), which must not be read as 1.5.
    for word in re.findall(r"[^\s;\[\]()]+" if "," in str(value) else r"[^\s;\[\]]+", str(value)):
        word = word.strip(",")
        yield from filter(None, word.split(",") if word.count(",") > 1 else [word])  # one comma may be a decimal mark


def refuse_unread(unread: Iterable[Key], present: Collection[str] = ()) -> None:
    """Raise if an `unread` key may hold a lens, size, transform or delay. `present` names all the camera's keys."""
    excused = " ".join([_SKIPPED, *(names for mark, names in _SKIPPED_BESIDE.items() if mark in present)])
    skipped, given = set(map(plain, excused.split())), set(map(meaning_of, present))
    absent = frozenset(spelling for spelling, (meaning, _) in _SPELLINGS.items() if meaning not in given)
    for key in unread:
        if is_number(key.name) and key.value == "":
            raise InputError(f"{key.name} stands alone, as if after a decimal comma; write numbers like 1.5.")
        if skipped.isdisjoint(map(plain, (*key.scope, key.name))) and _may_matter(key, absent):
            meant = _misspelt(key.name, absent)
            raise InputError(
                f"{'.'.join((*key.scope, key.name))[:80]!r} may hold a lens, a size, a transform or a delay, and it is "
                f"not read; {f'did you mean {meant}? If not' if meant else 'rename it if it does. If not'}, remove it. "
                "A rig file has distortion, distortion_model, width, height and time_offset, and for a transform "
                "camera_from_lidar or lidar_from_camera, which say which way it goes."
            )


def _may_matter(key: Key, absent: frozenset[str]) -> bool:
    names = (*key.scope, key.name)
    steps = [" ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|\.", name[:200])).lower() for name in names]
    if not is_blank(key.value) and (key.meaning == "intrinsics" or _misspelt(key.name, absent) == "time_offset"):
        return True  # checked first, since a typo such as time_ofset would match _NOTE and be ignored
    if any(_HARMLESS.search(step) or (_NOTE.search(step) and not _GEOMETRY.search(step)) for step in steps):
        return False
    names_geometry = any(map(_GEOMETRY.search, steps)) or _PERHAPS_GEOMETRY.search(steps[-1])
    is_suggestive = names_geometry or any(map(meaning_of, names))
    words = [word.lower() for word in words_in(key.value)]
    numbers = [word for word in words if is_number(word)]
    if 2 * len(numbers) > len(words):
        is_zero = not any(re.match(r"[^e]*[1-9]", number) for number in numbers)
        return not is_zero and bool(is_suggestive or 2 <= len(numbers) <= 16 or _misspelt(key.name, absent))
    text = " ".join(words)
    if "distortion" in steps[-1] and not is_blank(key.value) and text not in ("false", "no"):
        return True
    if re.search(r"\b(model|type|lens|projection|mode|units?)\b", steps[-1]) and "depth" not in steps[-1]:
        return bool(LENS_NAME.search(text) or re.fullmatch(r"[mc]m|(milli|centi)met\w+", text))
    return bool(is_suggestive and re.match(r"true|yes|pickled|an array|\{|[-+.]?\d", text))


@lru_cache(4096)
def _misspelt(name: str, absent: frozenset[str]) -> str | None:
    """The known key that `name` probably misspells, or None. `absent` holds the known spellings that the file lacks."""
    alike = [spelling for spelling in absent if len(name) > 3 and spelling[0] == plain(name)[:1]]
    return next((_SPELLINGS[close][1] for close in get_close_matches(plain(name), alike, cutoff=0.8)), None)
