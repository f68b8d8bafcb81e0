"""Write results and TF to a bag of one file."""

import errno
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.errors import InputError, require
from depthloom.geometry import Calibration
from depthloom.io.atomic import atomic_path
from depthloom.ros.composing import TOPICS, Composer, Link, Origin
from depthloom.ros.messages import TRANSFORMS


@contextmanager
def create_bag(path: Path) -> Iterator["DepthBag"]:
    """One file: ROS 1 for .bag, ROS 2 for .mcap and .db3. It appears only if the block succeeds.

    The first two are compressed in chunks, which their readers undo. SQLite's form has no chunks.
    """
    suffix = path.suffix.lower()
    if suffix == ".db3" and re.search(r"[?#]|%[0-9a-fA-F]{2}", str(path.parent)):  # rosbags opens it as a URI
        raise InputError(f"a .db3 cannot be written in {path.parent}, for its ?, # or %; write a .mcap instead.")
    with atomic_path(path) as partial:
        if suffix == ".bag":
            writer = require("rosbags.rosbag1", "sensors").Writer(partial)
            writer.set_compression(writer.CompressionFormat.LZ4)
            with writer:
                yield DepthBag(writer, ros1=True)
            return
        # rosbags writes a folder, whose storage file is a whole bag by itself.
        rosbag2, folder = require("rosbags.rosbag2", "sensors"), partial.with_name("folder")
        storage = rosbag2.StoragePlugin.MCAP if suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(folder, version=8, storage_plugin=storage)
        if suffix == ".mcap":
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        try:
            with writer:
                stored, writer.storage.path = writer.storage.path, partial  # the name that the file's metadata gives
                yield DepthBag(writer, ros1=False)
        except sqlite3.Error as error:  # a full disk
            raise OSError(errno.EIO, str(error), str(path)) from error
        stored.replace(partial)


class DepthBag:
    def __init__(self, writer: Any, ros1: bool) -> None:
        self._writer, self._ros1, self._composer = writer, ros1, Composer(ros1)
        self._connections: dict[str, Any] = {}
        self._cameras: dict[str, str] = {}  # by namespace
        self._counts = Counter[str]()

    def write(self, depth: np.ndarray, camera: Calibration, origin: Origin, *more: Any, **options: Any) -> None:
        """The arguments are `Composer.frame`'s."""
        space = self._namespace(origin.camera)
        self._composer.sequence = self._counts[space]
        for name, content in self._composer.frame(depth, camera, origin, *more, **options).items():
            self._add(f"{space}/{name}", TOPICS[name], origin.nanoseconds, content)
        self._counts[space] += 1

    def write_moving(self, links: Sequence[Link], nanoseconds: int) -> None:
        self._add("/tf", TRANSFORMS, nanoseconds, self._composer.transforms(links))

    def write_static(self, links: Sequence[Link], nanoseconds: int) -> None:
        """All of them at once, since a player keeps only the last message for those who subscribe late."""
        latched = {"latching": 1} if self._ros1 else {"offered_qos_profiles": [_transient_local()]}
        self._add("/tf_static", TRANSFORMS, nanoseconds, self._composer.transforms(links), **latched)

    def _namespace(self, camera: str) -> str:
        name = re.sub(r"^(?=[\d_])", "camera_", re.sub(r"[^A-Za-z0-9]+", "_", camera))  # as ROS allows it
        space = f"/depthloom/{name}" if name else "/depthloom"
        if self._cameras.setdefault(space, camera) != camera:
            raise InputError(f"two cameras would both be written as {space}/depth; give them plainer names.")
        return space

    def _add(self, topic: str, kind: str, nanoseconds: int, content: bytes, **options: Any) -> None:
        if topic not in self._connections:
            store = self._composer.store
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=store, **options)
        self._writer.write(self._connections[topic], nanoseconds, content)


def _transient_local() -> Any:
    from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

    unset, kept = QosTime(0, 0), (QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL)
    return Qos(*kept, unset, unset, QosLiveliness.AUTOMATIC, unset, False)
