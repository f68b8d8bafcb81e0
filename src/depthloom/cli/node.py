from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from depthloom.captures.inputs import TOLERANCE
from depthloom.cli.options import parse_limit, parse_size
from depthloom.node.settings import LAUNCH_FILE, MAX_WAIT, Settings


def node(
    context: typer.Context,
    job: Annotated[Literal["complete", "denoise", "upsample"], Option(help="Which command to run.")] = "complete",
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="By default, that command's own.")] = None,
    device: Annotated[str | None, Option("--device", metavar="DEVICE", help="cpu (the default), or cuda.")] = None,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="For the model.")] = None,
    precision: Annotated[Literal["auto", "float32", "bfloat16", "int8"], Option(help="Of the convolutions.")] = "auto",
    history: Annotated[bool, Option(help="Let earlier frames help.")] = True,
    fixed_frame: Annotated[str | None, Option(metavar="FRAME", help="Of the poses: odom, map or world.")] = None,
    calib: Annotated[Path | None, Option(help="A calibration file, in place of CameraInfo.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Which camera of that file.")] = None,
    rectified: Annotated[bool | None, Option("--rectified/--raw", help="Overrules the image topic's name.")] = None,
    unit: Annotated[str | None, Option("--unit", metavar="UNIT", help="Of the input, if not REP 118's.")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="The output's size.")] = None,
    deskew: Annotated[bool, Option(help="Move a timed sweep's points to the moment of the picture.")] = True,
    drop_hidden: Annotated[bool, Option("--drop-hidden", help="Drop points that the camera cannot see.")] = False,
    keep_measured: Annotated[bool, Option("--keep-measured", help="Leave measured pixels untouched.")] = False,
    tolerance: Annotated[float, Option(metavar="SECONDS", help="The most that paired stamps may differ.")] = TOLERANCE,
    max_wait: Annotated[float, Option(metavar="SECONDS", help="How long a picture is waited for.")] = MAX_WAIT,
    picture_stamp: Annotated[bool, Option("--picture-stamp", help="Give outputs the picture's stamp.")] = False,
    max_uncertainty: Annotated[str | None, Option(metavar="LIMIT", help="Blank beyond this: 5%, or metres.")] = None,
    cloud: Annotated[bool, Option("--cloud", help="Publish a coloured cloud as well.")] = False,
    cloud_voxel: Annotated[float | None, Option(metavar="METRES", help="Keep one point in each such cube.")] = None,
    cloud_normals: Annotated[bool, Option("--cloud-normals", help="Give each point its normal.")] = False,
    launch_file: Annotated[bool, Option("--launch-file", help="Print the launch file's path, and exit.")] = False,
) -> None:
    """Run as a ROS 2 node, on live topics.

    \b
    Remap points or depth, and image:
    --ros-args -r points:=/lidar/points -r image:=/camera/image_rect

    Each option is also a ROS parameter, which overrules it: --max-wait 0.2 is -p max_wait:=0.2.
    """
    if launch_file:
        typer.echo(LAUNCH_FILE)
        return
    from depthloom.node.graph import join_graph

    options: dict[str, Any] = {each.name: each for each in context.command.params if hasattr(Settings, each.name or "")}
    with join_graph(context.args) as graph:
        given = {name: value for name, value in context.params.items() if value is not None}
        for name, value in graph.given_parameters().items():
            if name not in options:  # a file may hold some for every node
                graph.warn(f"the parameter {name} is not known, and has no effect; see `depthloom node --help`.")
            elif value not in ("", None):
                given[name] = str(value)
        # As defaults, the parameters are converted and checked like the options.
        parsed = context.command.make_context(context.info_name, [], context.parent, default_map=given).params
        values = {name: parsed[name] for name in options}
        for name, value in values.items():
            shown = "" if value is None else value if isinstance(value, int | float) else str(value)
            graph.declare(name, shown, options[name].help)
        graph.serve(_settings(values))


def _settings(values: dict[str, Any]) -> Settings:
    from depthloom.io.units import parse_unit

    parsers: dict[str, Callable[[str], Any]] = {
        "calib": Path,
        "unit": parse_unit,
        "size": parse_size,
        "max_uncertainty": parse_limit,
        "fixed_frame": lambda frame: frame.lstrip("/"),
    }
    return Settings(**values | {name: parse(values[name]) for name, parse in parsers.items() if values[name]})
