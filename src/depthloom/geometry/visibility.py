"""Pixels of a depth map that lie on no surface that the camera sees."""

import math
from functools import reduce

import cv2
import numpy as np

NEARER = 1.15  # a point this many times nearer belongs to another surface


def hidden_points(sparse: np.ndarray) -> np.ndarray:
    """Points with a much nearer neighbour in each of the four quadrants around them.

    A slanted plane always recedes in one quadrant, so it keeps its points; so does the background beside an edge.
    """
    nearness = np.divide(1, sparse, out=np.zeros_like(sparse), where=sparse > 0)
    return np.asarray((sparse > 0) & (reduce(np.minimum, quadrant_maxima(nearness)) > NEARER * nearness))


def quadrant_maxima(sparse: np.ndarray) -> list[np.ndarray]:
    """For each pixel, the greatest value in four windows that lie around it as a pinwheel and reach the next points."""
    down, across = _neighbour_reach(sparse > 0)
    padded = np.pad(sparse, ((down, down), (across, across)))
    greatest = cv2.dilate(padded, np.ones((down, across), np.uint8), anchor=(0, 0))  # of the window that starts there
    height, width = sparse.shape
    corners = (0, 1), (down, 0), (down + 1, across), (1, across + 1)
    return [greatest[top : top + height, left : left + width] for top, left in corners]


def _neighbour_reach(measured: np.ndarray) -> tuple[int, int]:
    """How far to look, in rows and columns, to find a neighbour: scan lines lie further apart than their points."""
    rows, columns = np.nonzero(measured)
    spacing = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / len(rows)))
    strips = columns // spacing
    order = np.lexsort((rows, strips))
    gaps = np.diff(rows[order])[np.diff(strips[order]) == 0]
    gaps = gaps[gaps > 1] if spacing > 2 else gaps
    line_gap = math.ceil(np.percentile(gaps, 75)) if gaps.size else 0
    return max(line_gap, spacing) + 1, spacing + 1
