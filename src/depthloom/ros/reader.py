"""A bag's topics, and their messages as bytes."""

import os
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from depthloom.errors import InputError, require
from depthloom.io.reading import existing_file, this_thread
from depthloom.ros.messages import FFMPEG_PACKET, TRANSFORMS, Decoder, usual_name

BAG_SUFFIXES = (".bag", ".mcap", ".db3")

_Record = tuple[str, int, bytes]
_ROS1_ENDINGS = (".bag", ".bag.active")
_STORAGE_ENDINGS = (".mcap", ".db3", ".db3-wal", ".db3-shm", ".db3-journal")
_TF_NAMES = ("tf", "tf_static")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this, since its first byte is zero
_MCAP_INDEX_HEADER = 15  # bytes before a message index's (log time, offset) pairs
_COPIES: "weakref.WeakValueDictionary[tuple[Path, int], _UnpackedFile]" = weakref.WeakValueDictionary()


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.name.lower().endswith((*BAG_SUFFIXES, *_ROS1_ENDINGS))
    if (path / "metadata.yaml").is_file():
        return True
    is_storage = (each.name.lower().endswith(_STORAGE_ENDINGS) for each in path.iterdir())
    return next(is_storage, False) and all(is_storage)


class Bag:
    """An open bag. Use it from one thread of one process, and read one iterator of messages at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.ros1 = path, path.name.lower().endswith(_ROS1_ENDINGS) and not path.is_dir()
        self._library = require("rosbags.rosbag1" if self.ros1 else "rosbags.rosbag2.reader", "sensors")
        self._opened, self._copies = ExitStack(), list[_UnpackedFile]()
        # Close on garbage collection, as training never calls close(). SQLite lets only the opening thread close it.
        weakref.finalize(self, _if_same, this_thread, this_thread(), self._opened.close)
        try:
            self.files, listed = _metadata_of(path) if path.is_dir() else ([existing_file(path)], {})
            self._readers = [self._open(file) for file in self.files]
            connections = [each for reader in self._readers for each in reader.connections]
            self.decoder = Decoder(self.ros1, {c.msgtype: c.msgdef.data for c in connections}.get(FFMPEG_PACKET))
        except (InputError, PermissionError):
            raise
        except Exception as error:  # the decompressors and SQLite share no error type with rosbags
            raise self._refusal(error) from error
        self._stream = self._opened.enter_context(ExitStack())  # holds the active iterator, to close it before SQLite
        self.types: dict[str, str] = {each.topic: usual_name(each.msgtype) for each in connections}
        self.tf_topics = [name for name in self.types if self.types[name] == TRANSFORMS and name.endswith(_TF_NAMES)]
        self.counts = Counter[str]()  # messages per topic, according to the bag's index
        for each in connections:
            self.counts[each.topic] += each.msgcount
        if len(self.files) == 1:  # SQLite's counts omit lost rows; metadata.yaml's may include a split bag's old files
            self.counts |= Counter(listed)

    def messages(self, topics: Collection[str], start: int = 0) -> Iterator[_Record]:
        """Yield (topic, log time, bytes) for each message from the log time `start` on, skipping damaged parts."""
        for reader in self._readers:
            self._stream.close()
            if connections := [each for each in reader.connections if each.topic in topics]:
                yield from self._stream.enter_context(closing(self._readable(reader, connections, start)))

    def decoded(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Like `messages`, but yields decoded messages, and skips any that fail to decode."""
        for topic, logged, content in self.messages(topics):
            with suppress(Exception):  # a damaged message can raise any type of error
                yield topic, logged, self.decoder.decode(self.types[topic], content)

    def first(self, topic: str) -> Any:
        """The topic's first message that can be decoded, or None."""
        return next((message for _, _, message in self.decoded([topic])), None)

    def require_one_pass(self, topic: str) -> None:
        """Raise if the log times restart within a file, since reading in log-time order would mix the two runs."""
        for reader in self._readers:
            for connection in (each for each in reader.connections if each.topic == topic):
                times = np.array(_log_times(reader, connection))
                runs = np.cumsum(np.diff(times, prepend=times[:1]) < 0)
                switches = np.count_nonzero(np.diff(runs[np.argsort(times, kind="stable")]))
                # Allow runs that average under 4 messages: a converter wrote those unordered, so sorting is correct.
                if len(times) and runs[-1] < min(switches, len(times) / 4):
                    raise InputError(
                        f"the recording times on {topic} start again within {self.path}, as when a simulation is "
                        "reset, so its runs would be mixed. Record each run by itself, or without simulated time."
                    )

    def close(self) -> None:
        self._opened.close()

    def _open(self, file: Path) -> Any:
        if file.suffix == ".zstd":
            key = file.resolve(), file.stat().st_mtime_ns
            self._copies.append(_COPIES.setdefault(key, _COPIES.get(key) or _UnpackedFile(file, self._library.zstd)))
            file = self._copies[-1].path
        kind = self._library.Reader
        if not self.ros1 and (kind := kind.STORAGE_PLUGINS.get(file.suffix.lower())) is None:
            raise ValueError(f"the storage of {file.name} is not supported")
        reader = kind(_QuotedPath(file))
        reader.open()
        self._opened.callback(reader.close)
        return reader

    def _readable(self, reader: Any, connections: list[Any], start: int) -> Generator[_Record, None, None]:
        resumes = None
        while True:
            try:
                with closing(reader.messages(connections, start)) as stream:
                    for connection, start, content in stream:
                        # `--compression-mode message` and librealsense 2.58 compress each message.
                        is_packed = not self.ros1 and content[:4] == _ZSTD_MAGIC
                        yield connection.topic, start, self._library.zstd.decompress(content) if is_packed else content
                return
            except Exception as error:
                if isinstance(error, MemoryError) or "Unindexed" in str(error):
                    raise self._refusal(error) from error
            resumes = resumes or iter(_resume_times(reader, connections))
            if not (start := next((time for time in resumes if time > start), 0)):
                return

    def _refusal(self, error: Exception) -> InputError:
        detail = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        is_mcap = self.path.suffix.lower() == ".mcap" or any(self.path.glob("*.mcap*"))
        mend = "`rosbag reindex`" if self.ros1 else "`mcap recover`" if is_mcap else "sqlite3's `.recover`"
        remedies = {
            "not indexed|end magic": f"It has no index, as when a recording or a copy is cut off; run {mend} on it.",
            "Profile": "Only MCAP files of ROS 2 messages are read; give the bag that it was converted from.",
            "not supported|Unsupported|Unindexed": "Convert it to a plain, indexed bag with ROS's tools.",
            "No space": f"It is unpacked in {tempfile.gettempdir()}; make room there, or set TMPDIR.",
            "magic": f"It is not a {'ROS 1' if self.ros1 else 'ROS 2'} bag; check the file and its suffix.",
            "": f"It is truncated or damaged; copy it again, or save what is left with {mend}.",
        }
        remedy = next(remedy for words, remedy in remedies.items() if re.search(words, detail))
        return InputError(f"{self.path} cannot be opened ({detail}). {remedy}")


