"""`depthloom evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from depthloom.captures.inputs import TOLERANCE, Inputs
from depthloom.cli.options import with_settings
from depthloom.errors import InputError
from depthloom.pipeline.settings import DEFAULT_MODELS

if TYPE_CHECKING:
    from depthloom.evaluation.scoring import Evaluation

Baselines = Literal["also", "none", "only"]


@with_settings("size")
def evaluate(
    inputs: Inputs,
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
    device: Annotated[
        str | None, typer.Option("--device", metavar="DEVICE", help="cpu, cuda, cuda:1, mps and so on.")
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
    from depthloom.evaluation import methods, outputs, protocols, scoring, written_inputs
    from depthloom.evaluation.benchmark_frames import open_dataset
    from depthloom.evaluation.masks import open_masks
    from depthloom.evaluation.prediction_folders import PredictionFolders, row_names
    from depthloom.evaluation.trials import load_frame
    from depthloom.io.units import parse_unit

    folders, tolerance = predictions or [], TOLERANCE if inputs.tolerance is None else inputs.tolerance
    units = _for_each(folders, "--prediction-unit", prediction_unit, parse_unit)
    alignments = _for_each(folders, "--align", align, _parse_alignment)
    _check_outputs({"--json": json_file, "--report": report, "--submission": submission}, inputs, overwrite)
    scores_something = json_file or report or folders or mask
    if submission:
        if scores_something or protocol or frames or inputs.split or no_image or write_inputs or len(model or ()) > 1:
            raise InputError("--submission completes every test frame with one model; give only --model and --device.")
        _submit(inputs, model[0] if model else DEFAULT_MODELS["complete"], device, submission)
        return
    if write_inputs and (scores_something or model):
        raise InputError(
            "--write-inputs scores nothing; leave out --model, --predictions, --mask, --json and --report."
        )
    if model and baselines == "only":
        raise InputError("--baselines only leaves out every model; drop it or --model.")

    with closing(open_dataset(inputs)) as whole:
        typer.echo(outputs.printable(whole.summary), err=True)
        dataset = whole.every_kth(frames) if frames else whole
        first = load_frame(dataset.sources[0])
        chosen = protocols.find_protocol(protocol or protocols.default_protocol(first), first)
        chosen = replace(chosen, uses_image=False) if no_image else chosen
        if write_inputs:
            with _progress(len(dataset)) as advance:
                count = written_inputs.write_inputs(dataset, chosen, seed, write_inputs, overwrite, advance)
            unit = "metres" if dataset.unit == METRES else dataset.unit
            typer.echo(f"frames: {count} written to {write_inputs}, to {chosen.job} under {chosen.name}; unit: {unit}")
            return

        masks = open_masks(mask, whole, dataset, tolerance) if mask else None
        classical = [] if baselines == "none" else methods.classical_methods(chosen.job)
        usual = [] if folders or baselines == "only" else chosen.models or [DEFAULT_MODELS[chosen.job]]
        models = dict.fromkeys(model or usual)
        names = row_names(folders, [*(method.name for method in classical), *models])
        opener = PredictionFolders(whole, dataset, chosen, seed, masks, tolerance)
        predicted = list(map(opener.open, names, folders, units, alignments))
        loaded = [methods.load_method(name, chosen.job, dataset.unit, device) for name in models]
        with _progress(len(dataset)) as advance:
            evaluation = scoring.evaluate(dataset, chosen, [*classical, *loaded, *predicted], seed, advance, masks)
        _present(evaluation, json_file, report)


def _for_each(folders: list[Path], flag: str, texts: list[str] | None, parse: Callable[[str], Any]) -> list[Any]:
    if texts and not folders:
        raise InputError(f"{flag} describes predictions; give --predictions, or leave it out.")
    if texts and len(texts) not in (1, len(folders)):
        raise InputError(f"give {flag} once, or once for each --predictions, in the same order.")
    values = [parse(text) for text in texts] if texts else [None]
    return values * (len(folders) // len(values))


def _parse_alignment(text: str) -> str:
    from depthloom.evaluation.alignment import Alignment

    if text not in get_args(Alignment):
        raise InputError(f"there is no --align {text}; choose from {', '.join(get_args(Alignment))}.")
    return text


def _check_outputs(paths: dict[str, Path | None], inputs: Inputs, overwrite: bool) -> None:
    """Before the work, not after it."""
    from depthloom.evaluation.outputs import check_output

    for flag, path in paths.items():
        if path is None:
            continue
        place = path.resolve()
        if place.parent.name.lower() == "calib" or (inputs.calib and inputs.calib.resolve() == place):
            raise InputError(f"{path} is where the calibration is; write the scores elsewhere.")
        check_output(flag, path, (inputs.source, inputs.calib, inputs.poses), overwrite)


def _submit(inputs: Inputs, model: str, device: str | None, path: Path) -> None:
    from depthloom.captures.formats import kitti_completion
    from depthloom.captures.opening import open_inputs
    from depthloom.evaluation.methods import load_method
    from depthloom.evaluation.submission import write_submission

    if not kitti_completion.recognises(inputs.source, "score"):
        raise InputError(f"{inputs.source} has no {kitti_completion.SELECTIONS['test']}; unpack KITTI's archive there.")
    dataset = open_inputs(replace(inputs, split="test"), "score")
    method = load_method(model, "complete", dataset.unit, device)
    with _progress(len(dataset.sources)) as advance:
        write_submission(dataset, method, path, advance)
    typer.echo(f"wrote {len(dataset.sources)} frames to {path}")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("frames", total=total)
        yield lambda: progress.advance(task)


def _present(evaluation: "Evaluation", json_file: Path | None, report: Path | None) -> None:
    from depthloom.evaluation.outputs import json_text, printable, write_texts
    from depthloom.evaluation.tables import summary, tables

    paragraphs = (text for table in tables(evaluation) for text in (table.title, table.as_markdown(), *table.notes))
    typer.echo(printable("\n\n".join([summary(evaluation), *paragraphs])))
    texts = {json_file: json_text(evaluation.as_json())} if json_file else {}
    if report:
        from depthloom.evaluation.report import report as as_html

        texts[report] = as_html(evaluation)
    write_texts(texts)
    for path in texts:
        typer.echo(f"wrote {path}", err=True)
