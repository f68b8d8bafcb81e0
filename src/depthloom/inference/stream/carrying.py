"""Carrying the last estimate into a new view."""

from typing import NamedTuple

import numpy as np

from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.view import View
from depthloom.ops.splat import splat
from depthloom.ops.steady import Passage

# The relative error that a step adds: this share of the change in depth, and this much for resampling.
STEP_ERROR, RESAMPLING_ERROR = 0.05, 0.001


class Carried(NamedTuple):
    passage: Passage
    parallax: float  # the most that a pixel moves for each unit of inverse depth


def carry(memory: Memory, view: View, new_from_old: np.ndarray | None) -> Carried:
    """A cell that nothing reaches gets no trust. With no step, everything stays in its place."""
    was = np.ascontiguousarray(view.on_cells(memory.estimate.depth))
    if new_from_old is None:
        zeros, ones = np.zeros_like(was), np.ones_like(was)
        return Carried(Passage(zeros, zeros, was, ones, ones, zeros), 0)

    step, camera = new_from_old.astype(np.float32), view.cell_camera
    intrinsics = camera.intrinsics.astype(np.float32)
    # In units of each cell's old depth, so that the third is its gain.
    rays, nearness = view.rays, 1 / was
    x, y, gain = (row[0] * rays[0] + row[1] * rays[1] + row[2] + row[3] * nearness for row in step[:3])
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = x / gain, y / gain
        if not camera.lens.is_ideal:
            x, y = camera.lens.distort(np.stack((x.ravel(), y.ravel())).T).T.astype(np.float32).reshape(2, *was.shape)
        x, y = intrinsics[0, 0] * x + intrinsics[0, 1] * y + intrinsics[0, 2], intrinsics[1, 1] * y + intrinsics[1, 2]
    sources = splat(x, y, gain * was)

    height, width = view.cells
    across, down = np.arange(width, dtype=np.float32) - x, np.arange(height, dtype=np.float32)[:, None] - y
    lost, sources = sources < 0, sources.astype(np.intp)
    across, down, was, gain = (field.take(sources) for field in (view.cell * across, view.cell * down, was, gain))
    across[lost], down[lost], gain[lost] = 0, 0, 1
    drift = STEP_ERROR * abs(gain - 1) + RESAMPLING_ERROR * np.minimum(abs(across) + abs(down), 1)
    sideways = np.hypot(*step[:2, 3]) + 0.25 * abs(step[2, 3]) * width / intrinsics[0, 0]
    parallax = view.cell * intrinsics[0, 0] * sideways
    return Carried(Passage(across, down, was, gain, (~lost).astype(np.float32), drift), float(parallax))
