"""The node's settings. Each field is both a command-line option and a ROS parameter of the same name."""

# ruff: noqa: RUF009 (`option` gives a field)
from dataclasses import dataclass
from pathlib import Path

from depthloom.captures.inputs import TOLERANCE
from depthloom.errors import InputError
from depthloom.inference import ModelJob
from depthloom.pipeline.settings import Runtime, UncertaintyLimit, option


@dataclass(frozen=True)
class Settings(Runtime):
    job: ModelJob = option("Which command to run.", "complete")
    history: bool = option("Let earlier frames help.", True, flags=("--history/--no-history",))
    fixed_frame: str | None = option("Of the poses: odom, map or world.", metavar="FRAME")
    calib: Path | None = option("A calibration file, in place of CameraInfo.")
    camera: str | None = option("Which camera of that file.", metavar="NAME")
    rectified: bool | None = option("Overrules the image topic's name.", flags=("--rectified/--raw",))
    unit: float | None = option("Of the input, if not REP 118's.", metavar="UNIT")
    size: tuple[int, int] | None = option("The output's size.", metavar="WxH")
    deskew: bool = option("Move a sweep's points to the moment of the picture.", True, flags=("--deskew/--no-deskew",))
    drop_hidden: bool = option("Drop points that the camera cannot see.", False)
    keep_measured: bool = option("Leave measured pixels untouched.", False)
    strength: float = option("Of denoising: under 1 keeps more relief.", 1.0)
    tolerance: float = option("The most that paired stamps may differ.", TOLERANCE, metavar="SECONDS")
    max_wait: float = option("How long a measurement waits for its picture.", 0.1, metavar="SECONDS")
    picture_stamp: bool = option("Give outputs the picture's stamp.", False)
    max_uncertainty: UncertaintyLimit | None = option("The valid mask's limit: 5%, or metres.", metavar="LIMIT")
    unmasked: bool = option("Keep the pixels that are not valid in the depth image.", False)
    cloud: bool = option("Publish a coloured cloud as well.", False)
    cloud_voxel: float | None = option("Keep one point in each such cube.", metavar="METRES")
    cloud_normals: bool = option("Give each point its normal.", False)
    cloud_trust: bool = option("Give each point the fields measured and uncertainty.", False)
    clearance: float = option("How far clearing rays stay from every surface.", 0.2, metavar="METRES")

    def check(self) -> None:
        """Validate the settings. Call it after merging options and ROS parameters, as one may depend on the other."""
        needs = {
            "camera": (self.calib, "calib"),
            "cloud_voxel": (self.cloud, "cloud"),
            "cloud_normals": (self.cloud, "cloud"),
            "cloud_trust": (self.cloud, "cloud"),
            "keep_measured": (self.job == "complete", "the job complete"),
            "drop_hidden": (self.job == "complete", "the job complete"),
            "size": (self.job != "denoise", "the job complete or upsample"),
        }
        for name, (is_met, what) in needs.items():
            if getattr(self, name) and not is_met:
                raise InputError(f"{name} has an effect only with {what}; give that, or leave {name} out.")
        if self.strength != 1 and self.job != "denoise":
            raise InputError("strength has an effect only with the job denoise; give that, or leave strength out.")
        for name in ("tolerance", "max_wait", "cloud_voxel", "clearance"):
            if not 0 <= (getattr(self, name) or 0) <= 10:
                raise InputError(f"{name} is {getattr(self, name):g}; give seconds or metres, from 0 to 10.")
