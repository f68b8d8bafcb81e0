from pathlib import Path
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import with_settings


@with_settings("size", "drop_hidden")
def calibrate(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RIG.yaml", help="The rig file to write.")],
    preview: Annotated[
        Path | None, typer.Option(help="Write the before-and-after overlay here, and not to RIG-overlay.png.")
    ] = None,
    frames: Annotated[
        int, typer.Option(min=1, max=200, metavar="N", help="How many frames to use, from all over the capture.")
    ] = 12,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that calibrate did not write, but never an input.")
    ] = False,
) -> None:
    """Refine a rig, by laying its scans on its pictures.

    It mends a rotation of up to 5°, and the translation and time offset where the frames show them. If they cannot
    tell, it writes nothing.
    """
    from depthloom.alignment.calibrating import calibrate_capture

    typer.echo("\n".join(calibrate_capture(inputs, output, preview, frames, overwrite)))
