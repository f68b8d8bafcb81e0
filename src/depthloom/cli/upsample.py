from functools import partial
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.frames import History, OptionalOutput
from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import Outputs, Runtime


@with_settings("drop_hidden", "sky", "trainer", output=OptionalOutput)
def upsample(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    scale: Annotated[float | None, typer.Option(help="The factor. With an image, its size is the default.")] = None,
    history: History = False,
) -> None:
    """Enlarge and denoise a small depth map."""
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run

    load = partial(load_predictor, "upsample", runtime, None, scale=scale, size=inputs.size)
    finish(run("upsample", inputs, outputs, load, model=runtime.other_model("upsample"), scale=scale, history=history))
