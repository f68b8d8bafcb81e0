"""What the last frame has to say about a new one: how the camera moved, and which parts still hold."""

from typing import NamedTuple

import cv2
import numpy as np

from depthloom.inference.stream.carrying import carry
from depthloom.inference.stream.changes import hear_measurements, unchanged_colours
from depthloom.inference.stream.memory import Memory
from depthloom.inference.stream.points import Landed, still_there
from depthloom.inference.stream.view import View
from depthloom.motion.pictures import refined
from depthloom.ops.steady import Passage

# A step is a jump if it turns by this many radians, or goes this share of the way to the scene.
JUMP_TURN, JUMP_SHIFT = np.radians(45), 0.5


class Recalled(NamedTuple):
    memory: Memory
    passage: Passage
    parallax: float
    lean: np.ndarray
    landed: Landed


def recall(
    memory: Memory, view: View, new_from_old: np.ndarray | None, picture: np.ndarray | None, measured: np.ndarray
) -> Recalled | None:
    """None after a jump. `measured` is on the view's pixels."""
    if new_from_old is not None and _is_jump(new_from_old, memory.depth):
        return None
    is_seen = memory.picture is not None and picture is not None
    if memory.picture is not None and picture is not None and view.camera is not None:
        old, new = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (memory.picture, picture))
        given = np.eye(4) if new_from_old is None else new_from_old
        depth, error = view.on_cells(memory.depth), view.on_cells(memory.error)
        new_from_old = refined(given, old, new, depth, error, view.cell_camera, is_guess=new_from_old is None)
    if new_from_old is not None and abs(new_from_old - np.eye(4)).max() < 1e-9:
        new_from_old = None
    passage, parallax = carry(memory, view, new_from_old)
    verdict = hear_measurements(memory, passage, view, measured, is_seen)
    if verdict is None:
        return None
    trust = passage.trust * verdict.trust
    if memory.picture is not None and picture is not None:
        trust *= unchanged_colours(memory.picture, picture, passage, view.cell)
    landed = still_there(memory, view, new_from_old, passage._replace(trust=trust), measured)
    return Recalled(memory, passage._replace(trust=trust * verdict.promptness), parallax, verdict.lean, landed)


def _is_jump(step: np.ndarray, depth: np.ndarray) -> bool:
    turn = np.arccos(np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1))
    return bool(turn > JUMP_TURN or np.linalg.norm(step[:3, 3]) > JUMP_SHIFT * np.median(depth[::7, ::7]))
