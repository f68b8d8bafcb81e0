"""The `depthloom` command. A command's module imports PyTorch and other heavy libraries only when it runs."""

import atexit
import dataclasses
import functools
import gc
import inspect
import sys
import warnings
from collections.abc import Collection, Sequence
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from depthloom.captures.inputs import flag
from depthloom.cli import calibrate, evaluate, frames, fuse, models, node, train
from depthloom.cli.allocator import keep_freed_memory
from depthloom.cli.options import PARSERS, Command
from depthloom.errors import InputError, is_out_of_memory

COMMANDS: list[Command] = [
    *(models.demo, frames.complete, frames.denoise, frames.upsample, frames.project, calibrate.calibrate, fuse.fuse),
    *(node.node, evaluate.evaluate, train.train, models.export, models.models),
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Dense, sharp, metric depth from what a depth sensor gives.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in COMMANDS:
        # Arguments that `node` does not know go to ROS.
        context = {"allow_extra_args": True, "ignore_unknown_options": True} if command is node.node else None
        settings = vars(command).get("settings")
        app.command(context_settings=context)(_spread(command, *settings) if settings else command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 if some frames of many failed, 2 on a user's mistake."""
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    thresholds = gc.get_threshold()
    # Importing PyTorch makes a great many lasting objects. Scanning them for garbage, as they are made and again at
    # exit, would take a third of a one-frame run.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        with warnings.catch_warnings():
            # Pillow warns of oversized and damaged files just before the readers refuse them in better words.
            warnings.filterwarnings("ignore", module="PIL")
            warnings.showwarning = _show_warning
            build_app()(arguments, prog_name="depthloom")
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
    except OSError as error:
        typer.echo(f"error: {error}. Check the path, its permissions and the free space.", err=True)
        sys.exit(2)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        typer.echo("error: out of memory. Free some, or use smaller frames or batches.", err=True)
        sys.exit(2)
    finally:
        gc.set_threshold(*thresholds)


def _spread(command: Command, without: Collection[str], own: dict[str, Any]) -> Command:
    """The command as Typer needs it: with a parameter for each field of its dataclasses. See `with_settings`."""
    parameters = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            fields = dataclasses.fields(parameter.annotation)
            wanted = [each for each in fields if each.name not in without and each.name.split("_")[0] not in without]
            groups[name] = parameter.annotation, [each.name for each in wanted]
            parameters += [_parameter(each, own.get(each.name)) for each in wanted]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        given |= {name: parse(given[name]) for name, parse in PARSERS.items() if given.get(name) is not None}
        settings = {name: kind(**{key: given.pop(key) for key in keys}) for name, (kind, keys) in groups.items()}
        command(**settings, **given)

    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


def _parameter(field: dataclasses.Field[Any], own: Any) -> inspect.Parameter:
    about, is_argument = dict(field.metadata), field.default is dataclasses.MISSING and not own
    flags, _ = about.pop("flags", [flag(field.name)]), about.pop("needs", None)
    info = typer.Argument(**about) if is_argument else typer.Option(*flags, **about)
    annotation = own or Annotated[str | None if field.name in PARSERS else field.type, info]
    default = inspect.Parameter.empty if is_argument else None if own else field.default
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings print pages about leaks unless garbage is collected at exit
        gc.freeze()


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
