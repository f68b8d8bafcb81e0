from pathlib import Path
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import with_settings
from depthloom.fusion.settings import FusedJob, Meshing
from depthloom.pipeline.settings import Runtime, UncertaintyLimit


@with_settings()
def fuse(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MESH.ply", help="The mesh to write.")],
    runtime: Runtime,
    voxel: Annotated[
        float | None, typer.Option(metavar="METRES", help="The side of a voxel. The default suits the scene.")
    ] = None,
    max_depth: Annotated[
        float | None, typer.Option(metavar="METRES", help="Leave out what is further. The default suits the scene.")
    ] = None,
    max_uncertainty: Annotated[
        str | None,
        typer.Option(metavar="LIMIT", help="Leave out less certain pixels: a share of depth (5%), or metres."),
    ] = None,
    job: Annotated[
        FusedJob | None, typer.Option(help="What is done to each frame first. The default suits the input.")
    ] = None,
    prior: Annotated[str | None, typer.Option(metavar="PATH|HUB_NAME", help="As for complete.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Let earlier frames help each frame's depth.")] = False,
    trust_poses: Annotated[
        bool, typer.Option("--trust-poses", help="Do not test the poses against the frames.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that fuse did not write.")] = False,
) -> None:
    """Make one coloured mesh of a capture with poses."""
    from depthloom.fusion.run import run

    assert isinstance(max_uncertainty, UncertaintyLimit | None)  # `with_settings` has parsed it
    meshing = Meshing(output, voxel, max_depth, max_uncertainty, job, prior, history, trust_poses, overwrite)
    outcome = run(inputs, meshing, runtime)
    count, failed = outcome.frames.written, outcome.frames.failed
    typer.echo(
        f"wrote {output}: {outcome.triangles:,} triangles, from {outcome.share:.0%} of the pixels of {count} "
        f"frame{'s' * (count != 1)}" + f"; {len(failed)} failed" * bool(failed)
    )
    if failed:
        raise typer.Exit(1)
