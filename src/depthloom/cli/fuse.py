"""`depthloom fuse`."""

from pathlib import Path
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import with_settings
from depthloom.fusion.settings import Meshing
from depthloom.pipeline.settings import Runtime

Output = Annotated[Path, typer.Option("-o", "--output", metavar="MESH", help="The mesh: .ply, .glb or .obj.")]


@with_settings()
def fuse(inputs: Inputs, output: Output, meshing: Meshing, runtime: Runtime) -> None:
    """Make one coloured mesh of a recording, with or without poses."""
    from depthloom.fusion.run import run

    raise typer.Exit(run(inputs, output, meshing, runtime))
