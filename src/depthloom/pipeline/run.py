"""The loop: one thread reads a frame ahead and another writes a frame behind, so memory stays flat."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from depthloom.errors import InputError
from depthloom.io.bag.reader import is_bag
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline import ranks
from depthloom.pipeline.bag import bag_source
from depthloom.pipeline.files import file_source, folder_source
from depthloom.pipeline.frame import Frame, Loaders, Source
from depthloom.pipeline.predict import Predictor
from depthloom.pipeline.priors import with_priors
from depthloom.pipeline.settings import Inputs, Job, Outputs
from depthloom.pipeline.sink import Sink
from depthloom.pipeline.stray import is_stray_capture, stray_source


@dataclass
class Report:
    targets: list[Path]
    is_single: bool
    written: int = 0
    skipped: int = 0
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """One bad frame among many is reported, and the rest go on."""
        try:
            yield
        except (InputError, PermissionError) as error:
            if self.is_single or isinstance(error, UnknownUnitError):
                raise
            self.failed.append(name)
            print(f"error: frame {name}: {error}", file=sys.stderr)


def run(job: Job, inputs: Inputs, outputs: Outputs, load_predictor: Callable[[], Predictor]) -> Report:
    source = with_priors(open_source(inputs, job), inputs.prior)
    sink = Sink(outputs, source, job)
    if sink.is_bag and ranks.world_size() > 1:
        raise InputError("several ranks cannot write one bag; give -o a folder, or run without torchrun.")
    names = ranks.own_share(list(source.suffixes))
    sink.remove_abandoned(names)
    todo = [name for name in names if not sink.is_finished(name)]
    report = Report(list(sink.targets.values()), len(source.suffixes) == 1, skipped=len(names) - len(todo))
    if todo:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            loaders = source.read(set(todo))
            try:
                _process(_read_ahead(loaders, reader), load_predictor, sink, writer, report, todo)
            finally:
                reader.submit(loaders.close).result()
                writer.submit(sink.__exit__, *sys.exc_info()).result()
    ranks.wait_for_the_others()
    return report


def open_source(inputs: Inputs, job: Job) -> Source:
    if inputs.calib is not None and inputs.fov is not None:
        raise InputError("--fov stands in for a calibration; give it or --calib, not both.")
    if not inputs.source.exists():
        raise InputError(f"{inputs.source} does not exist; check the path.")
    if is_bag(inputs.source):
        return bag_source(inputs, job)
    if is_stray_capture(inputs.source) and inputs.image is None:
        return stray_source(inputs, job)
    return folder_source(inputs, job) if inputs.source.is_dir() else file_source(inputs, job)


def _process(
    frames: Iterator[tuple[str, Future[Frame]]],
    load_predictor: Callable[[], Predictor],
    sink: Sink,
    writer: ThreadPoolExecutor,
    report: Report,
    todo: Sequence[str],
) -> None:
    predict = None
    writing: list[tuple[str, Future[None]]] = []

    def finish_writing() -> None:
        while writing:
            name, written = writing.pop()
            with report.attempt(name):
                written.result()
                report.written += 1

    with _progress(len(todo)) as advance:
        for name, loaded in frames:
            frame = dense = None
            with report.attempt(name):
                sink.check(name, loaded.result())
                frame = loaded.result()
            if frame is not None:
                predict = predict or load_predictor()  # outside any attempt: without a model, no frame can go on
                with report.attempt(name):
                    dense = predict(frame)
            finish_writing()
            if frame is not None and dense is not None:
                sink.check_result(dense)
                writing.append((name, writer.submit(sink.write, name, frame, dense)))
            advance()
        finish_writing()


def _read_ahead(loaders: Loaders, reader: ThreadPoolExecutor) -> Iterator[tuple[str, Future[Frame]]]:
    """Give each frame once the reading of the next has begun. A source runs wholly in the reader's thread."""

    def take() -> tuple[str, Future[Frame]] | None:
        taken = next(loaders, None)
        return taken and (taken[0], reader.submit(taken[1]))

    coming = reader.submit(take)
    while current := coming.result():
        coming = reader.submit(take)
        yield current


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if total == 1 or ranks.local_rank():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=total)
        yield lambda: progress.advance(task)
