"""`depthloom evaluate`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from depthloom.captures.inputs import Inputs
from depthloom.cli.options import with_settings
from depthloom.errors import InputError
from depthloom.inference import DEFAULT_MODELS
from depthloom.pipeline.settings import Runtime

Baselines = Literal["also", "none", "only"]


@with_settings("size", "model", "precision")
def evaluate(
    inputs: Inputs,
    runtime: Runtime,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="sensor, points-N, lines-N, holdout, holes, noisy-N, shrink-N, density, lines, outliers, "
            "middlebury-noisy or middlebury-clean. By default, one that suits the data.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME|FILE", help="A shipped name or a weights file; repeat to compare.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write every frame's scores here.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")] = None,
    baselines: Annotated[Baselines, typer.Option(help="Whether classical methods are scored.")] = "also",
    frames: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Score at most this many, at even steps.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Decides which points are drawn.")] = 0,
    no_image: Annotated[bool, typer.Option("--no-image", help="Keep the images from every method.")] = False,
    submission: Annotated[
        Path | None, typer.Option(help="Instead, complete KITTI's test frames into this zip.")
    ] = None,
    predictions: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Score another method's depth files; repeat to compare.")
    ] = None,
    prediction_unit: Annotated[
        list[str] | None,
        typer.Option(metavar="UNIT", help="By default floats are metres, and integers have the data's unit."),
    ] = None,
    align: Annotated[
        list[str] | None,
        typer.Option(metavar="HOW", help="Fit predictions to the truth: median, scale-shift, inverse or none."),
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="Score only where this file, or a folder's, is above 0.")] = None,
    write_inputs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Instead, save the protocol's inputs, to run a method on.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that are not earlier outputs.")] = False,
) -> None:
    """Score models and other methods on your frames.

    They stand beside classical methods, against ground truth or held-out measurements.
    """
    from depthloom.captures.capture import METRES
    from depthloom.captures.formats import kitti_completion
    from depthloom.evaluation import methods, outputs, protocols, scoring, tables
    from depthloom.evaluation.benchmark import Benchmark
    from depthloom.evaluation.benchmark_frames import load_frame, open_dataset
    from depthloom.evaluation.predictions import Predictions, parse_alignment, row_names
    from depthloom.io.units import parse_unit
    from depthloom.preview import printable

    folders, models = predictions or [], model or []
    units = _for_each(folders, "--prediction-unit", prediction_unit, parse_unit)
    alignments = _for_each(folders, "--align", align, parse_alignment)
    scores_something = json_file or report or folders or mask
    if submission:
        if scores_something or protocol or frames or inputs.split or no_image or write_inputs or len(models) > 1:
            raise InputError("--submission completes every test frame with one model; give only --model and --device.")
        if not kitti_completion.is_here(inputs.source):
            raise InputError(
                f"{inputs.source} has no {kitti_completion.SELECTIONS['test']}; unpack KITTI's archive there."
            )
        inputs = replace(inputs, split="test")
    if write_inputs and (scores_something or models):
        raise InputError(
            "--write-inputs scores nothing; leave out --model, --predictions, --mask, --json and --report."
        )
    if models and baselines == "only":
        raise InputError("--baselines only leaves out every model; drop it or --model.")

    with closing(open_dataset(inputs)) as whole:
        typer.echo(printable(whole.summary), err=True)
        read = [*whole.files_read(), inputs.source, inputs.calib, inputs.poses]
        paths = {"--json": json_file, "--report": report, "--submission": submission}
        outputs.check_outputs(paths, [*read, mask, *folders, *map(Path, models)], overwrite)
        if submission:
            name = models[0] if models else DEFAULT_MODELS["complete"]
            outputs.write_submission(whole, methods.load_method(name, "complete", whole.unit, runtime), submission)
            typer.echo(f"wrote {len(whole)} frames to {submission}")
            return

        capture = whole.every_kth(frames) if frames else whole
        first = load_frame(capture.entries[0])
        chosen = protocols.find_protocol(protocol or protocols.default_protocol(first), first)
        chosen = replace(chosen, uses_image=False) if no_image else chosen
        benchmark = Benchmark(capture, chosen, seed, whole if frames else None)
        if write_inputs:
            count = outputs.write_inputs(benchmark, write_inputs, read, overwrite)
            unit = "metres" if capture.unit == METRES else capture.unit
            typer.echo(f"frames: {count} written to {write_inputs}, to {chosen.job} under {chosen.name}; unit: {unit}")
            return

        benchmark = benchmark.with_mask(mask) if mask else benchmark
        classical = [] if baselines == "none" else methods.classical_methods(chosen.job)
        if not models and not folders and baselines != "only":
            models = [*chosen.models] or [DEFAULT_MODELS[chosen.job]]
        names = row_names(folders, [*(method.name for method in classical), *models])
        predicted = [Predictions(benchmark, *each) for each in zip(names, folders, units, alignments, strict=True)]
        loaded = [methods.load_method(name, chosen.job, capture.unit, runtime) for name in dict.fromkeys(models)]
        evaluation = scoring.evaluate(benchmark, [*classical, *loaded, *predicted])

        markdown = [table.as_markdown() for table in tables.tables(evaluation)]
        typer.echo(printable("\n\n".join([tables.summary(evaluation), *markdown])))
        files = {json_file: outputs.json_text(evaluation.as_json()).encode()} if json_file else {}
        if report:
            from depthloom.evaluation.report import report as as_html  # Matplotlib is slow to import

            files[report] = as_html(evaluation).encode()
    outputs.write_files(files)
    for path in files:
        typer.echo(f"wrote {path}", err=True)


def _for_each(folders: list[Path], flag: str, texts: list[str] | None, parse: Callable[[str], Any]) -> list[Any]:
    if texts and not folders:
        raise InputError(f"{flag} describes predictions; give --predictions, or leave it out.")
    if texts and len(texts) not in (1, len(folders)):
        raise InputError(f"give {flag} once, or once for each --predictions, in the same order.")
    values = [parse(text) for text in texts] if texts else [None]
    return values * (len(folders) // len(values))
