"""What the user asked for. Each field is the command-line option of the same name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Job = Literal["complete", "upsample", "project"]
DEFAULT_MODELS = {"complete": "dcga-lite", "upsample": "atgv-lite"}


@dataclass(frozen=True)
class UncertaintyLimit:
    amount: float
    is_relative: bool  # a share of each pixel's depth, rather than a depth


@dataclass(frozen=True)
class Inputs:
    source: Path
    image: Path | None = None
    prior: str | None = None
    calib: Path | None = None
    camera: str | None = None
    rectified: bool | None = None
    fov: float | None = None
    unit: float | None = None
    size: tuple[int, int] | None = None
    key: str | None = None
    exif: Literal["auto", "apply", "ignore"] = "auto"
    drop_hidden: bool = False
    min_confidence: int = 1
    depth_topic: str | None = None
    image_topic: str | None = None
    info_topic: str | None = None
    tolerance: float = 0.05


@dataclass(frozen=True)
class Outputs:
    output: Path
    out_unit: float | None = None
    preview: Path | None = None
    cloud: Path | None = None
    uncertainty: Path | None = None
    sky: Path | None = None
    max_uncertainty: UncertaintyLimit | None = None
    format: str | None = None
    cloud_format: Literal["ply", "pcd"] = "ply"
    overwrite: bool = False


@dataclass(frozen=True)
class Runtime:
    model: str | None = None
    device: str | None = None
    threads: int | None = None
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
