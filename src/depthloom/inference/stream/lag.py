"""Noticing a change too slow to show in one frame: noise leans another way each time, and a change the same way."""

import cv2
import numpy as np

from depthloom.inference.stream.changes import falling
from depthloom.inference.stream.view import View
from depthloom.ops.steady import Passage

BLOCK = 8  # in cells
RATE = 0.3
# The squared mean of the gaps, over their mean square, at which the history's weight is 1 and 0. Noise gives 0.18.
LAG = (0.3, 0.7)


def leaning(lean: np.ndarray | None, passage: Passage, view: View, depth: np.ndarray, error: np.ndarray) -> np.ndarray:
    """For each block, the running mean and mean square of how far the new `depth` lies from the history."""
    some = np.s_[::2, ::2]
    gap = np.log(view.on_cells(depth)[some] / (passage.was[some] * passage.gain[some]))
    gap = (gap / (3 * view.on_cells(error)[some] + 0.01)).clip(-1, 1) * passage.trust[some]
    gap = cv2.resize(gap, [-(-side // BLOCK) for side in view.cells[::-1]], interpolation=cv2.INTER_AREA)
    now = np.dstack((gap, gap * gap))
    return RATE * now if lean is None else lean + RATE * (now - lean)


def promptness(lean: np.ndarray, view: View) -> np.ndarray:
    """For each cell, from 1 down to 0 where the history lags."""
    steady, whole = (cv2.blur(each, (3, 3)) for each in (lean[..., 0] ** 2, lean[..., 1]))
    return cv2.resize(falling(steady / (whole + 1e-5), *LAG), view.cells[::-1])
