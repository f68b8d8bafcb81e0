"""Which size of picture a calibration describes."""

from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, Size

# How far the principal point lies from the middle, as a share of the frame.
DOUBTFUL, OUTSIDE = 0.15, 0.5


def fit(calibration: Calibration, sizes: list[Size]) -> Calibration:
    """Settle which of `sizes` a calibration describes. Where it does not say, its principal point shows."""
    if calibration.size is None:
        size = min(sizes, key=lambda size: _off_centre(calibration, size))
        remedy = "State its width and height in a rig file."
    else:
        size = calibration.size if calibration.size in sizes else sizes[0]
        remedy = "Check the size that it states, and --raw or --rectified."
    fitted = calibration.fitted(size)
    x, y = fitted.intrinsics[:2, 2]
    doubt = (
        f"the principal point ({x:.4g}, {y:.4g}) is far from the middle of this {size[1]}×{size[0]} frame, so the "
        f"calibration may be for another size. {remedy}"
    )
    # A stated size may be that of a crop, whose principal point can lie anywhere.
    if calibration.size is None and _off_centre(fitted, size) > OUTSIDE:
        raise InputError(doubt)
    if _off_centre(fitted, size) > DOUBTFUL:
        warn(doubt, stacklevel=1)
    return fitted


def implied_size(calibration: Calibration) -> Size:
    x, y = calibration.intrinsics[:2, 2]
    return calibration.size or (round(2 * y + 1), round(2 * x + 1))


def _off_centre(calibration: Calibration, size: Size) -> float:
    return float(abs((calibration.intrinsics[1::-1, 2] + 0.5) / np.array(size) - 0.5).max())
