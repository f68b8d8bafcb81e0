"""Earlier measurements, which join a sparse frame's own before the model sees them."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.geometry.calibration import Size
from depthloom.geometry.projection import land
from depthloom.inference.arrays import Depth
from depthloom.inference.stream.changes import Verdict, earlier_pixels
from depthloom.inference.stream.frames import as_plane, like
from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.view import View
from depthloom.ops.steady import Passage

NO_POINTS = np.empty((0, 4), np.float32)
MOST_POINTS = 12_000
# A frame in which more than these, or this share, are measured keeps no points: its estimate says as much.
DENSE = 0.1
# Points stay this many cells from newer ones. Any closer, and their small differences would pass for slopes.
SPACING = 2
# A point that is this far behind the estimate in its place is hidden. One before it is a thin thing that was missed.
HIDDEN = 0.1
# A point is worth keeping while its error is under this much for each cell between it and a new one.
WORTH, MOST_ERROR = 0.005, 0.05
# Fewer than this share of the frame's own gain little, and unsettle the model where it has to guess.
LEAST_GAIN = 0.4
AGEING = 0.0002
LEAST_TRUST = 0.5


class Landed(NamedTuple):
    points: np.ndarray  # N×4, as `Memory` holds them
    rows: np.ndarray
    columns: np.ndarray

    def where(self, chosen: np.ndarray | slice) -> "Landed":
        return Landed(*(each[chosen] for each in self))

    def on_grid(self, view: View, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Their rows and columns on another grid of the same view."""
        rows, columns = (
            (2 * at + 1) * new // (2 * old) for at, new, old in zip(self[1:], size, view.size, strict=True)
        )
        return rows, columns


def lifted(measured: np.ndarray, view: View, most: int = MOST_POINTS) -> np.ndarray:
    """A map's points. With no camera, each is (column, row, depth)."""
    at = np.flatnonzero(measured > 0)
    at = at[:: -(-len(at) // most) or 1]
    points = np.zeros((len(at), 4), np.float32)
    points[:, 1], points[:, 0] = np.divmod(at, view.size[1])
    points[:, 2] = measured.take(at)
    if view.camera is not None:
        inverse = np.linalg.inv(view.camera.intrinsics)
        points[:, :2] = view.camera.lens.undistort(points[:, :2] @ inverse[:2, :2].T + inverse[:2, 2]) * points[:, 2:3]
    return points


def worth_keeping(measured: np.ndarray, view: View) -> np.ndarray:
    is_dense = np.count_nonzero(measured > 0) > min(DENSE * measured.size, MOST_POINTS)
    return NO_POINTS if is_dense else lifted(measured, view)


def joined(given: Depth, landed: Landed, view: View) -> Any:
    """The frame's own points and the earlier ones, in the form of `given`."""
    both, at = as_plane(given.values).copy(), landed.on_grid(view, given.size)
    both[at] = np.where(both[at] > 0, both[at], landed.points[:, 2])
    return like(given, both)


def still_there(
    memory: Memory, view: View, new_from_old: np.ndarray | None, passage: Passage, verdict: Verdict
) -> Landed:
    """The remembered points that are in view, unchanged and not hidden, with the `offset` that the new ones show."""
    landed = _moved(memory.points, view, new_from_old)
    points, rows, columns = landed
    cells = view.cell_of(rows, columns)
    surface = memory.estimate.depth.take(earlier_pixels(passage, view, rows, columns, cells)) * passage.gain.take(cells)
    is_there = (
        (verdict.trust.take(cells) > LEAST_TRUST)
        & verdict.is_clear.take(cells)
        & (points[:, 2] < (1 + HIDDEN) * surface)
    )
    points[:, 3] += passage.drift.take(cells) + AGEING
    points[:, 2 if view.camera is None else 0 : 3] *= 1 + verdict.offset.take(cells)[:, None]
    return landed.where(is_there & (points[:, 3] < MOST_ERROR))


def worth_adding(landed: Landed, view: View, measured: np.ndarray) -> Landed:
    """Those that no newer one outdoes."""
    if not len(landed.points):
        return landed
    at, empty = np.flatnonzero(measured > 0), np.ones(view.cells, np.uint8)
    empty.put(view.cell_of(*np.divmod(at, view.size[1])), 0)
    room = cv2.distanceTransform(empty, cv2.DIST_L1, 3, dstType=cv2.CV_8U).take(view.cell_of(*landed[1:]))
    landed = landed.where((room >= SPACING) & (landed.points[:, 3] < WORTH * room))
    side = SPACING * view.cell
    squares = landed.rows // side * view.size[1] + landed.columns // side
    newest = np.unique(squares, return_index=True)[1]
    return landed.where(newest if len(newest) >= LEAST_GAIN * len(at) else slice(0))


def _moved(points: np.ndarray, view: View, new_from_old: np.ndarray | None) -> Landed:
    points = points.copy()
    if view.camera is None:
        return Landed(points, points[:, 1].astype(np.intp), points[:, 0].astype(np.intp))
    if new_from_old is not None:
        points[:, :3] = points[:, :3] @ new_from_old[:3, :3].T + new_from_old[:3, 3]
    inside, pixels, _ = land(points[:, :3], view.camera)
    return Landed(points[inside], pixels[:, 1], pixels[:, 0])
