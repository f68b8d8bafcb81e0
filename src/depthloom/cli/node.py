from pathlib import Path
from typing import Annotated, Any

import typer

from depthloom.cli.options import PARSERS, with_settings
from depthloom.node.settings import Settings


@with_settings()
def node(
    context: typer.Context,
    settings: Settings,
    launch_file: Annotated[bool, typer.Option("--launch-file", help="Print the launch file's path, and exit.")] = False,
) -> None:
    """Run as a ROS 2 node, on live topics.

    \b
    Remap points or depth, and image:
    --ros-args -r points:=/lidar/points -r image:=/camera/image_rect

    Each option is also a ROS parameter, which overrules it: --max-wait 0.2 is -p max_wait:=0.2.
    """
    if launch_file:
        typer.echo(Path(__file__).parents[1] / "node/depthloom_launch.py")
        return
    from depthloom.node.graph import join_graph

    options: dict[str, Any] = {each.name: each for each in context.command.params if each.name in vars(settings)}
    with join_graph(context.args) as graph:
        given = {name: value for name, value in context.params.items() if value is not None}
        for name, value in graph.given_parameters().items():
            if name not in options:  # only warn: a ROS parameter file may be shared with other nodes
                graph.warn(f"the parameter {name} is not known, and has no effect; see `depthloom node --help`.")
            elif value not in ("", None):
                given[name] = str(value)
        # Pass the ROS parameters to Click as defaults, so that they are converted and checked like the options.
        parsed = context.command.make_context(context.info_name, [], context.parent, default_map=given).params
        values = {name: parsed[name] for name in options}
        for name, value in values.items():
            shown = "" if value is None else value if isinstance(value, int | float) else str(value)
            graph.declare(name, shown, options[name].help)
        values |= {name: parse(values[name]) for name, parse in (PARSERS | {"calib": Path}).items() if values.get(name)}
        graph.serve(Settings(**values))
