"""The commands that take a capture frame by frame: `complete`, `denoise`, `upsample` and `project`."""

from functools import partial
from typing import Annotated, Any

import typer

from depthloom.captures.inputs import Inputs, Job
from depthloom.cli.options import with_settings
from depthloom.errors import import_without
from depthloom.inference import DEFAULT_FILLER, DEFAULT_MODELS, MOST_STRENGTH
from depthloom.models import weights_path
from depthloom.pipeline.settings import Outputs, Runtime

History = Annotated[bool, typer.Option("--history", help="Use each camera's earlier frames too, for steadier depth.")]
_PRIOR = "A monocular network's map, a folder of them, or a depth estimator's hub name or folder."
Prior = Annotated[str | None, typer.Option(metavar="PATH|HUB_NAME", help=_PRIOR)]
Filler = Annotated[str, typer.Option(metavar="NAME|FILE", help="The model that fills the holes.")]
Strength = Annotated[
    float, typer.Option(min=0, max=MOST_STRENGTH, help="Under 1 keeps more relief; over 1 flattens more.")
]
Scale = Annotated[float | None, typer.Option(help="The factor. With an image, its size is the default.")]


@with_settings()
def complete(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    prior: Prior = None,
    keep_measured: Annotated[bool, typer.Option("--keep-measured", help="Leave measured pixels untouched.")] = False,
    history: History = False,
) -> None:
    """Fill in a sparse or holed depth map, or a LiDAR scan."""
    _run("complete", inputs, outputs, runtime, history, prior=prior, keep_measured=keep_measured)


@with_settings("drop_hidden", "size", "trainer")
def denoise(
    inputs: Inputs,
    outputs: Outputs,
    runtime: Runtime,
    filler: Filler = DEFAULT_FILLER,
    strength: Strength = 1.0,
    prior: Prior = None,
    history: History = False,
) -> None:
    """Fill a depth camera's holes and flatten its noise."""
    changed = {} if strength == 1 else {"strength": strength}  # so that records without a strength still match
    _run("denoise", inputs, outputs, runtime, history, filler=filler, prior=prior, **changed)


@with_settings("drop_hidden", "sky", "trainer")
def upsample(inputs: Inputs, outputs: Outputs, runtime: Runtime, scale: Scale = None, history: History = False) -> None:
    """Enlarge and denoise a small depth map."""
    _run("upsample", inputs, outputs, runtime, history, scale=scale)


@with_settings("cloud", "uncertainty", "max_uncertainty", "sky", "valid", "trainer", "unmasked")
def project(inputs: Inputs, outputs: Outputs) -> None:
    """Project a scan into a camera, as a sparse depth map.

    --preview lays the points over the image, to check a calibration by eye.
    """
    _run("project", inputs, outputs, Runtime())


def _run(job: Job, inputs: Inputs, outputs: Outputs, runtime: Runtime, history: bool = False, **options: Any) -> None:
    from depthloom.pipeline.predict import load_predictor
    from depthloom.pipeline.run import run
    from depthloom.result import Result

    if job in ("complete", "denoise", "upsample"):
        import_without("numba.np.arraymath", "scipy.linalg.cython_blas")  # no kernel uses it, and it takes 0.2 s
        load = partial(load_predictor, job, runtime, size=inputs.size, **options)
        model = runtime.model or DEFAULT_MODELS[job]
        uses = (model, job), (options.get("filler"), "complete")
        weights = [weights_path(name, use) for name, use in uses if name]
        options |= {"model": None if model == DEFAULT_MODELS[job] else model, "precision": runtime.precision}
        report = run(job, inputs, outputs, load, weights, history=history, **options)
    else:
        report = run(job, inputs, outputs, lambda: lambda frame: Result(frame.depth))
    for loss in report.losses:
        typer.echo(f"error: {loss}", err=True)
    typer.echo(report.summary())
    raise typer.Exit(report.exit_status)
