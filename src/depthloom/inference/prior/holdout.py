"""Which points to hide from the model, so that its errors there are like its errors in the frame's real gaps."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

FOLDS = 4
FEWEST_CELLS = 16
# With this many cells, two folds tell enough. With half as many, the second can be spent on wider gaps.
MANY_CELLS = 160


def gaps(kept: np.ndarray) -> np.ndarray:
    """Each pixel's distance to the nearest point."""
    return cv2.distanceTransform((~kept).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def hidden_sets(kept: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Up to `FOLDS` sets of flat indices, each with the number of square cells that it empties.

    Points hidden one by one would be given away by their neighbours on a scan line or in a dense map.
    """
    points = np.flatnonzero(kept)
    narrow, wide = (_cells(points, kept.shape[1], 2 * gap) for gap in np.percentile(gaps(kept)[~kept], (25, 75)))
    for fold in range(min(FOLDS, len(points))):
        cells = wide if fold % 2 and narrow.max() >= MANY_CELLS / 2 else narrow
        if fold < 2 or cells.max() < MANY_CELLS:
            yield points[cells % FOLDS == fold], len(range(fold, cells.max() + 1, FOLDS))


def _cells(points: np.ndarray, width: int, side: float) -> np.ndarray:
    """Each point's cell, numbered in a fixed random order. Cells shrink until there are enough to learn from."""
    rows, columns = np.divmod(points, width)
    side = math.ceil(side)
    while True:
        names, cells = np.unique(rows // side * width + columns // side, return_inverse=True)
        if len(names) >= min(len(points), FEWEST_CELLS):
            return np.random.default_rng(0).permutation(len(names))[cells]
        side = max(1, side * 2 // 3)
