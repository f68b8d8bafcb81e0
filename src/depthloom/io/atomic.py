"""Writes that leave either the whole output or nothing."""

import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_MARK = ".partial-"
_WORKSHOP = f".depthloom{_MARK}"
_LOCK = ".lock"


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a path with the same suffix, in a hidden folder beside `path`, that takes its place if the block succeeds.

    Given such a path, it yields it as it is, so that a caller can hold back several writers' files together.
    """
    path = Path(path)
    if path.parent.name.startswith(_WORKSHOP):
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with _workshop(path.parent) as folder:
        partial = folder / f".partial{path.suffix}"
        yield partial
        partial.replace(path)


def remove_abandoned(outputs: Collection[Path]) -> None:
    """Delete what killed processes had written beside `outputs`, and leave what living ones are writing."""
    for folder in {output.parent for output in outputs}:
        for partial in folder.glob(f".*{_MARK}*"):
            stem, _, tail = partial.name[1:].rpartition(_MARK)
            if partial.name.startswith(_WORKSHOP) and partial.is_dir():
                with suppress(OSError), (partial / _LOCK).open("a") as lock:
                    if _take(lock):
                        shutil.rmtree(partial)
            elif folder / (stem + Path(tail).suffix) in outputs:  # as version 0.1 named them
                shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


@contextmanager
def _workshop(parent: Path) -> Iterator[Path]:
    """A new hidden folder, locked while it is in use. The system lets go of a killed process's lock."""
    while True:
        folder = parent / f"{_WORKSHOP}{secrets.token_hex(6)}"
        folder.mkdir()
        try:
            lock = (folder / _LOCK).open("a")
        except FileNotFoundError:  # another run cleared it away before it was locked
            continue
        try:
            with lock:
                _take(lock, wait=True)
                if _is_in_place(lock, folder / _LOCK):
                    yield folder
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Wait until no other run is in such a block for `folder`. Where there are no locks, or no folder yet, go on."""
    with ExitStack() as stack:
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            _take(handle, wait=True)
        yield


def _is_in_place(lock: IO[str], path: Path) -> bool:
    """A run that clears away may have removed the file, and another may have made a new one."""
    try:
        return os.path.samestat(os.fstat(lock.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _take(lock: IO[str] | int, wait: bool = False) -> bool:
    """False where there are no locks, so that nothing is ever cleared away there."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True
