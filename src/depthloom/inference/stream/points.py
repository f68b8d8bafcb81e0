"""Earlier measurements, which join a sparse frame's own before the model sees them.

Points are N×4, as `StreamFrame.lifted` gives them. Their pixels are flat indices on the new frame's grid.
"""

import cv2
import numpy as np

from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
from depthloom.inference.stream.changes import SceneChanges, earlier_pixels
from depthloom.inference.stream.frame import CellGrid, StreamFrame
from depthloom.ops.temporal import CellFlow

# A frame with more measurements than these, or than this share of its pixels, keeps none: its estimate says as much.
MOST_POINTS, MOST_SHARE = 12_000, 0.1
SPACING = 2  # cells from any newer point. Any closer, and their small differences would pass for slopes
HIDDEN = 0.1  # a point this share behind the estimate is hidden. One in front of it is a thin thing that was missed
AGEING, MOST_ERROR = 0.0002, 0.05  # the relative error that each frame adds to a point, and at which it is dropped
ERROR_PER_CELL = 0.005  # a point is added while its error is under this, times its distance from a new one
LEAST_GAIN = 0.4  # fewer than this share of the frame's own gain little, and unsettle the model where it must guess


def own_points(frame: StreamFrame) -> np.ndarray:
    """Those of its measurements that later frames may use."""
    is_sparse = len(frame.measured_at) <= min(MOST_SHARE * frame.measured.size, MOST_POINTS)
    return frame.lifted(MOST_POINTS) if is_sparse else np.empty((0, 4), np.float32)


def moved_points(
    old: StreamFrame, grid: CellGrid, step: np.ndarray | None, flow: CellFlow, changes: SceneChanges
) -> tuple[np.ndarray, np.ndarray]:
    """The old points that are still in view, unchanged and not hidden, in the new frame; and their pixels."""
    points = old.points.copy()
    if grid.camera is None:
        places = points[:, :2].astype(np.intp)
    else:
        if step is not None:
            points[:, :3] = apply(step, points[:, :3])
        inside, places, _ = land(points[:, :3], grid.camera)
        points = points[inside]
    cells = grid.cell_of(pixels := places[:, 1] * grid.size[1] + places[:, 0])
    surface = old.state.depth.take(earlier_pixels(flow, grid, pixels, cells)) * flow.gain.take(cells)
    kept = (changes.trust.take(cells) > 0.5) & changes.is_clear.take(cells) & (points[:, 2] < (1 + HIDDEN) * surface)
    points[:, 3] += flow.drift.take(cells) + AGEING
    points[:, 2 if grid.camera is None else 0 : 3] *= 1 + changes.offset.take(cells)[:, None]  # along their rays
    kept &= points[:, 3] < MOST_ERROR
    return points[kept], pixels[kept]


def worth_adding(new: StreamFrame, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The indices of the old `points` that fill the new frame's gaps, with no newer one close by."""
    grid, is_empty = new.grid, np.ones(new.grid.cells, np.uint8)
    is_empty.put(grid.cell_of(new.measured_at), 0)
    distance = cv2.distanceTransform(is_empty, cv2.DIST_L1, 3, dstType=cv2.CV_8U).take(grid.cell_of(pixels))
    apart = np.flatnonzero((distance >= SPACING) & (points[:, 3] < ERROR_PER_CELL * distance))
    (rows, columns), side = np.divmod(pixels[apart], grid.size[1]), SPACING * grid.cell
    newest = apart[np.unique(rows // side * grid.size[1] + columns // side, return_index=True)[1]]
    return newest if len(newest) >= LEAST_GAIN * len(new.measured_at) else newest[:0]
