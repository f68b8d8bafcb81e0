"""A frame's two halves: what is recalled before the model runs, and what is remembered after it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.inference.arrays import describe
from depthloom.inference.stream.estimates import filtered
from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.odometry import Moment, Odometry
from depthloom.inference.stream.points import MOST_POINTS
from depthloom.inference.stream.recalling import Recalled, recall
from depthloom.inference.stream.view import SHORTEST_SIDE, View
from depthloom.models.base import Job
from depthloom.motion.scans import Trail
from depthloom.ops.steady import Estimate
from depthloom.result import Result

_IN_A_ROW = 4  # so many fresh starts are no accident


class Step(NamedTuple):
    job: Job
    view: View
    calibration: Calibration | None
    moment: Moment
    picture: np.ndarray | None
    trail: Trail | None
    recalled: Recalled | None  # None for a fresh start


@dataclass
class History:
    """Only `finish` changes the memory, so a frame that fails leaves it as it was."""

    max_gap: float
    memory: Memory | None = None
    odometry: Odometry = field(default_factory=Odometry)
    calibration: Calibration | None = None  # the last frame's
    fresh_starts: int = 0  # in a row, without the first frame's

    def begin(
        self, job: Job, view: View, calibration: Calibration | None, moment: Moment, image: Any, measured: np.ndarray
    ) -> Step:
        memory = self.memory
        if memory is not None and view.is_like(memory.view, 0):
            view = memory.view  # which has its rays already
        if memory is not None and not (job == memory.job and moment.follows(memory, self.max_gap)):
            memory = None
        if memory is not None and calibration is self.calibration and memory.view.size != view.size:
            raise InputError(
                f"this frame is {describe(view.size)}, and those before it were {describe(memory.view.size)}. Give "
                "each camera a Stream of its own, or call reset() when the size changes."
            )
        if min(view.size) < SHORTEST_SIDE:
            return Step(job, view, calibration, moment, None, None, None)
        memory = memory if memory is not None and view.is_like(memory.view) else None
        picture = view.picture(image)
        new_from_old, trail = self.odometry.step(memory, moment, calibration)
        recalled = None if memory is None else recall(memory, view, new_from_old, picture, measured)
        return Step(job, view, calibration, moment, picture, trail, recalled)

    def finish(self, step: Step, result: Result, points: np.ndarray) -> Estimate:
        """`result` is the model's, and `points` are the frame's own."""
        recalled = step.recalled
        estimate, lean = filtered(result, recalled, step.view)
        self.fresh_starts = self.fresh_starts + 1 if recalled is None and self.memory is not None else 0
        if self.fresh_starts == _IN_A_ROW:
            warn(f"history starts afresh frame after frame, so it does not help: {self._obstacle(step)}", stacklevel=1)
        self.calibration = step.calibration
        self.memory = Memory(
            step.job,
            step.view,
            1 if recalled is None else recalled.memory.frames + 1,
            estimate,
            lean,
            points if recalled is None else np.concatenate((points, recalled.points))[:MOST_POINTS],
            step.picture,
            step.moment.stamp,
            step.moment.world_from_camera,
            step.trail,
        )
        return estimate

    def _obstacle(self, step: Step) -> str:
        assert self.memory is not None
        if not step.moment.follows(self.memory, self.max_gap):
            return f"each stamp must be later than the last, by {self.max_gap:g} at most. Are they in seconds?"
        if step.job != self.memory.job or not step.view.is_like(self.memory.view):
            return "the call or the camera keeps changing. Give each a Stream of its own."
        if min(step.view.size) < SHORTEST_SIDE:
            return f"a frame needs {SHORTEST_SIDE} pixels a side."
        return "no frame fits the one before it. Check their order, and that poses and depth have one unit."
