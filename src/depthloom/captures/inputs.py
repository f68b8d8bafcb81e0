"""The options that describe a capture. The command line and `open_capture` both derive theirs from `Inputs`."""
# ruff: noqa: RUF009 (`option` returns a dataclass field)

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

# What frames are prepared for. "score" means evaluation or training, which also need ground truth and LiDAR lines.
Job = Literal["read", "complete", "denoise", "upsample", "project", "score"]
MAP_JOBS = ("denoise", "upsample")  # these take a dense map, and no scan
Split = Literal["train", "val", "selection", "test"]

TOLERANCE = 0.05  # the default limit, in seconds, on the difference between paired stamps


def option(help: str, default: Any = None, **metadata: Any) -> Any:
    """A dataclass field that is also an option. `metadata` may give the command line its `metavar`, `flags`, `min`."""
    return field(default=default, metadata={"help": help, **metadata})


def flag(name: str) -> str:
    return "--rectified or --raw" if name == "rectified" else f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Inputs:
    """None means "not given". An option's `needs` completes the error "does not apply: it needs ..."."""

    source: Path = option("A file, a folder of frames, a bag, or another capture.", MISSING, metavar="INPUT")
    image: list[Path] | None = option(
        "The camera's image, a folder of them, or none. Repeat for several cameras.", metavar="PATH"
    )
    calib: Path | None = option("A calibration file, or a folder with one for each frame.")
    camera: list[str] | None = option(
        "Which camera of the calibration. KITTI's default is 2. May be repeated.", metavar="NAME", needs="a calibration"
    )
    rectified: bool | None = option(
        "Which images these are, if the calibration describes both.",
        flags=("--rectified/--raw",),
        needs="a calibration",
    )
    fov: float | None = option("Field of view across the width, where there is no calibration.", metavar="DEGREES")
    poses: Path | None = option("The camera's poses: KITTI's, TUM's or 4×4 lines, or a folder of them.", metavar="FILE")
    unit: float | None = option("Of the input: mm, kitti, tum, or metres per step.", metavar="UNIT")
    size: tuple[int, int] | None = option("The output's size.", metavar="WxH")
    key: str | None = option(
        "Which array or channel, in a file that holds several.", metavar="NAME", needs="files of several arrays"
    )
    exif: Literal["auto", "apply", "ignore"] = option(
        "Whether the image's EXIF rotation brings it onto the depth.", "auto", needs="image files"
    )
    drop_hidden: bool = option("Drop scan points that the camera cannot see.", False, needs="scans")
    deskew: bool | None = option(
        "Move a sweep's points to the moment of the picture.", flags=("--deskew/--no-deskew",), needs="scans"
    )
    confidence: Path | None = option("A confidence map or mask for the depth, or a folder of them. 0 is ignored.")
    min_confidence: float | None = option(
        "Ignore depth of lower confidence; 0 keeps it all.", metavar="N", min=0, needs="--confidence"
    )
    depth_topic: list[str] | None = option(
        "Bags: the cloud or depth image. Repeat to merge LiDARs.", metavar="TOPIC", needs="a bag"
    )
    image_topic: list[str] | None = option(
        "Bags: the image topic, or none. Repeat for several cameras.", metavar="TOPIC", needs="a bag"
    )
    info_topic: list[str] | None = option(
        "Bags: the CameraInfo topic of each image.", metavar="TOPIC", needs="a bag, without --calib or --fov"
    )
    tolerance: float | None = option(
        "The most that paired stamps may differ: 0.05 by default.", metavar="SECONDS", min=0, needs="stamps to pair by"
    )
    split: Split | None = option("Which part of a divided data set.", needs="a divided data set")

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, without `source`."""
        values = ((each, getattr(self, each.name)) for each in fields(Inputs)[1:])
        return {each.name: value for each, value in values if value not in (each.default, [])}


@dataclass(frozen=True)
class Query(Inputs):
    """The request passed to a format module: the user's options, and what the caller needs from the frames."""

    needs_truth: bool = False  # list the ground truth too, and refuse any file that lacks its partner
    needs_maps: bool = False  # if a recording has both depth maps and scans, take the maps

    @property
    def is_calibrated(self) -> bool:
        return self.calib is not None or self.fov is not None

    @property
    def max_gap(self) -> float:
        return TOLERANCE if self.tolerance is None else self.tolerance

    # With several cameras, each gets its own Query, so `camera` and `image` hold at most one item here.
    @property
    def camera_name(self) -> str | None:
        return self.camera[0] if self.camera else None

    @property
    def image_path(self) -> Path | None:
        return self.image[0] if self.image else None

    @property
    def drops_images(self) -> bool:
        return self.image == [Path("none")] and not Path("none").exists()
