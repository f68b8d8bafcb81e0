from typing import Annotated

import typer

from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import Inputs, Outputs, Runtime


@with_settings("drop_hidden", "prior", "sky")
def upsample(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    scale: Annotated[float | None, typer.Option(help="The factor. With an image, its size is the default.")] = None,
) -> None:
    """Enlarge and denoise a small depth map."""
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run

    options = {"scale": scale, "size": inputs.size}
    finish(run("upsample", inputs, outputs, lambda: load_predictor("upsample", runtime, None, **options)))
