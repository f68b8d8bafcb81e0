"""The evaluation protocols. A protocol is a list of settings; a setting turns a frame into a test `Case`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.evaluation import SMALLEST_TRUTH
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.hidden import unoccluded
from depthloom.geometry.maps import Size, is_dense, pillow_resize, resize_image, scaled, size_of
from depthloom.geometry.spin import FULL_LINES
from depthloom.inference import DEFAULT_MODELS

_LINE_COUNTS = (4, 8, 16, 32, 64)
_POINT_COUNTS = (20, 50, 200, 500, 2000, 10000)
_NOISE = 0.005  # the relative error of a simulated stereo camera, at the median depth
_FIXED_SETTINGS = {
    "outliers": ("points-500", "outliers"),
    "middlebury-noisy": ("noisy-2", "noisy-4"),
    "middlebury-clean": ("shrink-2", "shrink-4"),
}
# The ablations in the ATGV-Net paper's noisy Middlebury table: CNN alone, CNN with untrained solver, and full model.
_SOLVER_MODELS = [
    name
    for network, whole in (("atgv-cnn-x2", "atgv-x2"), ("atgv-cnn", "atgv"), ("atgv-lite", "atgv-lite"))
    for name in (f"{network}:no-solver", f"{network}:untrained-solver", whole)
]


@dataclass(frozen=True)
class Case:
    """One frame's test: the `image` and `depth` that a method is given, and the `truth` that it is scored against."""

    image: np.ndarray | None
    depth: np.ndarray
    truth: np.ndarray  # 0 where not scored
    outliers: np.ndarray | None = None  # a mask of the pixels of `depth` that were replaced by random depths
    full_truth: np.ndarray | None = None  # `truth` before the input pixels and masked-out pixels were zeroed
    uncropped: Size | None = None  # the frame's original size, if its bottom and right edges were cropped off
    camera: Calibration | None = None  # the intrinsics at the resolution of `truth`
    frame: Frame = field(default_factory=Frame)  # the source frame, before the setting was applied
    setting: str = ""

    @property
    def size(self) -> Size:
        return size_of(self.truth)

    @property
    def frame_size(self) -> Size:
        return self.uncropped or self.size

    @property
    def surface(self) -> np.ndarray:
        """All the true depth, scored or not, to find edges and normals in."""
        return self.truth if self.full_truth is None else self.full_truth

    @property
    def can_be_scored(self) -> bool:
        return bool(self.depth.any() and (self.truth > SMALLEST_TRUTH).any())

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[: self.size[0], : self.size[1]]


@dataclass(frozen=True)
class Setting:
    name: str
    description: str
    make: Callable[[Frame, Generator], Case]
    job: str = "complete"  # under "denoise", completion models are scored too
    holds_out: bool = True  # whether some of the data's depth is withheld from the method
    is_random: bool = True


@dataclass(frozen=True)
class Protocol:
    name: str
    settings: Sequence[Setting]
    uses_image: bool = True
    models: Sequence[str] = ()  # the models to score without --model; if empty, the job's default model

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
    """Build the protocol `name`, or the default one. `frame` is a sample that shows which depth and truth exist."""
    name = name or default_protocol(frame)
    names: Sequence[str] = _FIXED_SETTINGS.get(name, [name])
    if name == "density":
        most = max(np.count_nonzero(frame.best_depth) / 2, _POINT_COUNTS[0])
        names = [f"points-{count}" for count in _POINT_COUNTS if count <= most]
    elif name == "lines":
        names = [f"lines-{count}" for count in _LINE_COUNTS if count < 64 or frame.truth is not None]
    settings, models = [_setting(each, frame) for each in names], _SOLVER_MODELS if name == "middlebury-noisy" else []
    if settings[0].job == "denoise":
        models = [DEFAULT_MODELS["complete"], DEFAULT_MODELS["denoise"]]
    return Protocol(name, settings, not name.startswith("middlebury"), models)


