"""The named protocols: each is one or more ways to make a test of every frame."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from depthloom.captures.frame import Frame, is_dense
from depthloom.errors import InputError
from depthloom.evaluation import cases, published

LINE_COUNTS = (4, 8, 16, 32, 64)
POINT_COUNTS = (20, 50, 200, 500, 2000, 10000)
NAMES = (
    "sensor, points-N, lines-N (N is 4, 8, 16, 32 or 64), holdout, holes, noisy-N, shrink-N, "
    "density, lines, outliers, middlebury-noisy, middlebury-clean"
)
SOLVER_ROWS = (
    "atgv-cnn-x2:no-solver",
    "atgv-cnn-x2:untrained-solver",
    "atgv-x2",
    "atgv-cnn:no-solver",
    "atgv-cnn:untrained-solver",
    "atgv",
    "atgv-lite:no-solver",
    "atgv-lite:untrained-solver",
    "atgv-lite",
)


@dataclass(frozen=True)
class Setting:
    name: str
    description: str
    make: Callable[[Frame, np.random.Generator], cases.Case]
    holds_out: bool = True  # whether the data has depth that a method is not given
    is_random: bool = True


@dataclass(frozen=True)
class Protocol:
    name: str
    job: str
    settings: Sequence[Setting]
    models: Sequence[str] = ()  # scored where the user names none; empty for the job's default
    uses_image: bool = True
    published: Mapping[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)  # method, setting, scene

    def thinned(self, setting: Setting, shares: Sequence[float]) -> "Protocol":
        """One setting, from ever smaller shares of its input."""

        def thin(frame: Frame, generator: np.random.Generator, share: float) -> cases.Case:
            return cases.thinned(setting.make(frame, generator), generator, share)

        settings = [Setting(f"{share:.1%} of the input", "", partial(thin, share=share)) for share in shares]
        return replace(self, settings=settings, published={})


def default_protocol(frame: Frame) -> str:
    """The protocol that suits data of which `frame` is typical."""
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


def find_protocol(name: str, frame: Frame) -> Protocol:
    """The protocol called `name`. `frame` is typical of the data: it shows the job, and whether there is truth."""
    numbered = re.fullmatch(r"([a-z]+)-([1-9][0-9]{0,8})", name)
    kind, number = (numbered[1], int(numbered[2])) if numbered else (name, None)
    match kind, number:
        case "sensor", None:
            enlarges = frame.depth is not None and frame.depth.shape != frame.best_depth.shape
            description = "the sensor's depth, against ground truth"
            setting = Setting(name, description, cases.as_measured, holds_out=False, is_random=False)
            return Protocol(name, "upsample" if enlarges else "complete", [setting])
        case "points", int(count):
            return Protocol(name, "complete", [_points(count, frame)])
        case "density", None:
            most = np.count_nonzero(frame.best_depth) / 2
            counts = [count for count in POINT_COUNTS if count <= most] or [POINT_COUNTS[0]]
            return Protocol(name, "complete", [_points(count, frame) for count in counts])
        case "outliers", None:
            make = partial(cases.falsified_points, count=500, share=0.02)
            setting = Setting("outliers", "the same points, 2 % of them replaced by random depths", make)
            return Protocol(name, "complete", [_points(500, frame), setting])
        case "lines", int(count) if count in LINE_COUNTS:
            return Protocol(name, "complete", [_lines(count, frame)])
        case "lines", None:
            counts = [count for count in LINE_COUNTS if count < 64 or frame.truth is not None]
            return Protocol(name, "complete", [_lines(count, frame) for count in counts])
        case "holdout", None:
            setting = Setting(name, "90 % of the points, against the rest", partial(cases.most_points, share=0.9))
            return Protocol(name, "complete", [setting])
        case "holes", None:
            setting = Setting(name, "15 % of the frame cut out in patches and scored", partial(cases.holes, share=0.15))
            return Protocol(name, "complete", [setting])
        case "noisy", int(factor):
            return Protocol(name, "upsample", [_noisy(factor)])
        case "shrink", int(factor) if factor > 1:
            return Protocol(name, "upsample", [_shrink(factor)])
        case "middlebury-noisy", None:
            return Protocol(name, "upsample", [_noisy(2), _noisy(4)], SOLVER_ROWS, False, published.NOISY_MIDDLEBURY)
        case "middlebury-clean", None:
            return Protocol(name, "upsample", [_shrink(2), _shrink(4)], (), False, published.CLEAN_MIDDLEBURY)
    raise InputError(f"there is no protocol {name!r}; choose from {NAMES}.")


def _points(count: int, frame: Frame) -> Setting:
    source = "measured points, against the rest" if frame.truth is None else "points of the truth, against all of it"
    return Setting(f"points-{count}", f"{count} random {source}", partial(cases.points, count=count))


def _lines(count: int, frame: Frame) -> Setting:
    kept = "every LiDAR line" if count == 64 else f"one LiDAR line in {64 // count}"
    against = "the other lines" if frame.truth is None else "ground truth"
    make = partial(cases.lines, count=count)
    return Setting(f"lines-{count}", f"{kept}, against {against}", make, holds_out=count < 64, is_random=False)


def _noisy(factor: int) -> Setting:
    make = partial(cases.noisy, factor=factor)
    return Setting(f"noisy-{factor}", f"the benchmark's noisy ×{factor} input", make, holds_out=False, is_random=False)


def _shrink(factor: int) -> Setting:
    description = f"shrunk {factor} times with Pillow's anti-aliased bicubic filter, unrounded"
    return Setting(f"shrink-{factor}", description, partial(cases.shrunk, factor=factor), is_random=False)
