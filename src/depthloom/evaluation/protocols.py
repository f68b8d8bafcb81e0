"""The named protocols. Each has one or more settings, and a setting makes a test of every frame."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.evaluation import cases
from depthloom.geometry.maps import is_dense

_LINE_COUNTS = (4, 8, 16, 32, 64)
_POINT_COUNTS = (20, 50, 200, 500, 2000, 10000)
_FIXED_SETTINGS = {
    "outliers": ("points-500", "outliers"),
    "middlebury-noisy": ("noisy-2", "noisy-4"),
    "middlebury-clean": ("shrink-2", "shrink-4"),
}
# The rows of the ATGV-Net paper's noisy table: the network alone, with an untrained solver, and trained with it.
_SOLVER_MODELS = [
    name
    for network, whole in (("atgv-cnn-x2", "atgv-x2"), ("atgv-cnn", "atgv"), ("atgv-lite", "atgv-lite"))
    for name in (f"{network}:no-solver", f"{network}:untrained-solver", whole)
]


@dataclass(frozen=True)
class Setting:
    name: str
    description: str
    make: Callable[[Frame, np.random.Generator], cases.Case]
    job: str = "complete"
    holds_out: bool = True  # whether the data has depth that a method is not given
    is_random: bool = True


@dataclass(frozen=True)
class Protocol:
    name: str
    settings: Sequence[Setting]
    uses_image: bool = True
    models: Sequence[str] = ()  # scored where the user names none; empty for the job's default

    @property
    def job(self) -> str:
        return self.settings[0].job


def default_protocol(frame: Frame) -> str:
    if frame.shrunk:
        return f"noisy-{4 if 4 in frame.shrunk else min(frame.shrunk)}"
    if frame.depth is None:
        return "points-500"
    if frame.truth is not None:
        return "sensor"
    if frame.image is not None and frame.image.shape[:2] != frame.depth.shape and is_dense(frame.depth):
        return "shrink-2"
    if frame.lines is not None:
        return "lines-32"
    return "holes" if is_dense(frame.depth) else "holdout"


def find_protocol(name: str | None, frame: Frame) -> Protocol:
    """By default, one that suits. `frame` is typical of the data: it shows the job, and whether there is truth."""
    name = name or default_protocol(frame)
    names: Sequence[str] = _FIXED_SETTINGS.get(name, [name])
    if name == "density":
        most = max(np.count_nonzero(frame.best_depth) / 2, _POINT_COUNTS[0])
        names = [f"points-{count}" for count in _POINT_COUNTS if count <= most]
    elif name == "lines":
        names = [f"lines-{count}" for count in _LINE_COUNTS if count < 64 or frame.truth is not None]
    models = _SOLVER_MODELS if name == "middlebury-noisy" else []
    return Protocol(name, [_setting(each, frame) for each in names], not name.startswith("middlebury"), models)


def _setting(name: str, frame: Frame) -> Setting:
    numbered = re.fullmatch(r"([a-z]+)-([1-9][0-9]{0,8})", name)
    match (numbered[1], int(numbered[2])) if numbered else (name, None):
        case "sensor", None:
            job = "complete" if frame.measured.shape == frame.best_depth.shape else "upsample"
            words = "the sensor's depth, against ground truth"
            return Setting(name, words, cases.as_measured, job, holds_out=False, is_random=False)
        case "points", int(count):
            has_truth = frame.truth is not None
            words = "points of the truth, against all of it" if has_truth else "measured points, against the rest"
            return Setting(name, f"{count} random {words}", partial(cases.points, count=count))
        case "outliers", None:
            return Setting(name, "the same points, 2 % of them replaced by random depths", cases.points_with_outliers)
        case "lines", int(count) if count in _LINE_COUNTS:
            kept = "every LiDAR line" if count == 64 else f"one LiDAR line in {64 // count}"
            words = f"{kept}, against {'the other lines' if frame.truth is None else 'ground truth'}"
            return Setting(name, words, partial(cases.lines, count=count), holds_out=count < 64, is_random=False)
        case "holdout", None:
            return Setting(name, "90 % of the points, against the rest", cases.holdout)
        case "holes", None:
            return Setting(name, "15 % of the frame cut out in patches and scored", cases.holes)
        case "noisy", int(factor):
            words, make = f"the benchmark's noisy ×{factor} input", partial(cases.noisy, factor=factor)
            return Setting(name, words, make, "upsample", holds_out=False, is_random=False)
        case "shrink", int(factor) if factor > 1:
            words = f"shrunk {factor} times with Pillow's anti-aliased bicubic filter, unrounded"
            return Setting(name, words, partial(cases.shrunk, factor=factor), "upsample", is_random=False)
    raise InputError(
        f"there is no protocol {name!r}; choose from sensor, points-N, lines-N (N is 4, 8, 16, 32 or 64), holdout, "
        "holes, noisy-N, shrink-N, density, lines, outliers, middlebury-noisy, middlebury-clean."
    )
