"""How a run of frames ends."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from depthloom.pipeline.report import Report


def finish(report: "Report") -> None:
    """Say what was written. Exit 1 if some frames failed, and 2 if all did."""
    targets = ", ".join(map(str, report.targets))
    if report.is_single and report.written:
        typer.echo(f"wrote {targets}")
        return
    parts = [f"{report.written} written to {targets}"]
    if report.skipped:
        parts.append(f"{report.skipped} skipped as finished (--overwrite does them again)")
    if report.failed:
        parts.append(
            f"{len(report.failed)} failed ({', '.join(report.failed[:5])}{', ...' * (len(report.failed) > 5)})"
        )
    typer.echo(f"frames: {'; '.join(parts)}")
    if report.failed:
        raise typer.Exit(1 if report.written or report.skipped else 2)
