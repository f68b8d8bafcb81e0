"""What the user wants of the node. Each field is the option, and the ROS parameter, of the same name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from depthloom.captures.inputs import TOLERANCE
from depthloom.errors import InputError
from depthloom.pipeline.settings import Outputs, UncertaintyLimit

LAUNCH_FILE = Path(__file__).with_name("depthloom_launch.py")
MAX_WAIT = 0.1  # seconds that a measurement waits for its picture


@dataclass(frozen=True)
class Settings:
    job: Literal["complete", "denoise", "upsample"] = "complete"
    model: str | None = None
    device: str | None = None
    threads: int | None = None
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    history: bool = True
    fixed_frame: str | None = None
    calib: Path | None = None
    camera: str | None = None
    rectified: bool | None = None
    unit: float | None = None
    size: tuple[int, int] | None = None
    deskew: bool = True
    drop_hidden: bool = False
    keep_measured: bool = False
    tolerance: float = TOLERANCE
    max_wait: float = MAX_WAIT
    picture_stamp: bool = False
    max_uncertainty: UncertaintyLimit | None = None
    cloud: bool = False
    cloud_voxel: float | None = None
    cloud_normals: bool = False

    def __post_init__(self) -> None:
        needs = {
            "camera": (self.calib, "calib"),
            "cloud_voxel": (self.cloud, "cloud"),
            "cloud_normals": (self.cloud, "cloud"),
            "keep_measured": (self.job == "complete", "the job complete"),
            "drop_hidden": (self.job == "complete", "the job complete"),
            "size": (self.job != "denoise", "the job complete or upsample"),
        }
        for name, (is_met, what) in needs.items():
            if getattr(self, name) and not is_met:
                raise InputError(f"{name} has an effect only with {what}; give that, or leave {name} out.")
        for name in ("tolerance", "max_wait", "cloud_voxel"):
            if not 0 <= (getattr(self, name) or 0) <= 10:
                raise InputError(f"{name} is {getattr(self, name):g}; give seconds or metres, from 0 to 10.")

    @property
    def outputs(self) -> Outputs:
        """Those of a command that would write the same cloud."""
        return Outputs(
            Path(),
            max_uncertainty=self.max_uncertainty,
            cloud_voxel=self.cloud_voxel or None,
            cloud_normals=self.cloud_normals,
        )
