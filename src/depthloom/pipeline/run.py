"""Runs complete, denoise, upsample or project: from a capture, through a predictor, to files and the viewer."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from depthloom.captures.inputs import Inputs, Job
from depthloom.captures.opening import open_inputs
from depthloom.errors import InputError
from depthloom.io.atomic import remove_abandoned
from depthloom.io.guard import Guard
from depthloom.pipeline import clouds, products, ranks, trainers, views
from depthloom.pipeline.destinations import Destinations
from depthloom.pipeline.predict import Predict, predictions
from depthloom.pipeline.priors import with_priors
from depthloom.pipeline.record import open_folders
from depthloom.pipeline.report import Report
from depthloom.pipeline.settings import Outputs
from depthloom.pipeline.sink import Sink


def run(
    job: Job,
    inputs: Inputs,
    outputs: Outputs,
    load_predictor: Callable[[], Predict],
    weights: Sequence[Path] = (),
    **method: Any,
) -> Report:
    """`weights` and the predictor options in `method` go in the record. Only `prior` and `history` are applied here."""
    outputs.check()
    if outputs.is_shown:  # import Rerun only for --view and --rrd
        from depthloom.view.recording import RerunRecording, is_own_recording
        from depthloom.view.runtime import check_screen
    if outputs.view:
        check_screen()
    capture, has_history = open_inputs(inputs, job), bool(method.get("history"))
    if method.get("prior"):
        capture = with_priors(capture, method["prior"])
    capture = replace(capture, paths=[*capture.paths, *weights])
    if not ranks.local_rank():
        print(capture.summary, file=sys.stderr)
    if outputs.output and (outputs.trainer or capture.is_reconstruction):
        outputs = trainers.with_defaults(outputs, capture)
        if job == "complete":
            capture, load_alone = views.with_neighbours_files(capture), load_predictor

            def load_predictor() -> Predict:
                return views.cross_checked(load_alone(), capture)

    guard = Guard(capture.files_read(), outputs.overwrite)
    where = Destinations(outputs, capture, guard)
    if outputs.rrd:
        guard.check("--rrd", outputs.rrd, [".rrd"], is_own_recording)
    if (where.is_bag or outputs.is_shown) and ranks.world_size() > 1:
        raise InputError(
            "several ranks cannot write one bag, or share --view or --rrd; write only folders, or run without torchrun."
        )
    folders = open_folders(job, inputs, method, where) if where.folders else {}
    report = Report([*where.targets.values()], len(capture) == 1, capture.losses, recording=outputs.rrd)
    sink = Sink(job, where, folders, report)

    entries = [e for group in where.groups[ranks.own_share(len(where.groups), unbroken=has_history)] for e in group]
    remove_abandoned(path for sequence in capture.sequences() for path in where.paths(sequence[0].name).values())
    todo = {entry.name for entry in entries if not sink.is_finished(entry.name)}
    report.skipped = len(entries) - len(todo) if outputs.output else 0
    if report.skipped and outputs.is_shown:
        print("finished frames are computed again to be shown; their files stay as they are", file=sys.stderr)
    ordered = replace(capture, entries=[entry for group in where.groups for entry in group])
    wanted = [entry for entry in entries if outputs.is_shown or entry.name in todo]
    results = predictions(ordered, wanted, load_predictor, report, history=has_history, check=sink.check)
    with closing(results), ExitStack() as stack, sink:
        viewer = stack.enter_context(RerunRecording(capture, outputs.view, outputs.rrd)) if outputs.is_shown else None
        for frame, result in results:
            # These errors would recur in every frame, so they end the run.
            if outputs.max_uncertainty or outputs.uncertainty:
                products.require_uncertainty(result)
            if outputs.sky and result.sky is None:
                raise InputError("this model does not estimate the sky; use one that does, or drop --sky.")
            if viewer and not viewer.is_closed:
                clouds.show(viewer, frame, result, job, outputs.max_uncertainty, sink.encoding(frame).step)
                report.shown += 1
            elif outputs.output is None:
                break
            if frame.name in todo:
                sink.put(frame, result)
        sink.finish()
    if outputs.trainer == "graphdeco" and (report.written or report.skipped):
        trainers.write_depth_params(outputs, capture)
    ranks.wait_for_the_others()
    return report