def _setting(name: str, frame: Frame) -> Setting:
    numbered = re.fullmatch(r"([a-z]+)-([1-9][0-9]{0,8})", name)
    same_size_job = "denoise" if is_dense(frame.measured) else "complete"
    match (numbered[1], int(numbered[2])) if numbered else (name, None):
        case "sensor", None:
            job = same_size_job if frame.measured.shape == frame.best_depth.shape else "upsample"
            words = "the sensor's depth, against ground truth"
            return Setting(name, words, _as_measured, job, holds_out=False, is_random=False)
        case "points", int(count):
            has_truth = frame.truth is not None
            words = "points of the truth, against all of it" if has_truth else "measured points, against the rest"
            return Setting(name, f"{count} random {words}", partial(_points, count=count))
        case "outliers", None:
            return Setting(name, "the same points, 2 % of them replaced by random depths", _points_with_outliers)
        case "lines", int(count) if count in _LINE_COUNTS:
            kept = "every LiDAR line" if count == 64 else f"one LiDAR line in {64 // count}"
            words = f"{kept}, against {'the other lines' if frame.truth is None else 'ground truth'}"
            return Setting(name, words, partial(_lines, count=count), holds_out=count < 64, is_random=False)
        case "holdout", None:
            return Setting(name, "90 % of the points, against the rest", _holdout)
        case "holes", None:
            return Setting(name, "15 % of the frame cut out in patches and scored", _holes, same_size_job)
        case "camera", None:
            words = f"a simulated stereo camera's noise of {_NOISE:.1%}, and its holes, against the clean depth"
            return Setting(name, words, _camera, "denoise")
        case "noisy", int(factor):
            words, make = f"the benchmark's noisy ×{factor} input", partial(_noisy, factor=factor)
            return Setting(name, words, make, "upsample", holds_out=False, is_random=False)
        case "shrink", int(factor) if factor > 1:
            words = f"shrunk {factor} times with Pillow's anti-aliased bicubic filter, unrounded"
            return Setting(name, words, partial(_shrunk, factor=factor), "upsample", is_random=False)
    raise InputError(
        f"there is no protocol {name!r}; choose from sensor, points-N, lines-N (N is 4, 8, 16, 32 or 64), holdout, "
        "holes, camera, noisy-N, shrink-N, density, lines, outliers, middlebury-noisy, middlebury-clean."
    )


def _as_measured(frame: Frame, rng: Generator) -> Case:
    if frame.depth is None or frame.truth is None:
        raise InputError("it needs both the sensor's depth and ground truth; try points-500, holdout or holes.")
    return Case(frame.image, frame.depth, frame.truth)


def _points(frame: Frame, rng: Generator, count: int) -> Case:
    sparse = random_points(frame.best_depth, count, rng)
    return _held_out(frame, sparse) if frame.truth is None else Case(frame.image, sparse, frame.truth)


def _points_with_outliers(frame: Frame, rng: Generator) -> Case:
    case = _points(frame, rng, 500)
    outliers = random_points(case.depth, round(0.02 * np.count_nonzero(case.depth)), rng) > 0
    depth, known = case.depth.copy(), frame.best_depth[frame.best_depth > 0]
    if outliers.any():
        depth[outliers] = rng.uniform(known.min(), known.max(), outliers.sum())
    return replace(case, depth=depth, outliers=outliers)


