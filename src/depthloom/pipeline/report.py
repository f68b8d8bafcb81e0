"""How a run is going: its counts, its bad frames and its progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from depthloom.errors import InputError
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline import ranks


@dataclass
class Report:
    targets: list[Path]
    is_single: bool
    written: int = 0
    skipped: int = 0
    failed: list[str] = field(default_factory=list)
    shown: int = 0
    recording: Path | None = None

    @contextmanager
    def attempt(self, name: str, *, counts: bool = True) -> Iterator[None]:
        """One bad frame among many is reported, and the rest go on. One that is not this run's does not count."""
        try:
            yield
        except (InputError, PermissionError) as error:
            if self.is_single or isinstance(error, UnknownUnitError):
                raise
            if counts:
                self.failed.append(name)
                print(f"error: frame {name}: {error}", file=sys.stderr)


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    if total <= 1 or ranks.local_rank():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
