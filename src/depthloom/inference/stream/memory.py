"""All that a stream remembers. Its size follows the frame's, and not the number of frames."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.ops.steady import Estimate

# It rises whenever a field changes its meaning.
VERSION = 1


@dataclass(frozen=True, eq=False)
class Memory:
    """The last frame. No array is changed once it is here."""

    kind: np.ndarray  # the job and the view; a frame of another kind starts afresh
    frames: int
    depth: np.ndarray
    error: np.ndarray
    count: np.ndarray
    sky: np.ndarray
    points: np.ndarray  # N×4: measurements in the camera's frame, newest first, and the relative error of their way
    picture: np.ndarray | None
    lean: np.ndarray | None  # how far the measurements lay from the history, on a coarse grid
    stamp: float | None
    world_from_camera: np.ndarray | None
    scans: np.ndarray | None  # the odometry's trail
    scan_step: np.ndarray | None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.depth, self.error, self.count, self.sky)

    def to_arrays(self) -> dict[str, np.ndarray]:
        values = {"version": VERSION, **vars(self)}
        return {name: np.asarray(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Memory":
        values: dict[str, Any] = {name: np.array(array) for name, array in arrays.items()}
        names = {field.name: "None" in str(field.type) for field in fields(cls)}
        missing = [name for name, is_optional in names.items() if not is_optional and name not in values]
        if not np.array_equal(values.pop("version", 0), VERSION) or missing or set(values) - set(names):
            raise InputError("the saved history is not one that this version of depthloom wrote; start the run again.")
        values = dict.fromkeys(names) | {name: a if a.ndim else a.item() for name, a in values.items()}
        return cls(**values)