def _lines(frame: Frame, rng: Generator, count: int) -> Case:
    if frame.depth is None or frame.lines is None:
        raise InputError("it has no LiDAR lines to tell apart; they need a scan, or a sparse depth map with --calib.")
    sparse = frame.depth * (frame.lines % (FULL_LINES // count) == 0)
    if frame.truth is not None:
        return Case(frame.image, sparse, frame.truth)
    if count == FULL_LINES:
        raise InputError("without ground truth, all 64 lines leave nothing to score; try lines-32 or holdout.")
    return _held_out(frame, sparse)


def _holdout(frame: Frame, rng: Generator) -> Case:
    return _held_out(frame, random_points(frame.measured, int(0.9 * np.count_nonzero(frame.measured)), rng))


def _holes(frame: Frame, rng: Generator) -> Case:
    return _held_out(frame, frame.measured * ~blobs(size_of(frame.measured), 0.15, rng))


def _camera(frame: Frame, rng: Generator) -> Case:
    from depthloom.evaluation.methods import nearest_fill
    from depthloom.synthetic.sensors import camera_holes, stereo

    if not is_dense(truth := frame.best_depth):
        raise InputError("its depth is sparse, and a camera is simulated on a dense map; try holdout or points-500.")
    size = size_of(truth)
    image = (
        np.zeros((*size, 3), np.float32) if frame.image is None else resize_image(frame.image, size) / np.float32(255)
    )
    whole = nearest_fill(truth, None, size)
    noisy = stereo(rng, whole, image, _NOISE) * (camera_holes(rng, whole, image) > 0) * (truth > 0)
    return Case(frame.image, noisy.astype(np.float32), truth)


def _noisy(frame: Frame, rng: Generator, factor: int) -> Case:
    if factor not in frame.shrunk or frame.truth is None:
        raise InputError(f"it needs the benchmark's own x{factor}.png beside truth.png; try shrink-{factor}.")
    return Case(frame.image, frame.shrunk[factor], frame.truth)


def _shrunk(frame: Frame, rng: Generator, factor: int) -> Case:
    """Downsample the depth as input, after cropping its bottom and right edges to a multiple of `factor`."""
    height, width = (side // factor * factor for side in frame.best_depth.shape)
    if not height or not width:
        raise InputError(f"it is under {factor} pixels across; choose a smaller factor.")
    truth = frame.best_depth[:height, :width]
    return Case(frame.image, shrink(truth, factor), truth, uncropped=size_of(frame.best_depth))


def thinned(setting: Setting, share: float) -> Setting:
    """A copy of `setting` whose input keeps only the fraction `share` of its measurements."""

    def make(frame: Frame, rng: Generator) -> Case:
        case = setting.make(frame, rng)
        if case.depth.shape != case.size:
            return replace(case, depth=shrink(case.depth, share**-0.5), outliers=None)
        count = max(round(share * np.count_nonzero(case.depth)), 1)
        return replace(case, depth=random_points(case.depth, count, rng), outliers=None)

    return replace(setting, make=make)


def _held_out(frame: Frame, given: np.ndarray) -> Case:
    """A case with `given` as input, scored on the other measurements, except LiDAR points that may be occluded."""
    scored = frame.measured if frame.lines is None else unoccluded(frame.measured)
    return Case(frame.image, given, scored * (given == 0), full_truth=scored)


def random_points(depth: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Keep `count` of the measured pixels, or all if there are fewer."""
    measured = np.flatnonzero(depth)
    keep = np.zeros(depth.size, bool)
    keep[rng.choice(measured, min(count, len(measured)), replace=False)] = True
    return depth * keep.reshape(depth.shape)


def blobs(size: Size, share: float, rng: Generator) -> np.ndarray:
    """A random mask of irregular patches, each about 1/20 of the frame wide, that cover the fraction `share` of it."""
    coarse, fine = (cv2.resize(rng.normal(size=(cells, cells)), size[::-1]) for cells in (16, 64))
    field = coarse + 0.3 * fine
    return field < np.quantile(field, share)


def shrink(depth: np.ndarray, factor: float) -> np.ndarray:
    """Downsample bicubically. An output pixel is 0 (missing) if the filter touched a missing input pixel."""
    size = scaled(size_of(depth), 1 / factor)
    small, measured = (pillow_resize(each, size, cubic=True) for each in (depth, np.sign(depth)))
    return np.where((np.abs(measured - 1) < 1e-4) & (small > 0), small, np.float32(0))
