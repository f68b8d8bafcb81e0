"""The options of `depthloom fuse`. Each field is the command-line option of the same name."""

# ruff: noqa: RUF009 (`option` returns a dataclass field, so it is a safe default)
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from depthloom.captures.inputs import option
from depthloom.errors import InputError
from depthloom.pipeline.settings import UncertaintyLimit

FusedJob = Literal["complete", "denoise", "upsample", "none"]


@dataclass(frozen=True)
class Meshing:
    voxel: float | None = option("The side of a voxel. The default suits the scene.", metavar="METRES")
    max_depth: float | None = option("Leave out what is further. The default suits the scene.", metavar="METRES")
    max_uncertainty: UncertaintyLimit | None = option(
        "Leave out less certain pixels: a share of depth (5%), or metres.", metavar="LIMIT"
    )
    job: FusedJob | None = option("What is done to each frame first. The default suits the input.")
    prior: str | None = option("As for complete and denoise.", metavar="PATH|HUB_NAME")
    filler: str | None = option("As for denoise.", metavar="NAME|FILE")
    history: bool = option("Let earlier frames help each frame's depth.", False)
    track: bool = option("Track the camera though the capture has poses. Without any, it is always tracked.", False)
    poses_out: Path | None = option("Save the camera's path in TUM's form.", metavar="FILE.txt")
    trust_poses: bool = option("Use every pose as given, and do not test them against the frames.", False)
    overwrite: bool = option("Replace a file that fuse did not write.", False)

    def __post_init__(self) -> None:
        for flag, length in (("--voxel", self.voxel), ("--max-depth", self.max_depth)):
            if length is not None and not 1e-9 < length < 1e9:
                raise InputError(f"{flag} {length:g} is not a length; give a positive number of metres.")
        if self.prior and self.job in ("upsample", "none"):
            raise InputError(f"--prior helps to complete or denoise, and --job is {self.job}; leave one of them out.")
