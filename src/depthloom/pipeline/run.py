"""A run of a frame command: what there is to do, and a thread that stores each result while the next is made."""

import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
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
from depthloom.pipeline import history, ranks, showing, trainers
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.ownership import Ownership
from depthloom.pipeline.predict import Predictor
from depthloom.pipeline.predictions import predictions
from depthloom.pipeline.priors import with_priors
from depthloom.pipeline.record import described
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Outputs
from depthloom.pipeline.sink import Sink
from depthloom.result import Result

_DESCRIPTION_SUFFIXES = (*CALIBRATION_SUFFIXES, ".log")


def run(job: Job, inputs: Inputs, outputs: Outputs, load_predictor: Callable[[], Predictor], **method: Any) -> Report:
    """`method` has the options that shape the predictor, for the folders' records. `prior` and `history` act here."""
    showing.check_outputs(outputs)
    capture = open_inputs(inputs, job)
    noted = _found_files(capture, inputs)
    capture = with_priors(capture, method.get("prior"))
    if not ranks.local_rank():
        print(capture.summary, file=sys.stderr)
    if has_history := bool(method.pop("history", False)):
        history.sequences(capture)
        noted |= history.settings()
    report = Report([], len(capture) == 1, recording=outputs.rrd)
    compute = partial(predictions, load_predictor=load_predictor, report=report, history=has_history)
    if outputs.output is None:
        with closing(compute(capture, capture.sources)) as results:
            showing.show_only(results, job, outputs, capture, report)
        return report

    outputs = trainers.settle(outputs, capture)
    where = Destinations(outputs, capture)
    if where.is_bag and ranks.world_size() > 1:
        raise InputError("several ranks cannot write one bag; give -o a folder, or run without torchrun.")
    settings = {output: each | noted for output, each in _settings(job, inputs, outputs, method).items()}
    settings["--output"] |= trainers.settings(outputs, capture)
    ownership = Ownership(where, capture.root, settings, outputs.overwrite)
    sources = [source for moment in ranks.own_share(where.moments, unbroken=has_history) for source in moment]
    todo = _unfinished(sources, where, ownership)
    report.targets, report.skipped = list(where.targets.values()), len(sources) - len(todo)
    if report.skipped and showing.is_shown(outputs):
        print("finished frames are computed again to be shown; their files stay as they are", file=sys.stderr)
    sink = Sink(outputs, where, ownership, job, capture)
    ordered = replace(capture, sources=[source for moment in where.moments for source in moment])
    with (
        closing(compute(ordered, sources if showing.is_shown(outputs) else todo, check=sink.check)) as results,
        showing.shown(results, job, outputs, capture, report, sink.step) as passed,
    ):
        _write_behind(passed, {source.name for source in todo}, sink, report)
    if report.written or report.skipped:
        trainers.write_sidecar(outputs, capture)
    ranks.wait_for_the_others()
    return report


def _unfinished(sources: Sequence[Source], where: Destinations, ownership: Ownership) -> list[Source]:
    remove_abandoned({path for source in sources for path in where.paths(source.name).values()})
    finished = (source for source in sources if ownership.is_finished(source.name))
    if changed := next((source.path for source in finished if ownership.is_outdated(source.name, source.path)), None):
        warn(f"{changed} is newer than its output, which is kept; --overwrite does the frames again.", stacklevel=1)
    return [source for source in sources if not ownership.is_finished(source.name)]


def _settings(job: Job, inputs: Inputs, outputs: Outputs, method: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each output, all that the user said which bears on it."""
    shared = inputs.given() | {name: Path(v) if isinstance(v, str) else v for name, v in method.items() if v}

    def of(options: dict[str, Any]) -> dict[str, Any]:
        return {"command": job} | {flag(name): described(value, inputs.source) for name, value in options.items()}

    return {output: of(shared | own) for output, own in outputs.shaping().items()}


def _found_files(capture: Capture, inputs: Inputs) -> dict[str, Any]:
    """A calibration or poses that lay in the capture count as those that were given do."""
    given = (inputs.calib, inputs.poses, inputs.confidence, inputs.source)
    files = (path for path in capture.paths if path not in given and path.suffix.lower() in _DESCRIPTION_SUFFIXES)
    return {path.name: described(path, inputs.source) for path in files if path.is_file()}


def _write_behind(results: Iterable[tuple[Frame, Result]], names: Collection[str], sink: Sink, report: Report) -> None:
    """Of the `results`, those with these `names`."""
    writing: list[tuple[str, Future[None]]] = []

    def finish_writing() -> None:
        while writing:
            name, written = writing.pop()
            with report.attempt(name):
                written.result()
                report.written += 1

    with ThreadPoolExecutor(1) as writer:
        try:
            for frame, result in results:
                finish_writing()
                if frame.name in names:
                    sink.check_result(result)
                    writing.append((frame.name, writer.submit(sink.write, frame, result)))
            finish_writing()
        finally:
            writer.submit(sink.__exit__, *sys.exc_info()).result()
