"""`depthloom export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from depthloom.cli.options import parse_size
from depthloom.errors import InputError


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
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output} is not named as an ONNX file; end its name with .onnx.")
    fixed = None if size is None else parse_size(size)
    fixed_depth = None if depth_size is None else parse_size(depth_size, "--depth-size")

    from depthloom.export import export_onnx
    from depthloom.models.checkpoint import load_model, weights_path

    if output.exists() and output.samefile(weights_path(model)):
        raise InputError(f"{output} is the model itself; choose another name.")
    export_onnx(load_model(model), output, fixed, fixed_depth, precision)
    typer.echo(f"wrote {output}")
