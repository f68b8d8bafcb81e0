from functools import partial
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.frames import History, OptionalOutput
from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import Outputs, Runtime


@with_settings(output=OptionalOutput)
def complete(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    prior: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|HUB_NAME",
            help="A monocular network's map, a folder of them, or a depth estimator's hub name or folder.",
        ),
    ] = None,
    keep_measured: Annotated[bool, typer.Option("--keep-measured", help="Leave measured pixels untouched.")] = False,
    history: History = False,
) -> None:
    """Fill in a sparse or holed depth map, or a LiDAR scan."""
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run

    load = partial(load_predictor, "complete", runtime, prior, keep_measured=keep_measured, size=inputs.size)
    finish(
        run(
            "complete",
            inputs,
            outputs,
            load,
            model=runtime.other_model("complete"),
            prior=prior,
            keep_measured=keep_measured,
            history=history,
        )
    )
