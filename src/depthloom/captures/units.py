"""Bringing a capture's files into one unit. A unit is never guessed: without one, integers stay as they are stored."""

from dataclasses import dataclass, replace
from warnings import warn

import numpy as np

from depthloom.captures.frame import is_dense
from depthloom.errors import InputError
from depthloom.geometry.lengths import is_implausibly_far
from depthloom.geometry.scan import Scan
from depthloom.io.depth import DepthMap
from depthloom.io.units import PRESETS, UnknownUnitError

NO_DEPTH = 65535  # as Kinect recordings and others mark a pixel without a measurement
# The nearest pair of the usual units, millimetres and 1/256 m, differ 3.9 times.
UNIT_MISMATCH = 3.0


@dataclass(frozen=True)
class Units:
    """The metres in one step of each kind of file. Files that are to be `compared` need a unit, or must all lack it."""

    integers: float | None
    floats: float | None
    compared: bool = False

    def of_map(self, stored: DepthMap, label: str) -> tuple[np.ndarray, float | None]:
        """The depth, and the metres in a stored step if that is known."""
        values = stored.values
        if not stored.is_integer:
            return values * np.float32(step := self._float_step(label)), step
        if self.integers is None and self.compared and self.floats is not None:
            raise UnknownUnitError(values, f"comparing {label} with files in metres")
        if values.max() == NO_DEPTH:
            values = values * (values < NO_DEPTH)
        return values * np.float32(self.integers or 1), self.integers

    def of_scan(self, scan: Scan, label: str) -> Scan:
        if self.floats in (PRESETS["kitti"], PRESETS["tum"]):
            raise InputError(
                "--unit describes the input, and a scan is not stored in that unit; leave out --unit. To set the "
                "output's, give --out-unit."
            )
        return replace(scan, points=scan.points * self._float_step(label))

    def _float_step(self, label: str) -> float:
        if self.floats is None:
            raise InputError(f"{label} is in metres, and other files are integers of an unknown unit; give --unit.")
        return self.floats


def check_comparable(depth: np.ndarray, truth: np.ndarray, label: str) -> None:
    both = (depth > 0) & (truth > 0) if depth.shape == truth.shape else np.zeros(0, bool)
    if both.any():
        ratio = np.median(truth[both] / depth[both])
    elif is_dense(depth) and is_dense(truth):
        ratio = np.median(truth[truth > 0]) / np.median(depth[depth > 0])
    else:
        return
    if not 1 / UNIT_MISMATCH < ratio < UNIT_MISMATCH:
        raise InputError(f"the truth is about {ratio:.3g} times {label}; check --unit, and save both in the same unit.")


def warn_unless_metres(depth: np.ndarray) -> None:
    if is_implausibly_far(depth):
        warn("most of the depth is beyond 500 m; if the input is in millimetres, give --unit mm.", stacklevel=1)
