"""What the user wants written, and by which model. Each field is the command-line option of the same name."""

# ruff: noqa: RUF009 (`option` gives a field)
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from depthloom.captures.inputs import flag, option
from depthloom.errors import InputError
from depthloom.inference import Precision

CloudFormat = Literal["ply", "pcd", "bin"]

# Each option that names an output, with the fields of `Outputs` that affect that output's content.
_SHAPED_BY = {
    "--output": ("out_unit", "format", "max_uncertainty", "trainer", "unmasked"),
    "--uncertainty": ("out_unit", "format"),
    "--sky": ("format",),
    "--valid": ("format", "max_uncertainty"),
    "--cloud": (
        "cloud_format",
        "cloud_frame",
        "cloud_normals",
        "cloud_trust",
        "cloud_voxel",
        "cloud_merge",
        "max_uncertainty",
    ),
    "--preview": (),
}


@dataclass(frozen=True)
class UncertaintyLimit:
    amount: float
    is_relative: bool  # a share of each pixel's depth, rather than a depth


@dataclass(frozen=True)
class Outputs:
    output: Path | None = option(
        "The depth to write: a file, a folder for many frames, or a bag. Optional with --view or --rrd.",
        flags=("-o", "--output"),
    )
    out_unit: float | None = option("Of the output. Metres go into a PNG as mm unless this is given.", metavar="UNIT")
    preview: Path | None = option("Write a picture of the result here, to judge it by eye.")
    cloud: Path | None = option("Write a point cloud here: a coloured .ply or .pcd, or KITTI's .bin.")
    uncertainty: Path | None = option("Write each pixel's expected error here, stored like depth.")
    sky: Path | None = option("Write each pixel's chance of being sky here: 0 to 255 in a PNG, or else 0 to 1.")
    valid: Path | None = option("Write the mask of the pixels to act on here: 255 in a PNG, or else 1; the rest are 0.")
    max_uncertainty: UncertaintyLimit | None = option(
        "The valid mask's limit: a share of depth (5%), or a number in the output's unit. Blanks what is not valid.",
        metavar="LIMIT",
    )
    unmasked: bool = option("Bags and trainers' maps: keep the pixels that are not valid.", False)
    format: str | None = option("Folders: the depth format, such as png or npy.", metavar="SUFFIX")
    cloud_format: CloudFormat = option("Folders: the cloud format.", "ply")
    cloud_frame: Literal["camera", "lidar", "world"] = option("The cloud's axes. The world's need poses.", "camera")
    cloud_normals: bool = option("Give each point its surface's normal.", False)
    cloud_trust: bool = option("Give each point the fields measured and uncertainty.", False)
    cloud_voxel: float | None = option("Keep one point in each cube of this side.", metavar="METRES")
    cloud_merge: bool = option("Write one cloud from all the cameras at each moment.", False)
    trainer: Literal["nerfstudio", "graphdeco", "dn-splatter"] | None = option(
        "COLMAP models: whose form the depth has. The default is nerfstudio's."
    )
    overwrite: bool = option("Do finished frames again, and replace files that other runs wrote.", False)
    view: bool = option("Show the frames in Rerun's viewer as they are made.", False)
    rrd: Path | None = option("Save what --view shows here.", metavar="FILE")

    @property
    def is_shown(self) -> bool:
        return self.view or self.rrd is not None

    @property
    def cloud_suffix(self) -> str:
        """The suffix of the file that --cloud names, or else the suffix for --cloud-format."""
        named = "" if self.cloud is None or self.cloud.is_dir() else self.cloud.suffix.lower()
        return named if named[1:] in get_args(CloudFormat) else f".{self.cloud_format}"

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}

    def targets(self) -> dict[str, Path]:
        return {output: path for output in _SHAPED_BY if (path := getattr(self, output[2:]))}

    def shaping(self, output: str) -> dict[str, Any]:
        """The fields that affect `output`. Unset ones are omitted, so that adding an option keeps old records valid."""
        return {name: value for name in _SHAPED_BY[output] if (value := getattr(self, name))}

    def check(self) -> None:
        """Refuse an option that would have no effect."""
        if self.output is None and not self.is_shown:
            raise InputError("there is nowhere to put the depth; give -o (--output), --view or --rrd.")
        if self.overwrite and not (self.output or self.rrd):
            raise InputError("--overwrite replaces files, and --view alone writes none; leave it out.")
        if self.unmasked and self.max_uncertainty and not (self.valid or self.cloud or self.is_shown):
            raise InputError("--max-uncertainty moves the mask that --unmasked leaves off; drop one of them.")
        for name in self.given():
            if self.output is None and name not in ("view", "rrd", "overwrite", "max_uncertainty"):
                raise InputError(f"{flag(name)} goes with depth that is written; add -o, or leave it out.")
            if self.cloud is None and name.startswith("cloud_"):
                raise InputError(f"{flag(name)} describes a cloud; give --cloud, or leave it out.")


@dataclass(frozen=True)
class Runtime:
    model: str | None = option("One that `depthloom models` lists, or a weights file.", metavar="NAME|FILE")
    device: str | None = option("cpu (the default), cuda, cuda:1 and so on.", metavar="DEVICE")
    threads: int | None = option("How many CPU threads the model uses.", metavar="N", min=1)
    precision: Precision = option("Of the network's convolutions; depth itself stays float32.", "auto")
