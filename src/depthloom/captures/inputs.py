"""What a user says about a capture. Each field is the command-line option of the same name; None is "not given"."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

# What the frames are for. "score" is evaluation and training, which also want the truth and the LiDAR's lines.
Job = Literal["read", "complete", "denoise", "upsample", "project", "score"]
MAP_JOBS = ("denoise", "upsample")  # which take a dense map, and no scan
Split = Literal["train", "val", "selection", "test"]

TOLERANCE = 0.05  # seconds between the stamps of a pair


@dataclass(frozen=True)
class Inputs:
    source: Path
    image: list[Path] | None = None
    calib: Path | None = None
    camera: list[str] | None = None
    rectified: bool | None = None
    fov: float | None = None
    poses: Path | None = None
    unit: float | None = None
    size: tuple[int, int] | None = None
    key: str | None = None
    exif: Literal["auto", "apply", "ignore"] = "auto"
    drop_hidden: bool = False
    deskew: bool | None = None
    confidence: Path | None = None
    min_confidence: float | None = None
    depth_topic: list[str] | None = None
    image_topic: list[str] | None = None
    info_topic: list[str] | None = None
    tolerance: float | None = None
    split: Split | None = None

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self)[1:])
        return {field.name: value for field, value in values if value not in (field.default, [])}


def flag(option: str) -> str:
    return "--rectified or --raw" if option == "rectified" else f"--{option.replace('_', '-')}"
