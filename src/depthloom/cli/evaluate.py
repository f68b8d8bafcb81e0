"""`depthloom evaluate`."""

# ruff: noqa: RUF009 (`option` returns a dataclass field, so it is a safe default)
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import typer

from depthloom.captures.inputs import Inputs, option
from depthloom.cli.options import with_settings
from depthloom.errors import InputError
from depthloom.inference import DEFAULT_MODELS
from depthloom.pipeline.settings import Runtime


@dataclass(frozen=True)
class ScoringOptions:
    protocol: str | None = option(
        "sensor, points-N, lines-N, holdout, holes, camera, noisy-N, shrink-N, density, lines, outliers, "
        "middlebury-noisy or middlebury-clean. By default, one that suits the data.",
        metavar="NAME",
    )
    models: list[str] | None = option("A model to score; repeat to compare.", flags=["--model"], metavar="NAME|FILE")
    json: Path | None = option("Write every frame's scores here.")
    report: Path | None = option("Write a self-contained HTML report here.")
    baselines: Literal["also", "none", "only"] = option("Whether classical methods are scored.", "also")
    frames: int | None = option("Score at most this many, at even steps.", min=1, metavar="N")
    seed: int = option("Decides which points are drawn.", 0, min=0, metavar="N")
    no_image: bool = option("Keep the images from every method.", False)
    submission: Path | None = option("Instead, complete KITTI's test frames into this zip.")
    predictions: list[Path] | None = option("Score another method's depth files; repeat to compare.", metavar="FOLDER")
    prediction_unit: list[str] | None = option("By default metres, or the data's unit for integers.", metavar="UNIT")
    align: list[str] | None = option("Fit predictions to truth: median, scale-shift, inverse or none.", metavar="HOW")
    mask: Path | None = option("Score only where this file, or a folder's, is above 0.")
    write_inputs: Path | None = option("Instead, save the protocol's inputs, to run a method on.", metavar="FOLDER")
    overwrite: bool = option("Replace files that are not earlier outputs.", False)


@with_settings("size", "model", "precision")
def evaluate(inputs: Inputs, options: ScoringOptions, runtime: Runtime) -> None:
    """Score models and other methods on your frames.

    They stand beside classical methods, against ground truth or held-out measurements.
    """
    from depthloom.captures.capture import METRES
    from depthloom.captures.formats.kitti_completion import SELECTIONS, is_here
    from depthloom.evaluation import methods, outputs, protocols, report, scoring, tables
    from depthloom.evaluation.benchmark import Benchmark, load_frame, open_dataset
    from depthloom.evaluation.predictions import Predictions, row_names
    from depthloom.io.units import parse_unit
    from depthloom.preview import printable

    folders, models, submission = options.predictions or [], options.models or [], options.submission
    units = _for_each(folders, "--prediction-unit", [*map(parse_unit, options.prediction_unit or ())])
    alignments = _for_each(folders, "--align", options.align or [])
    for_scores = options.json or options.report or folders or options.mask
    if submission:
        chooses_frames = options.protocol or options.frames or inputs.split or options.no_image
        if for_scores or chooses_frames or options.write_inputs or len(models) > 1:
            raise InputError("--submission completes every test frame with one model; give only --model and --device.")
        if not is_here(inputs.source):
            raise InputError(f"{inputs.source} has no {SELECTIONS['test']}; unpack KITTI's archive there.")
        inputs = replace(inputs, split="test")
    if options.write_inputs and (for_scores or models):
        raise InputError("--write-inputs scores nothing; drop --model, --predictions, --mask, --json and --report.")
    if models and options.baselines == "only":
        raise InputError("--baselines only leaves out every model; drop it or --model.")

    with closing(open_dataset(inputs)) as whole:
        typer.echo(printable("\nerror: ".join([whole.summary, *whole.losses])), err=True)
        status = 1 if whole.losses else 0
        read = [*whole.files_read(), inputs.source, inputs.calib, inputs.poses, options.mask, *map(Path, models)]
        paths = {"--json": options.json, "--report": options.report, "--submission": submission}
        outputs.check_outputs(paths, [*read, *folders], options.overwrite)
        if submission:
            name = models[0] if models else DEFAULT_MODELS["complete"]
            outputs.write_submission(whole, methods.load_method(name, "complete", whole.unit, runtime), submission)
            typer.echo(f"wrote {len(whole)} frames to {submission}")
            return

        capture = whole.every_kth(options.frames) if options.frames else whole
        protocol = protocols.find_protocol(options.protocol, load_frame(capture.entries[0]))
        protocol = replace(protocol, uses_image=False) if options.no_image else protocol
        benchmark, job = Benchmark(capture, protocol, options.seed, whole if options.frames else None), protocol.job
        if folder := options.write_inputs:
            count = outputs.write_inputs(benchmark, folder, read, options.overwrite)
            unit = "metres" if capture.unit == METRES else capture.unit
            typer.echo(f"frames: {count} written to {folder}, to {job} under {protocol.name}; unit: {unit}")
            raise typer.Exit(status)

        benchmark = benchmark.with_mask(options.mask) if options.mask else benchmark
        classical = [] if options.baselines == "none" else methods.classical_methods(job)
        if not models and not folders and options.baselines != "only":
            models = [*protocol.models] or [DEFAULT_MODELS[job]]
        names = row_names(folders, [*(method.name for method in classical), *models])
        predicted = [Predictions(benchmark, *each) for each in zip(names, folders, units, alignments, strict=True)]
        loaded = [methods.load_method(name, job, capture.unit, runtime) for name in dict.fromkeys(models)]
        evaluation = scoring.evaluate(benchmark, [*classical, *loaded, *predicted])

        markdown = [table.as_markdown() for table in tables.tables(evaluation)]
        typer.echo(printable("\n\n".join([tables.summary(evaluation), *markdown])))
        files = {options.json: outputs.json_text(evaluation.as_json()).encode()} if options.json else {}
        if options.report:
            files[options.report] = report.report(evaluation).encode()
    outputs.write_files(files)
    for path in files:
        typer.echo(f"wrote {path}", err=True)
    raise typer.Exit(status)


def _for_each(folders: list[Path], flag: str, values: list[Any]) -> list[Any]:
    if values and (not folders or len(values) not in (1, len(folders))):
        raise InputError(f"{flag} describes --predictions; give it once, or once for each of those, in the same order.")
    return values if len(values) == len(folders) else (values or [None]) * len(folders)
