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

_SCRATCH = ".depthloom.partial-"  # the prefix of every scratch folder's name
_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)  # NumPy reports a short write with no error number


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path in a hidden folder beside `path`, and move that file to `path` if the block succeeds.

    A `path` that is already temporary is yielded unchanged, so that an outer block decides when the file is moved.
    A failed write raises an OSError that names `path`.
    """
    path = Path(path)
    is_nested = path.parent.name.startswith(_SCRATCH)
    try:
        with nullcontext(path.parent) if is_nested else _scratch_folder(path.parent) as folder:
            yield folder / path.name
            if not is_nested:
                (folder / path.name).replace(path)
    except OSError as error:
        if _SCRATCH in str(error.filename) or (error.filename is None and error.errno in _NO_ROOM):
            final = path.parent.parent / path.name if is_nested else path
            raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(final)) from error
        raise


def write_file(path: str | Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def remove_abandoned(outputs: Iterable[Path]) -> None:
    """Delete the scratch folders that killed processes left beside `outputs`. Locked folders are in use and stay."""
    for folder in {output.parent for output in outputs}:
        for scratch in folder.glob(f"{_SCRATCH}*"):
            with suppress(OSError), (scratch / _LOCK).open("a") as lock:
                if _acquire(lock):
                    shutil.rmtree(scratch)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder, locked while in use. The OS releases the lock if the process is killed."""
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        folder = parent / f"{_SCRATCH}{secrets.token_hex(6)}"
        folder.mkdir()
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            try:  # before we hold the lock, another run's `remove_abandoned` may delete the folder or its lock file
                _acquire(lock := stack.enter_context((folder / _LOCK).open("a")), wait=True)
                is_ours = os.path.samestat(os.fstat(lock.fileno()), (folder / _LOCK).stat())
            except FileNotFoundError:
                continue
            if is_ours:
                yield folder
                return


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on `folder`, waiting for it. Run unlocked if the folder is missing or cannot be locked."""
    with ExitStack() as stack:
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            _acquire(handle, wait=True)
        yield


def _acquire(lock: IO[str] | int, wait: bool = False) -> bool:
    """Lock a file, and return whether that worked. Always False where the file system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True
