"""`depthloom demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(output: Annotated[Path, typer.Option("-o", "--output", help="The folder to write.")] = Path("demo")) -> None:
    """Complete and upsample a real frame, and draw the results.

    Plain interpolation is drawn beside them.
    """
    from depthloom.demo import run_demo

    for line in run_demo(output):
        typer.echo(line)
