"""The `depthloom` command. A command's module imports PyTorch and other heavy libraries only when it runs."""

import atexit
import ctypes
import functools
import gc
import os
import platform
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

import typer

from depthloom.cli import calibrate, evaluate, frames, fuse, models, node, train
from depthloom.errors import InputError, is_out_of_memory

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # parameter numbers for glibc's mallopt
LARGEST_BLOCK, MOST_KEPT = 128 * 2**20, 1536 * 2**20


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Dense, sharp, metric depth from what a depth sensor gives.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in (
        *(models.demo, frames.complete, frames.denoise, frames.upsample, frames.project, calibrate.calibrate),
        *(fuse.fuse, node.node, evaluate.evaluate, train.train, models.export, models.models),
    ):
        # Arguments that `node` does not know go to ROS.
        context = {"allow_extra_args": True, "ignore_unknown_options": True} if command is node.node else None
        app.command(context_settings=context)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 if some frames of many failed, 2 on a user's mistake."""
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # printed file names may hold undecodable bytes
        sys.stdout.reconfigure(errors="backslashreplace")
    thresholds = gc.get_threshold()
    # Importing PyTorch creates many long-lived objects. Collect garbage rarely, and not at exit, since scanning those
    # objects would take a third of a one-frame run.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        with warnings.catch_warnings():
            # Pillow warns of oversized and damaged files just before the readers refuse them in better words.
            warnings.filterwarnings("ignore", module="PIL")
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            build_app()(arguments, prog_name="depthloom")
    except Exception as error:
        if isinstance(error, InputError):
            message = str(error)
        elif isinstance(error, OSError):
            message = f"{error}. Check the path, its permissions and the free space."
        elif is_out_of_memory(error):
            message = "out of memory. Free some, or use smaller frames or batches."
        else:
            raise
        typer.echo(f"error: {message}", err=True)
        sys.exit(2)
    finally:
        gc.set_threshold(*thresholds)


@functools.cache
def keep_freed_memory() -> None:
    """Ask glibc to keep large freed blocks, since page-faulting them in again can take longer than the network runs."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc" and not tuned:
        library = ctypes.CDLL(None)
        if library.mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK) or library.mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK // 4):
            library.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Triton prints long leak reports unless garbage is collected at exit
        gc.freeze()
