"""The loop: one thread reads a frame ahead and another writes a frame behind, so memory stays flat."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.captures.capture import Capture, Source
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs, Job, flag
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.io.atomic import remove_abandoned
from depthloom.io.calibration import CALIBRATION_SUFFIXES
from depthloom.io.units import UnknownUnitError
from depthloom.pipeline import ranks, trainers
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.ownership import Ownership
from depthloom.pipeline.predict import Predictor
from depthloom.pipeline.priors import with_priors
from depthloom.pipeline.record import described
from depthloom.pipeline.settings import Outputs
from depthloom.pipeline.sink import Sink
from depthloom.pipeline.upright import predict_upright

# The fields of `Outputs` that change what each output holds.
_SHAPED_BY = {
    "--output": ("out_unit", "format", "max_uncertainty", "trainer"),
    "--uncertainty": ("out_unit", "format"),
    "--sky": ("format",),
    "--cloud": ("cloud_format", "cloud_frame", "max_uncertainty"),
    "--preview": (),
}
_DESCRIPTION_SUFFIXES = (*CALIBRATION_SUFFIXES, ".log")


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


def run(job: Job, inputs: Inputs, outputs: Outputs, load_predictor: Callable[[], Predictor], **method: Any) -> Report:
    """`method` has the options that shape the predictor, for the folders' records. Its `prior` is also read here."""
    if outputs.cloud is None and (outputs.cloud_frame, outputs.cloud_format) != ("camera", "ply"):
        raise InputError("--cloud-frame and --cloud-format describe a cloud; give --cloud, or leave them out.")
    capture = open_inputs(inputs, job)
    found = _found_files(capture, inputs)
    capture = with_priors(capture, method.get("prior"))
    if not ranks.local_rank():
        print(capture.summary, file=sys.stderr)
    outputs = trainers.settle(outputs, capture)
    where = Destinations(outputs, capture)
    if where.is_bag and ranks.world_size() > 1:
        raise InputError("several ranks cannot write one bag; give -o a folder, or run without torchrun.")
    settings = {output: each | found for output, each in _settings(job, inputs, outputs, method).items()}
    settings["--output"] |= trainers.settings(outputs, capture)
    ownership = Ownership(where, capture.root, settings, outputs.overwrite)
    sources = ranks.own_share(capture.sources)
    remove_abandoned({path for source in sources for path in where.paths(source.name).values()})
    todo = [source for source in sources if not ownership.is_finished(source.name)]
    finished = (source for source in sources if ownership.is_finished(source.name))
    if changed := next((source.path for source in finished if ownership.is_outdated(source.name, source.path)), None):
        warn(f"{changed} is newer than its output, which is kept; --overwrite does the frames again.", stacklevel=1)
    report = Report(list(where.targets.values()), len(capture) == 1, skipped=len(sources) - len(todo))
    if todo:
        sink = Sink(outputs, where, ownership, job, capture)
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            try:
                _process(_read_ahead(todo, reader), load_predictor, sink, writer, report, len(todo))
            finally:
                reader.submit(capture.close).result()
                writer.submit(sink.__exit__, *sys.exc_info()).result()
    if report.written or report.skipped:
        trainers.write_sidecar(outputs, capture)
    ranks.wait_for_the_others()
    return report


def _settings(job: Job, inputs: Inputs, outputs: Outputs, method: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each output, all that the user said which bears on it."""
    shared = inputs.given() | {name: Path(v) if isinstance(v, str) else v for name, v in method.items() if v}

    def of(names: Sequence[str]) -> dict[str, Any]:
        options = shared | {name: value for name in names if (value := getattr(outputs, name)) is not None}
        return {"command": job} | {flag(name): described(value, inputs.source) for name, value in options.items()}

    return {output: of(names) for output, names in _SHAPED_BY.items()}


def _found_files(capture: Capture, inputs: Inputs) -> dict[str, Any]:
    """A calibration or poses that lay in the capture count as those that were given do."""
    given = (inputs.calib, inputs.poses, inputs.confidence, inputs.source)
    files = (path for path in capture.paths if path not in given and path.suffix.lower() in _DESCRIPTION_SUFFIXES)
    return {path.name: described(path, inputs.source) for path in files if path.is_file()}


def _process(
    frames: Iterator[tuple[str, Future[Frame]]],
    load_predictor: Callable[[], Predictor],
    sink: Sink,
    writer: ThreadPoolExecutor,
    report: Report,
    total: int,
) -> None:
    predict = None
    writing: list[tuple[str, Future[None]]] = []

    def finish_writing() -> None:
        while writing:
            name, written = writing.pop()
            with report.attempt(name):
                written.result()
                report.written += 1

    with _progress(total) as advance:
        for name, loaded in frames:
            frame = result = None
            with report.attempt(name):
                sink.check(loaded.result())
                frame = loaded.result()
            if frame is not None:
                predict = predict or load_predictor()  # outside any attempt: without a model, no frame can go on
                with report.attempt(name):
                    result = predict_upright(predict, frame)
            finish_writing()
            if frame is not None and result is not None:
                sink.check_result(result)
                writing.append((name, writer.submit(sink.write, frame, result)))
            advance()
        finish_writing()


def _read_ahead(sources: Sequence[Source], reader: ThreadPoolExecutor) -> Iterator[tuple[str, Future[Frame]]]:
    """Give each frame once the reading of the next has begun."""
    current = sources[0].name, reader.submit(sources[0].load)
    for source in sources[1:]:
        current, earlier = (source.name, reader.submit(source.load)), current
        yield earlier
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
