"""Writes that leave either the whole output or nothing."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

_SCRATCH = ".depthloom.partial-"  # how the name of each scratch folder begins
_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)  # NumPy reports a short write with no error number


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a path of the same name, in a hidden folder beside `path`, that takes its place if the block succeeds.

    Given such a path, it yields it as it is, so that a caller can hold back several writers' files together.
    A failed write raises an OSError that names `path`.
    """
    path = Path(path)
    is_held_back = path.parent.name.startswith(_SCRATCH)
    try:
        with nullcontext(path.parent) if is_held_back else _scratch_folder(path.parent) as folder:
            yield folder / path.name
            if not is_held_back:
                (folder / path.name).replace(path)
    except OSError as error:
        if _SCRATCH in str(error.filename) or (error.filename is None and error.errno in _NO_ROOM):
            final = path.parent.parent / path.name if is_held_back else path
            raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(final)) from error
        raise


def remove_abandoned(outputs: Iterable[Path]) -> None:
    """Delete what killed processes had written beside `outputs`, and leave what living ones are writing."""
    for folder in {output.parent for output in outputs}:
        for scratch in folder.glob(f"{_SCRATCH}*"):
            with suppress(OSError), (scratch / _LOCK).open("a") as lock:
                if _take(lock):
                    shutil.rmtree(scratch)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """A new hidden folder, locked while it is in use. The system lets go of a killed process's lock."""
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        folder = parent / f"{_SCRATCH}{secrets.token_hex(6)}"
        folder.mkdir()
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            try:  # until it is locked, another run's `remove_abandoned` may delete it, or make its lock file anew
                _take(lock := stack.enter_context((folder / _LOCK).open("a")), wait=True)
                is_ours = os.path.samestat(os.fstat(lock.fileno()), (folder / _LOCK).stat())
            except FileNotFoundError:
                continue
            if is_ours:
                yield folder
                return


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Wait until no other run is in such a block for `folder`. Where there are no locks, or no folder yet, go on."""
    with ExitStack() as stack:
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            _take(handle, wait=True)
        yield


def _take(lock: IO[str] | int, wait: bool = False) -> bool:
    """Whether it got the lock. False on a file system with no locks, so that nothing is cleared away there."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True
