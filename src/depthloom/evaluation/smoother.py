"""The fast global smoother (Min et al. 2014): OpenCV's where its build has one, and otherwise the same in Numba."""

from collections.abc import Callable

import cv2
import numpy as np

from depthloom.jit import cached_jit

ROUNDS, ATTENUATION = 3, 0.25
Filter = Callable[[np.ndarray], np.ndarray]


def global_smoother(guide: np.ndarray, strength: float, contrast: float) -> Filter:
    """A filter for float32 maps. It does not cross steps in the 8-bit `guide` that are well over `contrast`."""
    create = getattr(getattr(cv2, "ximgproc", None), "createFastGlobalSmootherFilter", None)
    if create is not None:
        return create(guide, strength, contrast).filter
    colours = np.atleast_3d(guide).astype(np.float32)
    down, across = (np.exp(-np.linalg.norm(np.diff(colours, axis=axis), axis=2) / contrast) for axis in (0, 1))
    across = across.T.copy()

    def smooth(values: np.ndarray) -> np.ndarray:
        for index in range(ROUNDS):
            for links in (across, down):
                values = np.array(values.T, np.float32, order="C")
                _solve_columns(values, links * np.float32(strength * ATTENUATION**index))
        return values

    return smooth


@cached_jit
def _solve_columns(values: np.ndarray, links: np.ndarray) -> None:
    """In place, the u that minimises Σ (uᵢ − valuesᵢ)² + linksᵢ (uᵢ₊₁ − uᵢ)² down each column, by elimination."""
    height, width = values.shape
    share = np.zeros_like(values)
    for y in range(height):
        for x in range(width):
            above, below = links[y - 1, x] if y else 0.0, links[y, x] if y < height - 1 else 0.0
            pivot = 1 + above * (1 - share[y - 1, x]) + below
            share[y, x], values[y, x] = below / pivot, (values[y, x] + above * values[y - 1, x]) / pivot
    for y in range(height - 2, -1, -1):
        for x in range(width):
            values[y, x] += share[y, x] * values[y + 1, x]
