"""How a run is going: its counts, its bad frames and its progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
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
    losses: Sequence[str] = ()  # messages about damaged input whose frames could not be listed
    written: int = 0
    skipped: int = 0
    failed: list[str] = field(default_factory=list)
    shown: int = 0
    recording: Path | None = None

    @contextmanager
    def attempt(self, name: str, *, counts: bool = True) -> Iterator[None]:
        """Report a frame's error and go on, unless the frame is the only one. With `counts` false, skip it silently."""
        try:
            yield
        except (InputError, PermissionError) as error:
            if self.is_single or isinstance(error, UnknownUnitError):
                raise
            if counts:
                self.failed.append(name)
                print(f"error: frame {name}: {error}", file=sys.stderr)

    def summary(self) -> str:
        recordings = [self.recording] if self.recording and self.shown else []
        if self.is_single and (wrote := [*(self.targets if self.written else ()), *recordings]):
            return f"wrote {', '.join(map(str, wrote))}"
        parts = [f"{self.written} written to {', '.join(map(str, self.targets))}"] if self.targets else []
        if self.shown or not self.targets:
            parts.append(f"{self.shown} recorded in {self.recording}" if recordings else f"{self.shown} shown")
        if self.skipped:
            parts.append(f"{self.skipped} skipped as finished (--overwrite does them again)")
        if self.failed:
            parts.append(f"{len(self.failed)} failed ({', '.join(self.failed[:5])}{', ...' * (len(self.failed) > 5)})")
        return f"frames: {'; '.join(parts)}"

    @property
    def exit_status(self) -> int:
        """0 on success, 1 if some frames failed or were lost, and 2 if all did."""
        has_any = self.written or self.skipped or (self.shown and not self.targets)
        return 0 if not (self.failed or self.losses) else 1 if has_any else 2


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
