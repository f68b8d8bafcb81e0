"""The options that commands share: one for each field of `Inputs`, `Outputs` and `Runtime`."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from depthloom.errors import InputError, check_size
from depthloom.pipeline.settings import UncertaintyLimit, is_cloud_option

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


_PARSERS: dict[str, Callable[[str], Any]] = {
    "unit": _parse_unit,
    "out_unit": _parse_unit,
    "size": parse_size,
    "max_uncertainty": parse_limit,
}

_OPTIONS = {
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
    "output": typer.Option("-o", "--output", help="The depth to write: a file, a folder for many frames, or a bag."),
    "out_unit": typer.Option(metavar="UNIT", help="Of the output. Metres go into a PNG as mm unless this is given."),
    "preview": typer.Option(help="Write a picture of the result here, to judge it by eye."),
    "cloud": typer.Option(help="Write a point cloud here: a coloured .ply or .pcd, or KITTI's .bin."),
    "uncertainty": typer.Option(help="Write each pixel's expected error here, stored like depth."),
    "sky": typer.Option(help="Write each pixel's chance of being sky here: 0 to 255 in a PNG, or else 0 to 1."),
    "valid": typer.Option(help="Write the mask of the pixels to act on here: 255 in a PNG, or else 1; the rest are 0."),
    "max_uncertainty": typer.Option(
        metavar="LIMIT",
        help="Blank less certain pixels, in --valid too: a share of depth (5%), or a number in the output's unit.",
    ),
    "format": typer.Option(metavar="SUFFIX", help="Folders: the depth format, such as png or npy."),
    "cloud_format": typer.Option(help="Folders: the cloud format."),
    "cloud_frame": typer.Option(help="Whose axes the cloud has. The world's need poses."),
    "cloud_normals": typer.Option("--cloud-normals", help="Give each point its surface's normal."),
    "cloud_voxel": typer.Option(metavar="METRES", help="Keep one point in each cube of this side."),
    "cloud_merge": typer.Option("--cloud-merge", help="Write one cloud from all the cameras at each moment."),
    "trainer": typer.Option(help="COLMAP models: whose form the depth has. The default is nerfstudio's."),
    "overwrite": typer.Option("--overwrite", help="Do finished frames again, and replace files that other runs wrote."),
    "view": typer.Option("--view", help="Show the frames in Rerun's viewer as they are made."),
    "rrd": typer.Option(metavar="FILE", help="Save what --view shows here."),
    "model": typer.Option(metavar="NAME|FILE", help="One that `depthloom models` lists, or a weights file."),
    "device": typer.Option("--device", metavar="DEVICE", help="cpu (the default), cuda, cuda:1 and so on."),
    "threads": typer.Option(min=1, metavar="N", help="How many CPU threads the model uses."),
    "precision": typer.Option(help="Of the network's convolutions; depth itself stays float32."),
}


def with_settings(*without: str, **own: Any) -> Callable[[Command], Command]:
    """Spread each dataclass parameter of a command into its fields' options, less those named.

    `own` gives a field an annotation of this command's, and makes it optional. The cloud's options go with "cloud".
    """

    def is_wanted(name: str) -> bool:
        return name not in without and not (is_cloud_option(name) and "cloud" in without)

    def decorate(command: Command) -> Command:
        parameters: list[inspect.Parameter] = []
        groups: dict[str, tuple[Any, list[str]]] = {}
        for parameter in inspect.signature(command).parameters.values():
            if dataclasses.is_dataclass(parameter.annotation):
                fields = [field for field in dataclasses.fields(parameter.annotation) if is_wanted(field.name)]
                groups[parameter.name] = parameter.annotation, [field.name for field in fields]
                parameters += [_parameter(field, own.get(field.name)) for field in fields]
            else:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

        @functools.wraps(command)
        def spread(**given: Any) -> None:
            given |= {name: parse(given[name]) for name, parse in _PARSERS.items() if given.get(name) is not None}
            settings = {name: kind(**{key: given.pop(key) for key in keys}) for name, (kind, keys) in groups.items()}
            command(**settings, **given)

        spread.__dict__["__signature__"] = inspect.Signature(parameters)
        spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return spread

    return decorate


def _parameter(field: dataclasses.Field[Any], own: Any) -> inspect.Parameter:
    if own is not None:
        return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=own)
    kind = str | None if field.name in _PARSERS else field.type
    default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
    annotation = Annotated[kind, _OPTIONS[field.name]]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
