"""What the user wants written, and by which model. Each field is the command-line option of the same name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DEFAULT_MODELS = {"complete": "dcga-lite", "denoise": "atgv-lite", "upsample": "atgv-lite"}
DEFAULT_FILLER = "dcga-nano"


@dataclass(frozen=True)
class UncertaintyLimit:
    amount: float
    is_relative: bool  # a share of each pixel's depth, rather than a depth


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
    cloud_frame: Literal["camera", "world"] = "camera"
    trainer: Literal["nerfstudio", "graphdeco", "dn-splatter"] | None = None
    overwrite: bool = False
    view: bool = False
    rrd: Path | None = None


@dataclass(frozen=True)
class Runtime:
    model: str | None = None
    device: str | None = None
    threads: int | None = None
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"

    def other_model(self, job: str) -> str | None:
        """--model, unless it only names the default."""
        return None if self.model == DEFAULT_MODELS[job] else self.model
