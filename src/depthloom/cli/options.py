"""What the commands' options share: parsers, and the mark of a command that takes `Inputs`, `Outputs` or `Runtime`."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from depthloom.errors import InputError, check_size
from depthloom.pipeline.settings import UncertaintyLimit

Command = Callable[..., None]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="How many CPU threads the model uses.")]


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """WxH, as people say it, to (height, width)."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)):
        raise InputError(f"{flag} {text} is not a size; give width x height, as in 1920x1440.")
    check_size(int(match[2]), int(match[1]), flag)
    return int(match[2]), int(match[1])


def parse_limit(text: str) -> UncertaintyLimit:
    if not (match := re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*", text)):
        raise InputError(f"--max-uncertainty {text} is not a limit; give a number such as 0.2, or a share such as 5%.")
    return UncertaintyLimit(float(match[1]) / (100 if match[2] else 1), is_relative=bool(match[2]))


def _parse_unit(text: str) -> float:
    from depthloom.io.units import parse_unit

    return parse_unit(text)


PARSERS: dict[str, Callable[[str], Any]] = {
    "unit": _parse_unit,
    "out_unit": _parse_unit,
    "size": parse_size,
    "max_uncertainty": parse_limit,
}

OPTIONS = {
    "source": typer.Argument(metavar="INPUT", help="A file, a folder of frames, a bag, or another capture."),
    "image": typer.Option(
        metavar="PATH", help="The camera's image, a folder of them, or none. Repeat for several cameras."
    ),
    "calib": typer.Option(help="A calibration file, or a folder with one for each frame."),
    "camera": typer.Option(
        metavar="NAME", help="Which camera of the calibration. KITTI's default is 2. May be repeated."
    ),
    "rectified": typer.Option(
        "--rectified/--raw", help="Which images these are, if the calibration describes both.", show_default=False
    ),
    "fov": typer.Option(metavar="DEGREES", help="Field of view across the width, where there is no calibration."),
    "poses": typer.Option(metavar="FILE", help="The camera's poses: KITTI's, TUM's or 4×4 lines, or a folder of them."),
    "unit": typer.Option("--unit", metavar="UNIT", help="Of the input: mm, kitti, tum, or metres per step."),
    "size": typer.Option(metavar="WxH", help="The output's size."),
    "key": typer.Option(metavar="NAME", help="Which array or channel, in a file that holds several."),
    "exif": typer.Option(help="Whether the image's EXIF rotation brings it onto the depth."),
    "drop_hidden": typer.Option("--drop-hidden", help="Drop scan points that the camera cannot see."),
    "deskew": typer.Option(
        "--deskew/--no-deskew", help="Move a sweep's points to the moment of the picture.", show_default=False
    ),
    "confidence": typer.Option(help="A confidence map or mask for the depth, or a folder of them. 0 is ignored."),
    "min_confidence": typer.Option(min=0, metavar="N", help="Ignore depth of lower confidence; 0 keeps it all."),
    "depth_topic": typer.Option(metavar="TOPIC", help="Bags: the cloud or depth image. Repeat to merge LiDARs."),
    "image_topic": typer.Option(metavar="TOPIC", help="Bags: the image topic, or none. Repeat for several cameras."),
    "info_topic": typer.Option(metavar="TOPIC", help="Bags: the CameraInfo topic of each image."),
    "tolerance": typer.Option(
        min=0, metavar="SECONDS", help="The most that paired stamps may differ: 0.05 by default."
    ),
    "split": typer.Option(help="Which part of a divided data set."),
}  # ALIAS


def with_settings(*without: str, **own: Any) -> Callable[[Command], Command]:
    """Mark a command whose dataclass parameters become one option for each field, less the fields named.

    Leaving out "cloud" leaves out "cloud_format" and so on too. `own` gives a field another annotation, and makes it
    optional. A parameter that is named in `PARSERS` reaches the command parsed.
    """

    def mark(command: Command) -> Command:
        vars(command)["settings"] = without, own
        return command

    return mark
