"""What every reader shares: checks on a path, and one kind of error, whichever library decodes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from depthloom.errors import InputError


def this_thread() -> tuple[int, int]:
    """A key for per-thread open files. It includes the process, since a forked child keeps its parent's thread id."""
    return os.getpid(), threading.get_ident()


def existing_file(path: str | Path) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file here.")
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty; copy or export it again.")
    return path


@contextmanager
def decoding(source: object, kind: str) -> Iterator[None]:
    """Blame the file for what a decoder raises: the libraries share no error type for damaged input."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text where {kind} should be; save it again as UTF-8.") from error
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"{source} cannot be read as {kind} ({detail}). It is truncated, damaged or in another format; "
            "copy or export it again."
        ) from error


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put the file, or the place in it, before the message of an InputError."""
    try:
        yield
    except InputError as error:
        error.args = (f"{where}: {error}",)  # in place, so that a subclass is kept
        raise
