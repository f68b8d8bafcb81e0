"""A camera's lens, from whichever keys name its model and hold its coefficients."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.lens import Lens, lens_model
from depthloom.io.calibration.entry import Entry, agreed, numbers
from depthloom.io.calibration.keys import COEFFICIENTS, LENS_NAME, is_blank, plain, words_in

_REALSENSE_MODELS = ("none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady", "kb4")
_NO_LENS = ("none", "rectified")
_SAYS_NOTHING = ("", "null", "pinhole", "simplepinhole", "perspective")
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def read_lens(entry: Entry) -> Lens:
    names = _model_names(entry)
    listed = [(key, _listed(key, value)) for key, value in entry.take("distortion") if not is_blank(value)]
    named = {key: number for key in COEFFICIENTS if (number := entry.number(key)) is not None}
    distorts = any(named.values()) or any(values.any() for _, values in listed)
    models = set()
    for name in names:
        if plain(name) in _NO_LENS and distorts:
            raise InputError(f"its lens model is {name!r}, yet it has distortion coefficients; remove either.")
        # With no coefficients, RealSense's variants of the Brown-Conrady model are pinholes like any other.
        if plain(name) not in _NO_LENS and (distorts or not plain(name).endswith("brownconrady")):
            models.add(lens_model(name))
    if "equidistant" in models and len(models) > 1:
        raise InputError(f"it names different lens models ({', '.join(names)}); keep one.")
    is_fisheye = "equidistant" in models
    if named:
        listed.append((", ".join(named), _ordered(named, is_fisheye, entry.spells("mu"))))
    length = max((len(values) for _, values in listed), default=0)
    found = agreed([(key, np.pad(values, (0, length - len(values)))) for key, values in listed])
    if found is None or not distorts:
        return Lens(max(models, default="plumb_bob"), (0.0,) * 8)
    if length == 4 and not models and "projection_matrix" not in entry:  # ROS's default is plumb_bob
        raise InputError("four distortion coefficients fit both plumb_bob and equidistant; add distortion_model.")
    if not is_fisheye and length > 5 and found[5:].any() and "plumbbob" not in map(plain, names):
        models = {"rational_polynomial"}
    return Lens(
        max(models, default="rational_polynomial" if length > 5 and not named else "plumb_bob"), tuple(found.tolist())
    )


def _model_names(entry: Entry) -> list[str]:
    names = [str(value or "").strip() for _, value in entry.take("distortion_model")]
    is_named = any(names)
    for _, value in entry.take("camera_model"):  # the lens's model, or a product such as D435
        name = str(value or "").strip()
        if LENS_NAME.search(name) or not (is_named or re.search(r"[A-Za-z].*[\d ]", name[:80])):
            names.append(name)
    names += [str(value) for _, value in entry.take("camera_type") if LENS_NAME.search(str(value))]
    if entry.spells("ppx"):
        by_number = {str(number): name for number, name in enumerate(_REALSENSE_MODELS)}
        names = [re.sub(r"(?i)^(rs2_)?distortion[._]", "", by_number.get(name, name)) for name in names]
    for key, value in entry.take("fisheye"):
        if str(value).lower() not in _TRUTH:
            raise InputError(f"{key} must be 0 or 1, not {str(value)[:40]!r}.")
        if _TRUTH[str(value).lower()]:
            names.append("equidistant")
        elif not any(map(LENS_NAME.search, names)) or key == "fisheye_model":
            names.append("opencv")
    return [name for name in names if plain(name) not in _SAYS_NOTHING]


def _listed(key: str, value: Any) -> np.ndarray:
    for whole, fraction in pairwise(words_in(value)):
        if re.fullmatch(r"[-+]?\d+", whole) and re.fullmatch(r"0*[1-9]\d*", fraction):
            raise InputError(
                f"{key} seems to have a decimal comma, in {whole},{fraction}; write its coefficients with points, as "
                f"in {whole}.{fraction} for one or {whole}.0, {fraction}.0 for two."
            )
    return numbers(key, value)


def _ordered(named: dict[str, float], is_fisheye: bool, counts_from_two: bool) -> np.ndarray:
    """Coefficients that have a key each, in OpenCV's order. Camodocal calls a fisheye's k2 to k5."""
    order: tuple[str, ...] = COEFFICIENTS if {"k5", "k6"} <= named.keys() else COEFFICIENTS[:5]
    if is_fisheye:
        order = ("k2", "k3", "k4", "k5") if counts_from_two else ("k1", "k2", "k3", "k4")
    if ("p1" in named) != ("p2" in named) and not is_fisheye:
        raise InputError("p1 and p2 go together, and one is missing; add it.")
    for key in named:
        if named[key] and key not in order:
            raise InputError(
                f"{key} has no place in a lens of {', '.join(order)}. A fisheye needs distortion_model: equidistant, "
                "and a rational lens k4, k5 and k6; other models are not supported."
            )
    return np.array([named.get(key, 0.0) for key in order])
