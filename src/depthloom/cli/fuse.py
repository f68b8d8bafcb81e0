"""`depthloom fuse`."""

from pathlib import Path
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import with_settings
from depthloom.fusion.settings import Meshing
from depthloom.pipeline.settings import Runtime

Output = Annotated[Path, typer.Option("-o", "--output", metavar="MESH.ply", help="The mesh to write.")]


@with_settings()
def fuse(inputs: Inputs, output: Output, meshing: Meshing, runtime: Runtime) -> None:
    """Make one coloured mesh of a capture with poses."""
    from depthloom.fusion.run import run

    report, triangles, share = run(inputs, output, meshing, runtime)
    frames = f"{report.written} frame{'s' * (report.written != 1)}"
    failed = f"; {len(report.failed)} failed" if report.failed else ""
    typer.echo(f"wrote {output}: {triangles:,} triangles, from {share:.0%} of the pixels of {frames}{failed}")
    raise typer.Exit(report.exit_status)
