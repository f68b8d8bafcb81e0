"""All that a stream remembers. Its size follows the frame's, and not the number of frames."""

from typing import NamedTuple

import numpy as np

from depthloom.inference.stream.view import View
from depthloom.models.base import Job
from depthloom.motion.scans import Trail
from depthloom.ops.steady import Estimate


class Memory(NamedTuple):
    """The last frame. No array is changed once it is here."""

    job: Job
    view: View
    frames: int
    estimate: Estimate
    lean: np.ndarray | None  # see `lag.leaning`
    points: np.ndarray  # N×4: measurements in the camera's frame, newest first, and the relative error of their way
    picture: np.ndarray | None
    stamp: float | None
    world_from_camera: np.ndarray | None
    trail: Trail | None
