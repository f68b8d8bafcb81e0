"""How a run of frames ends."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from depthloom.pipeline.report import Report


def finish(report: "Report") -> None:
    """Say what was written. Exit 1 if some frames failed, and 2 if all did."""
    recordings = [report.recording] if report.recording and report.shown else []
    if report.is_single and (wrote := [*(report.targets if report.written else ()), *recordings]):
        typer.echo(f"wrote {', '.join(map(str, wrote))}")
        return
    parts = [f"{report.written} written to {', '.join(map(str, report.targets))}"] if report.targets else []
    if report.shown or not report.targets:
        parts.append(f"{report.shown} recorded in {recordings[0]}" if recordings else f"{report.shown} shown")
    if report.skipped:
        parts.append(f"{report.skipped} skipped as finished (--overwrite does them again)")
    if report.failed:
        parts.append(
            f"{len(report.failed)} failed ({', '.join(report.failed[:5])}{', ...' * (len(report.failed) > 5)})"
        )
    typer.echo(f"frames: {'; '.join(parts)}")
    if report.failed:
        raise typer.Exit(1 if report.written or report.skipped or (report.shown and not report.targets) else 2)
