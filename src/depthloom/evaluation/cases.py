"""How a frame becomes a test: what a method is given, and what it is scored against."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.evaluation import thinning
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.hidden import unoccluded
from depthloom.geometry.maps import Size, size_of
from depthloom.geometry.spin import FULL_LINES
from depthloom.metrics import SMALLEST_TRUTH


@dataclass(frozen=True)
class Case:
    image: np.ndarray | None
    depth: np.ndarray
    truth: np.ndarray  # 0 where not scored
    outliers: np.ndarray | None = None  # the measurements that were replaced by random depths
    whole: np.ndarray | None = None  # the map that `truth` is a part of, if it is only a part
    uncut: Size | None = None  # the frame's size, if its bottom and right were cut off
    camera: Calibration | None = None  # of the truth's grid
    frame: Frame = field(default_factory=Frame)  # as it was read
    setting: str = ""

    @property
    def size(self) -> Size:
        return size_of(self.truth)

    @property
    def frame_size(self) -> Size:
        return self.uncut or self.size

    @property
    def surface(self) -> np.ndarray:
        """The best depth there is, scored or not."""
        return self.truth if self.whole is None else self.whole

    @property
    def can_be_scored(self) -> bool:
        return bool(self.depth.any() and (self.truth > SMALLEST_TRUTH).any())

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """From `frame_size` to `size`."""
        return pixels[: self.size[0], : self.size[1]]


def as_measured(frame: Frame, rng: Generator) -> Case:
    if frame.depth is None or frame.truth is None:
        raise InputError("it needs both the sensor's depth and ground truth; try points-500, holdout or holes.")
    return Case(frame.image, frame.depth, frame.truth)


def points(frame: Frame, rng: Generator, count: int) -> Case:
    """Points of the truth; without truth, points of the sensor's depth, scored on the others."""
    sparse = thinning.random_points(frame.best_depth, count, rng)
    return _held_out(frame, sparse) if frame.truth is None else Case(frame.image, sparse, frame.truth)


def points_with_outliers(frame: Frame, rng: Generator) -> Case:
    """The points of points-500, with 2 % of them drawn anew between the frame's nearest and farthest depth."""
    case = points(frame, rng, 500)
    outliers = thinning.random_points(case.depth, round(0.02 * np.count_nonzero(case.depth)), rng) > 0
    depth, known = case.depth.copy(), frame.best_depth[frame.best_depth > 0]
    if outliers.any():
        depth[outliers] = rng.uniform(known.min(), known.max(), outliers.sum())
    return replace(case, depth=depth, outliers=outliers)


def lines(frame: Frame, rng: Generator, count: int) -> Case:
    if frame.depth is None or frame.lines is None:
        raise InputError("it has no LiDAR lines to tell apart; they need a scan, or a sparse depth map with --calib.")
    sparse = frame.depth * (frame.lines % (FULL_LINES // count) == 0)
    if frame.truth is not None:
        return Case(frame.image, sparse, frame.truth)
    if count == FULL_LINES:
        raise InputError("without ground truth, all 64 lines leave nothing to score; try lines-32 or holdout.")
    return _held_out(frame, sparse)


def holdout(frame: Frame, rng: Generator) -> Case:
    return _held_out(frame, thinning.random_points(frame.measured, int(0.9 * np.count_nonzero(frame.measured)), rng))


def holes(frame: Frame, rng: Generator) -> Case:
    return _held_out(frame, frame.measured * ~thinning.blobs(size_of(frame.measured), 0.15, rng))


def noisy(frame: Frame, rng: Generator, factor: int) -> Case:
    if factor not in frame.shrunk or frame.truth is None:
        raise InputError(f"it needs the benchmark's own x{factor}.png beside truth.png; try shrink-{factor}.")
    return Case(frame.image, frame.shrunk[factor], frame.truth)


def shrunk(frame: Frame, rng: Generator, factor: int) -> Case:
    """The bottom and right edges are cut to a multiple of `factor`."""
    height, width = (side // factor * factor for side in frame.best_depth.shape)
    if not height or not width:
        raise InputError(f"it is under {factor} pixels across; choose a smaller factor.")
    truth = frame.best_depth[:height, :width]
    return Case(frame.image, thinning.shrink(truth, factor), truth, uncut=size_of(frame.best_depth))


def thinned(case: Case, rng: Generator, share: float) -> Case:
    """The same test from `share` of its measurements."""
    if case.depth.shape != case.size:
        return replace(case, depth=thinning.shrink(case.depth, share**-0.5), outliers=None)
    count = max(round(share * np.count_nonzero(case.depth)), 1)
    return replace(case, depth=thinning.random_points(case.depth, count, rng), outliers=None)


def _held_out(frame: Frame, given: np.ndarray) -> Case:
    """Scored on the measurements that are not `given`."""
    scored = frame.measured if frame.lines is None else unoccluded(frame.measured)
    return Case(frame.image, given, scored * (given == 0), whole=scored)
