"""What the last frame has to say about a new one: how the camera moved, and which parts still hold."""

from dataclasses import replace
from typing import NamedTuple
from warnings import warn

import cv2
import numpy as np

from depthloom.geometry.lengths import is_implausibly_far
from depthloom.geometry.projection import land
from depthloom.inference.stream.carrying import carry
from depthloom.inference.stream.changes import judge
from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.points import Landed, lifted, still_there, worth_adding
from depthloom.inference.stream.view import View
from depthloom.motion.fitting import Evidence, fitted
from depthloom.motion.pictures import Tracks, tracked
from depthloom.motion.surfaces import touching
from depthloom.ops.steady import Passage

# A step is a jump if it turns by this many radians, or goes this share of the way to the scene.
JUMP_TURN, JUMP_SHIFT = np.radians(45), 0.5
# A carried camera turns about a point that is under this many metres away, and over this many millimetres.
PIVOT = 10
# The share of its weight that an estimate loses by being moved: by a pose, and by a step from skewed scans.
FORGETTING, SCAN_FORGETTING = 0.3, 0.7
# A step is judged on this many measurements, and a misfit under this share is as good as none.
JUDGES, CLOSE = 1000, 0.002
CONTACTS = 500  # the measurements to which a step is fitted


class Recalled(NamedTuple):
    memory: Memory
    passage: Passage
    parallax: float
    motion: float  # from 0 for a still view, to 1 for one that has moved by a pixel or more
    points: np.ndarray  # all that are still there
    landed: Landed  # those of them that the model is given


def recall(
    memory: Memory, view: View, new_from_old: np.ndarray | None, picture: np.ndarray | None, measured: np.ndarray
) -> Recalled | None:
    """None after a jump. `measured` is on the view's pixels."""
    if new_from_old is not None and _is_jump(new_from_old, memory.estimate.depth):
        return None
    if new_from_old is not None and _is_in_another_unit(new_from_old, memory.estimate.depth):
        warn("the depth seems to be in millimetres and the poses in metres; history needs one unit.", stacklevel=1)
    is_posed = new_from_old is not None
    forgetting = FORGETTING
    if new_from_old is not None and memory.trail is not None:  # it comes from the scans
        new_from_old, forgetting = _aligned(memory, view, new_from_old, picture, measured), SCAN_FORGETTING
    elif len(memory.points) or not is_posed:  # an estimate alone fades too soon for a pose's error to build up
        new_from_old = _best_step(memory, view, new_from_old, picture, measured)
    if new_from_old is not None and abs(new_from_old - np.eye(4)).max() < 1e-9:
        new_from_old = None
    passage, parallax = carry(memory, view, new_from_old)
    if (verdict := judge(memory, passage, view, picture, measured, is_posed)) is None:
        return None
    kept = still_there(memory, view, new_from_old, passage, verdict)
    motion = min(float(np.mean(abs(passage.across[::4, ::4]) + abs(passage.down[::4, ::4]))), 1)
    trust = verdict.trust * verdict.is_clear * np.float32(1 - forgetting * motion)
    return Recalled(
        memory, passage._replace(trust=trust), parallax, motion, kept.points, worth_adding(kept, view, measured)
    )


def _best_step(
    memory: Memory, view: View, given: np.ndarray | None, picture: np.ndarray | None, measured: np.ndarray
) -> np.ndarray | None:
    """The pictures refine a `given` step, or stand in for one."""
    start = np.eye(4) if given is None else given
    if (tracks := _tracks(memory, view, start, picture)) is None:
        return given
    step = fitted(start, [tracks], float(np.median(tracks.points[:, 2])), is_guess=given is None)
    return step if tracks.prefer(step, start) and _fits_better(step, start, memory, view, measured) else given


def _aligned(
    memory: Memory, view: View, rough: np.ndarray, picture: np.ndarray | None, measured: np.ndarray
) -> np.ndarray:
    """A `rough` step, fitted to the new measurements and the pictures together."""
    depth, error = view.on_cells(memory.estimate.depth), view.on_cells(memory.estimate.error)
    points = lifted(measured, view, CONTACTS)[:, :3]
    evidence: list[Evidence] = [touching(rough, points, depth, error, view.rays, view.cell_camera)]
    if (tracks := _tracks(memory, view, rough, picture)) is not None:
        evidence.append(tracks)
    return fitted(rough, evidence, float(np.median(depth[::7, ::7])), is_guess=True)


def _tracks(memory: Memory, view: View, step: np.ndarray, picture: np.ndarray | None) -> Tracks | None:
    if memory.picture is None or picture is None or view.camera is None:
        return None
    old, new = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (memory.picture, picture))
    depth, error = view.on_cells(memory.estimate.depth), view.on_cells(memory.estimate.error)
    return tracked(step, old, new, depth, error, view.cell_camera)


def _fits_better(step: np.ndarray, other: np.ndarray, memory: Memory, view: View, measured: np.ndarray) -> bool:
    """Whether it takes the new measurements closer to the last estimate. A picture may be late, or a rig askew."""
    assert view.camera is not None
    points, misfits = lifted(measured, view, JUDGES)[:, :3], np.full((2, JUDGES), np.nan)
    for misfit, new_from_old in zip(misfits, (step, other), strict=True):
        inside, pixels, z = land(points, replace(view.camera, camera_from_lidar=np.linalg.inv(new_from_old)))
        misfit[inside] = abs(np.log(z / memory.estimate.depth[pixels[:, 1], pixels[:, 0]]))
    ours, theirs = np.log(misfits[:, np.isfinite(misfits).all(0)] + CLOSE).sum(1)
    return bool(ours < theirs)


def _is_jump(step: np.ndarray, depth: np.ndarray) -> bool:
    return bool(_turn(step) > JUMP_TURN or np.linalg.norm(step[:3, 3]) > JUMP_SHIFT * np.median(depth[::7, ::7]))


def _is_in_another_unit(step: np.ndarray, depth: np.ndarray) -> bool:
    return bool(1e-3 < np.linalg.norm(step[:3, 3]) < PIVOT * _turn(step)) and is_implausibly_far(depth[::7, ::7])


def _turn(step: np.ndarray) -> float:
    return float(np.arccos(np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1)))
