"""The commands about the models themselves: `demo`, `export` and `models`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from depthloom.cli.options import parse_size
from depthloom.errors import require
from depthloom.inference import DEFAULT_MODELS
from depthloom.models import load_model, shipped_names, weights_path


def demo(output: Annotated[Path, typer.Option("-o", "--output", help="The folder to write.")] = Path("demo")) -> None:
    """Complete and upsample a real frame, and draw the results.

    Plain interpolation is drawn beside them.
    """
    from depthloom.demo import run_demo

    for line in run_demo(output):
        typer.echo(line)


def export(
    model: Annotated[str, typer.Argument(help="dcga-lite, dcga-nano, atgv-lite, or a weights file of their kind.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The .onnx file to write.")],
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Fix the output's size, which runs faster.")] = None,
    depth_size: Annotated[str | None, typer.Option(metavar="WxH", help="Fix the size of an upsampler's input.")] = None,
    precision: Annotated[
        Literal["float32", "int8"], typer.Option(help="Of the network's convolutions; depth itself stays float32.")
    ] = "float32",
) -> None:
    """Write a model as one ONNX file, for one size or for any."""
    require("torch", "export")
    from depthloom.export import export_onnx
    from depthloom.io.guard import Guard

    Guard([weights_path(model)]).check("-o", output, [".onnx"])
    fixed = None if size is None else parse_size(size)
    fixed_depth = None if depth_size is None else parse_size(depth_size, "--depth-size")
    export_onnx(load_model(model), output, fixed, fixed_depth, precision)
    typer.echo(f"wrote {output}")


def models(data: Annotated[bool, typer.Option("--data", help="Add each one's data and terms.")] = False) -> None:
    """List the shipped models and what each is for, the defaults first."""
    from depthloom.models.stored import find_architecture, read_weights

    defaults = [weights_path(name, job).stem for job, name in DEFAULT_MODELS.items()]
    others = sorted(shipped_names(), key=lambda name: name.startswith("atgv"))  # those only remake a paper's table
    for name in dict.fromkeys([*defaults, *others]):
        card, tensors = read_weights(weights_path(name))
        job, parameters = find_architecture(card["architecture"]).job, sum(each.size for each in tensors.values())
        typer.echo(f"{name}: {job}{' (default)' * (name in defaults)}, {parameters / 1e6:.2f} M parameters")
        typer.echo(f"    {card['summary']}")
        if data:
            typer.echo("\n    ".join([f"    Trained on {card['training_data']}.", *card.get("terms", ())]))
