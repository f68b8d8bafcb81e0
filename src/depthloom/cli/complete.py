from functools import partial
from typing import Annotated

import typer

from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import Inputs, Outputs, Runtime


@with_settings()
def complete(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    keep_measured: Annotated[bool, typer.Option("--keep-measured", help="Leave measured pixels untouched.")] = False,
) -> None:
    """Fill in a sparse or holed depth map, or a LiDAR scan."""
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run

    load = partial(load_predictor, "complete", runtime, inputs.prior, keep_measured=keep_measured, size=inputs.size)
    finish(run("complete", inputs, outputs, load))
