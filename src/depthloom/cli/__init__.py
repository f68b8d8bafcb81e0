"""The `depthloom` command. A command's module imports PyTorch and other heavy libraries only when it runs."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

import typer

from depthloom.cli.allocator import keep_freed_memory
from depthloom.errors import InputError, is_out_of_memory

# Each is a module of this package that holds a function of the same name.
COMMANDS = [
    "demo",
    "complete",
    "denoise",
    "upsample",
    "project",
    "calibrate",
    "fuse",
    "node",
    "evaluate",
    "train",
    "export",
    "models",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Dense, sharp, metric depth from what a depth sensor gives.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in COMMANDS:
        # What `node` does not know is ROS's to read.
        settings = {"allow_extra_args": True, "ignore_unknown_options": True} if name == "node" else None
        app.command(name, context_settings=settings)(getattr(import_module(f"depthloom.cli.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 if some frames of many failed, 2 on a user's mistake."""
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    thresholds = gc.get_threshold()
    # Importing PyTorch makes a great many lasting objects. Sweeping them, on the way in and again at exit, would
    # take a third of a one-frame run.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_sweep)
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


def _skip_last_sweep() -> None:
    if "triton" not in sys.modules:  # its bindings print pages about leaks unless the sweep runs
        gc.freeze()


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
