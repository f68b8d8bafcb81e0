"""Options that only the frame commands have."""

from pathlib import Path
from typing import Annotated

import typer

OptionalOutput = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--output",
        help="The depth to write: a file, a folder for many frames, or a bag. Optional with --view or --rrd.",
    ),
]
History = Annotated[bool, typer.Option("--history", help="Use each camera's earlier frames too, for steadier depth.")]
