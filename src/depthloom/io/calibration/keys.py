"""What the keys of calibration files mean, and which of the unknown ones are too dangerous to skip."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from depthloom.errors import InputError

UNKNOWN_FORMAT = (
    "it is not a calibration that is read: no camera matrix is found in it. Use a file from KITTI, ROS, OpenCV, Kalibr "
    "or COLMAP, a bare 3×3, or a rig file that starts with `intrinsics: {fx: ..., fy: ..., cx: ..., cy: ...}`."
)
COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")

# Each role, with its other names. Case, spaces and underscores do not count.
_SYNONYMS = {
    "intrinsics": "intrinsic intrinsic_matrix intrinsics_matrix camera_matrix camera_mat cam_matrix camera_intrinsic "
    "camera_intrinsics cam_intrinsic cam_intrinsics cam2img cam_K K M mtx projection_parameters",
    "fx": "fl_x fu mu gamma1 focal_x focal_length_x",
    "fy": "fl_y fv mv gamma2 focal_y focal_length_y",
    "cx": "ppx cu u0 principal_point_x",
    "cy": "ppy cv v0 principal_point_y",
    "focal_length": "f focal",
    "principal_point": "",
    "skew": "",
    "width": "w image_width img_width",
    "height": "h image_height img_height",
    "resolution": "size image_size img_size frame_size image_resolution camera_resolution DIM",
    "image_shape": "shape img_shape",
    "binning_x": "",
    "binning_y": "",
    "roi": "",
    "distortion": "D dist dist_coeff dist_coeffs dist_coef dist_coefs distortion_coefficients distortion_coeffs "
    "distortion_coeff distortion_parameters camera_distortion coeffs coefficients",
    **dict.fromkeys(COEFFICIENTS, ""),
    "distortion_model": "dist_model distortion_type",
    "camera_model": "model model_type",
    "camera_type": "type lens_type lens_model projection_type projection_model",
    "fisheye": "fisheye_model is_fisheye use_fisheye bFishEye",
    "rectification_matrix": "R rectification",
    "projection_matrix": "P projection new_camera_matrix newcameramtx",
    "camera_from_lidar": "cam_from_lidar lidar2cam lidar2camera lidar_to_cam lidar_to_camera velo_to_cam "
    "Tr_velo_to_cam",
    "lidar_from_camera": "lidar_from_cam cam2lidar camera2lidar cam_to_lidar camera_to_lidar CameraExtrinsicMat",
    "extrinsic": "",
    "depth_camera": "",
    "camera_from_depth": "",
    "depth_from_camera": "",
    "time_offset": "",
}

# What is known to concern another frame (an IMU, a vehicle, the world, a board) or to repeat what is read.
_LET_BE = "T_cam_imu T_imu_cam T_cn_cnm1 T_BS cam_overlaps cam2ego ego2global cam_R_w2c cam_t_w2c rvecs tvecs"
_LET_BE_BESIDE = {
    "fl_x": "transform_matrix applied_transform camera_angle_x camera_angle_y offset",
    "sensor_token": "rotation translation",
    "lidar2cam": "lidar2img lidar2ego",
    "camera_matrix": "focal_length_mm",
    "cam2img": "focal_length_mm",
    "flags": "extrinsic_parameters",
    "avg_reprojection_error": "extrinsic_parameters",
}

_STATISTIC = re.compile(r"\b(err|errors?|rmse?|std|stddev|sigma|cov|covariance|residuals?|flags?|fix|iterations)\b")
_GEOMETRY = re.compile(
    r"distor|coef|fish ?eye|[ie][nx]trinsi|\b(dist|radial|tangential|prism|rectif\w*|transform\w*|tf|pose|position"
    r"|orientation|rot|rotation|trans|translation|quat\w*|roll|pitch|yaw|[rtq][xyz]|[rt]vec)\b"
)
_NOTE = re.compile(
    r"board|\b(name|id|date|time|timestamp|stamp|version|serial|comments?|notes?|path|file|topic|square|checker|marker"
    r"|pattern|grid|tag|target|points|objpoints|imgpoints|corners|range|fov|aperture|pixel (size|pitch)|batch)\b"
    r"|(width|height|size) mm\b"
)
_PERHAPS_GEOMETRY = re.compile(
    r"width|height|\b(size|res|resolution|shape|dims?|dimensions?|rows|cols|columns|crop|roi|binning|decimation|lens"
    r"|downscale|xi|alpha|beta|omega|[kpsd] \d+|tau|[txyz]|(2|to|from) (cam|lidar|velo)\w*|flip\w*|mirror\w*)\b"
)
_KIND_OF_THING = re.compile(r"\b(model|type|lens|projection|mode|distortion|units?)\b")
LENS_NAME = re.compile(
    r"(?i)fish|equi|kannala|brown|plumb|rad.?tan|radial|rational|omni|sphere|theta|prism|division|scaramuzza|ocam"
    r"|panoram|cylind|\b(kb\d?|mei|ds|e?ucm|fov)\b"
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


@lru_cache(4096)
def plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


_NAMES = {plain(name): (role, name) for role, names in _SYNONYMS.items() for name in (role, *names.split())}


def role_of(key: str) -> str | None:
    return _NAMES.get(plain(key), (None,))[0]


def is_blank(value: Any) -> bool:
    return not value or (isinstance(value, str) and value.lower() in ("null", "none", "~"))


def words_in(value: Any) -> Iterator[str]:
    """The numbers, or words, of a value: rows in brackets, or text with spaces, commas or semicolons between."""
    if isinstance(value, list):
        for item in value:
            yield from words_in(item)
        return
    text = str(value)
    # Brackets round a single number are a spreadsheet's minus sign.
    for word in re.findall(r"[^\s;\[\]()]+" if "," in text else r"[^\s;\[\]]+", text):
        word = word.strip(",")
        # A lone comma inside a word may be a decimal mark.
        yield from filter(None, word.split(",") if word.count(",") > 1 else [word])


def refuse_unread(unread: Iterable[tuple[str, Any]], present: Collection[str] = ()) -> None:
    """Name the first key that may hold a lens, a size or a transform. `present` are the keys around them."""
    around = set(map(plain, present))
    excused = [_LET_BE, *(names for mark, names in _LET_BE_BESIDE.items() if plain(mark) in around)]
    let_be = set(map(plain, " ".join(excused).split()))
    absent = _NAMES.keys() - {name for name, (role, _) in _NAMES.items() if role in map(role_of, around)}
    for key, value in unread:
        if (found := _doubtful(key, value, let_be, absent)) is None:
            continue
        if _NUMBER.fullmatch(found[-1]):
            raise InputError(f"{found[-1]} stands alone, as if after a decimal comma; write numbers like 1.5.")
        close = get_close_matches(plain(found[-1]), absent, n=1, cutoff=0.8) if len(found) == 1 else []
        raise InputError(
            f"{'.'.join(found)[:80]!r} may hold a lens, a size or a transform, and it is not read"
            + (f"; did you mean {_NAMES[close[0]][1]}? If not," if close else ". If it does, rename it; if not,")
            + " remove it. A rig file has distortion, distortion_model, width and height, and for a transform "
            "camera_from_lidar or lidar_from_camera, which say which way it goes."
        )


def _doubtful(key: str, value: Any, let_be: set[str], absent: Collection[str]) -> list[str] | None:
    """The path to a key that should not be skipped."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", key[:200])).lower()
    if _NUMBER.fullmatch(key) and value == "":
        return [key]
    if plain(key) in let_be or is_blank(value) or _STATISTIC.search(words):
        return None
    named = bool(_GEOMETRY.search(words.removeprefix("pixel pitch")))
    if not named and _NOTE.search(words):
        return None
    named = named or bool(role_of(key) or _PERHAPS_GEOMETRY.search(words))
    if isinstance(value, dict) and "data" in value:
        value = value["data"]
    mappings = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    if mappings:
        inner = (_doubtful(*pair, let_be, absent) for mapping in mappings for pair in mapping.items())
        if found := next(filter(None, inner), None):
            return [key, *found]
        return [key] if _GEOMETRY.search(words) else None
    items = [word.lower() for word in words_in(value)]
    numbers = [word for word in items if _NUMBER.fullmatch(word)]
    if len(numbers) * 2 > len(items):
        if not re.search("[1-9]", "".join(number.partition("e")[0] for number in numbers)):
            return None
        doubtful = named or 2 <= len(numbers) <= 16 or bool(_resembles(plain(key)) & set(absent))
    elif _KIND_OF_THING.search(words):
        doubtful = bool(LENS_NAME.search(text := " ".join(items)) or re.fullmatch(r"[mc]m|(milli|centi)met\w+", text))
        doubtful = (doubtful and "depth" not in words) or "distortion" in words
    else:
        doubtful = named and bool(re.match(r"true|yes|pickled|an array|\d+ ?[x×] ?\d", " ".join(items)))
    return [key] if doubtful else None


@lru_cache(4096)
def _resembles(key: str) -> set[str]:
    alike = [name for name in _NAMES if name[:1] == key[:1] and abs(len(name) - len(key)) < 3]
    return set(get_close_matches(key, alike, cutoff=0.8)) if len(key) > 3 else set()
