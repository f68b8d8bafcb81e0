from functools import partial
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.frames import History, OptionalOutput
from depthloom.cli.options import with_settings
from depthloom.cli.summary import finish
from depthloom.pipeline.settings import DEFAULT_FILLER, Outputs, Runtime


@with_settings("drop_hidden", "size", "trainer", output=OptionalOutput)
def denoise(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    filler: Annotated[str, typer.Option(metavar="NAME|FILE", help="The model that fills the holes.")] = DEFAULT_FILLER,
    history: History = False,
) -> None:
    """Fill a depth camera's holes and flatten its noise."""
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run

    load = partial(load_predictor, "denoise", runtime, None, filler=filler)
    finish(run("denoise", inputs, outputs, load, model=runtime.other_model("denoise"), filler=filler, history=history))
