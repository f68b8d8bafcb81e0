"""Helpers for all readers: path checks, turning decoders' errors into InputError, and random access to streams."""

import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from depthloom.errors import InputError

Item = TypeVar("Item")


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


def small_file(path: Path, kind: str, megabytes: int = 4) -> Path:
    if existing_file(path).stat().st_size > megabytes * 10**6:
        raise InputError(f"{path} is over {megabytes:,} MB, too large for {kind}; check the path, or shorten the file.")
    return path


@contextmanager
def decoding(source: object, kind: str) -> Iterator[None]:
    """Turn exceptions in the block into an InputError naming `source`, since each library raises its own types."""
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
    """Prefix `where` (a file, or a place in one) to the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        error.args = (f"{where}: {error}",)  # edit the error instead of raising a new one, to keep its subclass
        raise


class Cursor(Generic[Item]):
    """Random access to a video or a bag's topic. `start(n)` must yield (number, item), beginning at or before item n.

    The stream stays open between reads, and is restarted only to go back, or to skip more than `leap` items. Each
    thread and forked child opens its own stream, since neither SQLite nor a file's position can be shared.
    """

    def __init__(self, start: Callable[[int], Generator[tuple[int, Item], None, None]], leap: int = 64) -> None:
        self._start, self._leap = start, leap
        self._places: dict[tuple[int, int], tuple[Generator[tuple[int, Item], None, None], int, Item]] = {}

    def get(self, index: int) -> Item | None:
        """The item numbered `index`, or None if the stream has no such item."""
        place = self._places.get(this_thread())
        if place and place[1] == index:
            return place[2]
        if place and place[1] < index <= place[1] + self._leap:
            stream = self._places.pop(this_thread())[0]
        else:
            self.close()
            stream = self._start(index)
        for number, item in stream:
            if number >= index:
                self._places[this_thread()] = stream, number, item
                return item if number == index else None
        return None

    def close(self) -> None:
        if place := self._places.pop(this_thread(), None):
            place[0].close()
