"""How a frame becomes a test: what a method is given, and what it is scored against."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from depthloom.captures.frame import Frame, shows_same_view, size_of
from depthloom.captures.lines import FULL_LINES
from depthloom.errors import InputError
from depthloom.evaluation import thinning
from depthloom.geometry.calibration import Calibration, Size
from depthloom.metrics import SMALLEST_TRUTH

Generator = np.random.Generator


@dataclass(frozen=True)
class Case:
    image: np.ndarray | None
    depth: np.ndarray
    truth: np.ndarray  # 0 where not scored
    outliers: np.ndarray | None = None  # the measurements that were falsified
    whole: np.ndarray | None = None  # the map that `truth` is a part of, if it is only a part
    uncut: Size | None = None  # the frame's size, if its bottom and right were cut off
    camera: Calibration | None = None  # of the truth's grid
    name: str = ""  # the frame's
    setting: str = ""
    is_from_integers: bool = False  # whether the sensor's depth was stored so

    @property
    def size(self) -> tuple[int, int]:
        return self.truth.shape[0], self.truth.shape[1]

    @property
    def view(self) -> Size:
        return self.uncut or self.size

    @property
    def surface(self) -> np.ndarray:
        """The best depth there is, scored or not."""
        return self.truth if self.whole is None else self.whole

    @property
    def can_be_scored(self) -> bool:
        return bool(self.depth.any() and (self.truth > SMALLEST_TRUTH).any())

    @property
    def density(self) -> float:
        """Measurements for each output pixel."""
        return np.count_nonzero(self.depth) / self.truth.size


def as_measured(frame: Frame, generator: Generator) -> Case:
    if frame.depth is None or frame.truth is None:
        raise InputError("it needs both the sensor's depth and ground truth; try points-500, holdout or holes.")
    return Case(frame.image, frame.depth, frame.truth)


def points(frame: Frame, generator: Generator, count: int) -> Case:
    """Points of the truth; without truth, points of the sensor's depth, scored on the others."""
    sparse = thinning.random_points(frame.best_depth, count, generator)
    return _held_out(frame, sparse) if frame.truth is None else Case(frame.image, sparse, frame.truth)


def falsified_points(frame: Frame, generator: Generator, count: int, share: float) -> Case:
    """The same points as `points`, with `share` of them drawn anew between the frame's nearest and farthest depth."""
    case = points(frame, generator, count)
    outliers = thinning.random_points(case.depth, round(share * np.count_nonzero(case.depth)), generator) > 0
    depth, known = case.depth.copy(), frame.best_depth[frame.best_depth > 0]
    if outliers.any():
        depth[outliers] = generator.uniform(known.min(), known.max(), outliers.sum())
    return replace(case, depth=depth, outliers=outliers)


def lines(frame: Frame, generator: Generator, count: int) -> Case:
    if frame.depth is None or frame.lines is None:
        raise InputError("it has no LiDAR lines to tell apart; they need a scan, or a sparse depth map with --calib.")
    sparse = frame.depth * (frame.lines % (FULL_LINES // count) == 0)
    if frame.truth is not None:
        return Case(frame.image, sparse, frame.truth)
    if count == FULL_LINES:
        raise InputError("without ground truth, all 64 lines leave nothing to score; try lines-32 or holdout.")
    return _held_out(frame, sparse)


def most_points(frame: Frame, generator: Generator, share: float) -> Case:
    depth = frame.measured
    kept = thinning.random_points(depth, int(share * np.count_nonzero(depth)), generator)
    return _held_out(replace(frame, depth=depth), kept)


def holes(frame: Frame, generator: Generator, share: float) -> Case:
    depth = frame.measured
    return _held_out(replace(frame, depth=depth), depth * ~thinning.blobs(depth.shape, share, generator))


def noisy(frame: Frame, generator: Generator, factor: int) -> Case:
    if factor not in frame.shrunk or frame.truth is None:
        raise InputError(f"it needs the benchmark's own x{factor}.png beside truth.png; try shrink-{factor}.")
    return Case(frame.image, frame.shrunk[factor], frame.truth)


def shrunk(frame: Frame, generator: Generator, factor: int) -> Case:
    """The bottom and right edges are cut to a multiple of `factor`."""
    height, width = (side // factor * factor for side in frame.best_depth.shape)
    if not height or not width:
        raise InputError(f"it is under {factor} pixels across; choose a smaller factor.")
    truth = frame.best_depth[:height, :width]
    return with_image(Case(frame.image, thinning.shrink(truth, factor), truth, uncut=size_of(frame.best_depth)))


def with_image(case: Case) -> Case:
    """With the image on the truth's grid. A phone's is larger than its depth."""
    if case.image is None or size_of(case.image) == case.size:
        return case
    if not shows_same_view(size_of(case.image), case.view):
        raise InputError(
            f"its image ({case.image.shape[1]}×{case.image.shape[0]}) and the depth to score "
            f"({case.view[1]}×{case.view[0]}) differ in size and in shape; crop them to one view, or give --no-image."
        )
    image = cv2.resize(case.image, case.view[::-1], interpolation=cv2.INTER_AREA)
    return replace(case, image=image[: case.size[0], : case.size[1]].copy())


def thinned(case: Case, generator: Generator, share: float) -> Case:
    """The same test from `share` of its measurements."""
    if case.depth.shape != case.size:
        return replace(case, depth=thinning.shrink(case.depth, share**-0.5), outliers=None)
    count = max(round(share * np.count_nonzero(case.depth)), 1)
    return replace(case, depth=thinning.random_points(case.depth, count, generator), outliers=None)


def _held_out(frame: Frame, kept: np.ndarray) -> Case:
    assert frame.depth is not None
    scored = frame.depth if frame.lines is None else thinning.visible(frame.depth)
    return Case(frame.image, kept, scored * (kept == 0), whole=scored)
