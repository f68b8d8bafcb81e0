"""A bag's topics, and their messages as bytes."""

import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from depthloom.errors import InputError, require
from depthloom.io.reading import existing_file, this_thread

BAG_SUFFIXES = (".bag", ".mcap", ".db3")

_ROS1_ENDINGS = (".bag", ".bag.active")
_STORAGE_ENDINGS = (".mcap", ".db3", ".db3-wal", ".db3-shm", ".db3-journal")


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.name.lower().endswith((*BAG_SUFFIXES, *_ROS1_ENDINGS))
    if (path / "metadata.yaml").is_file():
        return True
    is_storage = (each.name.lower().endswith(_STORAGE_ENDINGS) for each in path.iterdir())
    return next(is_storage, False) and all(is_storage)


class Bag:
    """An open bag. It serves one thread of one process, and one stream of messages at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.ros1 = path, path.name.lower().endswith(_ROS1_ENDINGS) and not path.is_dir()
        reader_type = require("rosbags.rosbag1" if self.ros1 else "rosbags.rosbag2", "sensors").Reader
        if not path.is_dir():
            existing_file(path)
            if not self.ros1:  # rosbags knows its storage formats only by lower-case suffixes
                plugins = {path.suffix: reader_type.STORAGE_PLUGINS[path.suffix.lower()]}
                reader_type = type("Reader", (reader_type,), {"STORAGE_PLUGINS": plugins})
        elif not (path / "metadata.yaml").is_file():
            raise InputError(
                f"{path} has no metadata.yaml, as when a recording is cut off; give one of its files, or run "
                "`ros2 bag reindex` on it."
            )
        with self._explained("cannot be opened"):
            self._reader = reader_type(_QuotedPath(path))
            self._reader.open()
        self._opened = ExitStack()
        self._opened.callback(self._reader.close)
        self._stream = self._opened.enter_context(ExitStack())  # SQLite will not close while it is unfinished
        # Frames that are loaded by index, as in training, have no last one after which to close.
        weakref.finalize(self, _close_if_ours, self._opened, this_thread())
        connections = self._reader.connections
        self.types: dict[str, str] = {each.topic: each.msgtype for each in connections}
        self.definitions: dict[str, str] = {each.msgtype: each.msgdef.data for each in connections}

    def messages(self, topics: Collection[str], start: int | None = None) -> Iterator[tuple[str, int, bytes]]:
        """Each message's topic, log time and bytes, from the log time `start` on."""
        connections = [each for each in self._reader.connections if each.topic in topics]
        if not connections:
            return
        with self._explained("opens, but a part of it cannot be read"):
            self._stream.close()
            stream = self._stream.enter_context(closing(self._reader.messages(connections, start)))
            for connection, time, content in stream:
                yield connection.topic, time, content

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def _explained(self, failure: str) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            raise
        except Exception as error:  # the decompressors and SQLite share no error type with rosbags
            detail = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise InputError(f"{self.path} {failure} ({detail}). {self._remedy(detail)}") from error

    def _remedy(self, detail: str) -> str:
        is_mcap = self.path.suffix.lower() == ".mcap" or any(self.path.glob("*.mcap"))
        mend = "`rosbag reindex`" if self.ros1 else "`mcap recover`" if is_mcap else "sqlite3's `.recover`"
        if "not indexed" in detail or "end magic" in detail:
            return f"It has no index, as when a recording is cut off or a copy is truncated; run {mend} on it."
        if "Profile" in detail:
            return "Only MCAP files of ROS 2 messages are read; give the bag that it was converted from."
        if "not supported" in detail or "Unsupported" in detail or "Unindexed" in detail:
            return "Convert it to a plain, indexed bag with ROS's tools."
        if "missing" in detail and self.path.is_dir():
            return "Copy the whole folder again, or give one of its files."
        if "magic" in detail:
            return f"It is not a {'ROS 1' if self.ros1 else 'ROS 2'} bag; check the file and its suffix."
        return f"It is truncated or damaged; copy it again, or save what is left with {mend}."


def _close_if_ours(opened: ExitStack, owner: tuple[int, int]) -> None:
    """SQLite lets only the thread that opened a database close it."""
    if owner == this_thread():
        opened.close()


_SystemPath: Any = type(Path())


class _QuotedPath(_SystemPath):
    """rosbags formats a database's path into a URI, where ?, # and % have meanings."""

    def __format__(self, _: str) -> str:
        return quote(bytes(self), safe="/\\: ")
