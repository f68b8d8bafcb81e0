"""The columns and rows of zeros that pad a shrunken depth map, as RealSense's decimation does to multiples of 4.

They show nothing of the view. Stretching them over it would move the far side by up to three of the map's pixels.
"""

from typing import NamedTuple

import numpy as np

from depthloom.geometry.calibration import Size

_MULTIPLE = 4


class Content(NamedTuple):
    size: Size  # of the map without its padding
    covered: Size  # the part of the view that this shows


def find_content(depth: np.ndarray, view: Size) -> Content | None:
    """What …×H×W `depth` holds of a picture of size `view`, or None unless it is padded."""
    height, width = depth.shape[-2:]
    if height % _MULTIPLE or width % _MULTIPLE or view[1] <= width:
        return None
    for factor in range(2, 9):
        rows, columns = view[0] // factor, view[1] // factor
        fits = (
            0 <= height - rows < _MULTIPLE and 0 <= width - columns < _MULTIPLE and (rows, columns) != (height, width)
        )
        if fits and _is_padding(depth, rows, columns):
            return Content((rows, columns), (rows * factor, columns * factor))

    def misfit(size: Size) -> float:
        return abs(size[0] * view[1] / (size[1] * view[0]) - 1)

    # Under a picture of another size, only the aspect ratio tells.
    sizes = [(height - down, width - across) for down in range(_MULTIPLE) for across in range(_MULTIPLE)]
    best = min((size for size in sizes if _is_padding(depth, *size)), key=misfit)
    return Content(best, view) if misfit((height, width)) > max(3 * misfit(best), 1 / width) else None


def _is_padding(depth: np.ndarray, rows: int, columns: int) -> bool:
    return not depth[..., rows:, :].any() and not depth[..., columns:].any()
