from pathlib import Path
from typing import Annotated

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import Threads, with_settings
from depthloom.errors import require
from depthloom.pipeline.ranks import rank


@with_settings("size", "split", source=Annotated[Path | None, typer.Option("--data", help="The frames: any capture.")])
def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe, such as finetune or dcga-nyu, or a YAML file.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="The run's folder.")],
    inputs: Inputs,
    start: Annotated[
        str | None, typer.Option("--from", metavar="NAME|FILE", help="Weights for the last stage to start from.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="In place of the recipe's steps or epochs, over all stages.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help="In place of the recipe's.")] = None,
    resnet: Annotated[Path | None, typer.Option(help="dcga: ImageNet ResNet-34 weights, as safetensors.")] = None,
    pvt: Annotated[Path | None, typer.Option(help="dcga: ImageNet PVT-Small weights, as safetensors.")] = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes that make samples ahead; a GPU needs several.")] = 0,
    cpu: Annotated[bool, typer.Option("--cpu", help="Stay on the CPU where there is a GPU.")] = False,
    threads: Threads = None,
) -> None:
    """Train or fine-tune a model into RUN/model.safetensors.

    The same command resumes a run that was stopped.
    """
    for module in ("torch", "accelerate", "pydantic", "tensorboard"):
        require(module, "train")
    import torch

    from depthloom.models import load_model
    from depthloom.training.comparison import compare
    from depthloom.training.loop import train_stages
    from depthloom.training.plan import Start
    from depthloom.training.samples.captured import FinetuneSamples

    if threads:
        torch.set_num_threads(threads)
    data, first = inputs if inputs.source else None, Start(start, resnet, pvt)
    chosen, progress = train_stages(recipe, data, output, first, steps, seed, cpu=cpu, workers=workers)
    if rank():
        return
    before = "" if progress.first_error is None else f", from {progress.first_error:.4g} before training"
    typer.echo(f"{output / 'model.safetensors'}: step {progress.step}, validation error {progress.error:.4g}{before}")
    typer.echo(f"{output / 'best.safetensors'}: step {progress.best_step}, validation error {progress.best_error:.4g}")
    if chosen.objective == "finetune" and (began := start or chosen.start):
        models = load_model(began), load_model(output / "model.safetensors")
        typer.echo(compare(*models, FinetuneSamples(chosen, data, validation=True)))