def _metadata_of(folder: Path) -> tuple[list[Path], dict[str, int]]:
    """The storage files and the message count per topic, as listed in a ROS 2 bag folder's metadata.yaml."""
    import yaml

    if not (metadata := folder / "metadata.yaml").is_file():
        raise InputError(
            f"{folder} has no metadata.yaml, as when a recording is cut off; give one of its files, or run "
            "`ros2 bag reindex` on it."
        )
    stated = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
    files = [folder / Path(name).name for name in stated["relative_file_paths"]]
    if missing := [file.name for file in files if not file.exists()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}; copy the whole folder again, or give one of its files.")
    counts = {each["topic_metadata"]["name"]: each["message_count"] for each in stated["topics_with_message_count"]}
    return files, counts


def _log_times(reader: Any, connection: Any) -> list[int]:
    """A connection's log times in the order of storage, from the index of a ROS 1 bag, SQLite or MCAP."""
    times: list[int] = []
    with suppress(Exception):  # the index may be damaged
        if hasattr(reader, "indexes"):
            times = [entry.time for entry in sorted(reader.indexes[connection.id], key=lambda entry: entry[1:])]
        elif hasattr(reader, "dbconn"):
            query = "SELECT timestamp FROM messages WHERE topic_id = ? ORDER BY id"
            times.extend(time for (time,) in reader.dbconn.execute(query, [connection.id]))
        else:
            for chunk in (each for each in reader.chunks if each.channel_count.get(connection.id)):
                reader.bio.seek(chunk.message_index_offsets[connection.id] + _MCAP_INDEX_HEADER)
                entries = reader.bio.read(16 * chunk.channel_count[connection.id])
                logged, offsets = np.frombuffer(entries, "<i8").reshape(-1, 2).T
                times += logged[np.argsort(offsets)].tolist()
    return times


def _resume_times(reader: Any, connections: list[Any]) -> list[int]:
    """The log times at which reading can go on after damage, from the index of a ROS 1 bag, SQLite or MCAP."""
    with suppress(Exception):  # the index may be damaged too
        if hasattr(reader, "indexes"):
            return sorted(entry.time for each in connections for entry in reader.indexes[each.id])
        if hasattr(reader, "dbconn"):
            return [time for (time,) in reader.dbconn.execute("SELECT timestamp FROM messages ORDER BY timestamp")]
        return sorted(chunk.message_end_time + 1 for chunk in reader.chunks)
    return []


class _UnpackedFile:
    """A temporary decompressed copy of a bag file recorded with `--compression-mode file`, shared between `Bag`s."""

    def __init__(self, packed: Path, zstd: Any) -> None:
        folder = tempfile.mkdtemp(prefix="depthloom-")
        weakref.finalize(self, _if_same, os.getpid, os.getpid(), lambda: shutil.rmtree(folder, ignore_errors=True))
        self.path = Path(folder, packed.stem)
        with zstd.open(packed) as source, self.path.open("wb") as target:
            shutil.copyfileobj(source, target)


def _if_same(caller: Callable[[], object], owner: object, release: Callable[[], object]) -> None:
    """Call `release` only in the process or thread `owner`, so that another cannot free what the owner still uses."""
    if caller() == owner:
        release()


class _QuotedPath(type(Path())):  # type: ignore[misc]
    """A path that percent-encodes itself, since rosbags formats it into a SQLite URI, where ?, # and % are special."""

    def __format__(self, _: str) -> str:
        return quote(bytes(self), safe="/\\: ")
