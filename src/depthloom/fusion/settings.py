"""What the user asks of the mesh. Each field is the command-line option of the same name; None suits the scene."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from depthloom.errors import InputError
from depthloom.pipeline.settings import UncertaintyLimit

FusedJob = Literal["complete", "denoise", "upsample", "none"]


@dataclass(frozen=True)
class Meshing:
    output: Path
    voxel: float | None = None
    max_depth: float | None = None
    max_uncertainty: UncertaintyLimit | None = None
    job: FusedJob | None = None
    prior: str | None = None
    history: bool = False
    trust_poses: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        for flag, length in (("--voxel", self.voxel), ("--max-depth", self.max_depth)):
            if length is not None and not 1e-9 < length < 1e9:
                raise InputError(f"{flag} {length:g} is not a length; give a positive number of metres.")
