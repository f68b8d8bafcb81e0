"""`depthloom evaluate`."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from depthloom.captures.inputs import Inputs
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
            help="sensor, points-N, lines-N, holdout, holes, noisy-N, shrink-N, density, lines, outliers, "
            "middlebury-noisy or middlebury-clean. By default, one that suits the data."
        ),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A shipped name or a weights file; repeat to compare.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write every frame's scores here.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")] = None,
    baselines: Annotated[Baselines, typer.Option(help="Whether classical methods are scored.")] = "also",
    frames: Annotated[int | None, typer.Option(min=1, help="Score at most this many, at even steps.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides which points are drawn.")] = 0,
    no_image: Annotated[bool, typer.Option("--no-image", help="Keep the images from every method.")] = False,
    submission: Annotated[
        Path | None, typer.Option(help="Instead, complete KITTI's test frames into this zip.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1, mps and so on.")] = None,
) -> None:
    """Score models beside classical methods, against ground truth or on measurements that are held out."""
    from depthloom.evaluation import methods, protocols, scoring
    from depthloom.evaluation.benchmark_frames import open_dataset

    for path, suffixes in ((json_file, (".json",)), (report, (".html", ".htm")), (submission, (".zip",))):
        _check_output(path, suffixes, inputs.calib)
    if submission:
        if protocol or json_file or report or frames or inputs.split or no_image or len(model or ()) > 1:
            raise InputError("--submission completes every test frame with one model; give only --model and --device.")
        _submit(inputs, model[0] if model else DEFAULT_MODELS["complete"], device, submission)
        return
    if model and baselines == "only":
        raise InputError("--baselines only leaves out every model; drop it or --model.")

    dataset = open_dataset(inputs)
    typer.echo(dataset.summary, err=True)
    dataset = dataset.every_kth(frames) if frames else dataset
    first = dataset.sources[0].load()
    chosen = protocols.find_protocol(protocol or protocols.default_protocol(first), first)
    chosen = replace(chosen, uses_image=False) if no_image else chosen
    rows = [] if baselines == "none" else methods.classical_methods(chosen.job)
    if baselines != "only":
        names = dict.fromkeys(model or chosen.models or [DEFAULT_MODELS[chosen.job]])
        rows += [methods.load_method(name, chosen.job, dataset.unit, device) for name in names]
    with _progress(len(dataset.sources)) as advance:
        evaluation = scoring.evaluate(dataset, chosen, rows, seed, advance)

    _print(evaluation)
    texts = {json_file: json.dumps(evaluation.as_json(), indent=1, ensure_ascii=False) + "\n"} if json_file else {}
    if report:
        from depthloom.evaluation.report import report as as_html

        texts[report] = as_html(evaluation)
    _write(texts)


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


def _check_output(path: Path | None, suffixes: tuple[str, ...], calib: Path | None) -> None:
    """Before the work, not after it. A calibration is the only input that has an output's suffix."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {suffixes[0]}.")
    if (calib and path.resolve() == calib.resolve()) or path.resolve().parent.name.lower() == "calib":
        raise InputError(f"{path} is where the calibration is; write the scores elsewhere.")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("frames", total=total)
        yield lambda: progress.advance(task)


def _print(evaluation: "Evaluation") -> None:
    from depthloom.evaluation.tables import summary, tables

    typer.echo(summary(evaluation))
    for table in tables(evaluation):
        typer.echo(f"\n{table.title}\n\n{table.as_markdown()}")
        for note in table.notes:
            typer.echo(f"\n{note}")


def _write(texts: dict[Path, str]) -> None:
    from depthloom.io.atomic import atomic_path

    with ExitStack() as together:
        for path, text in texts.items():
            together.enter_context(atomic_path(path)).write_text(text, encoding="utf-8", errors="replace")
    for path in texts:
        typer.echo(f"wrote {path}", err=True)
