"""Write depth to a bag, as REP 118 has it: 32FC1 metres, NaN where there is none, with a CameraInfo beside it."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthloom.camera import Calibration
from depthloom.errors import InputError, require
from depthloom.io.atomic import atomic_path
from depthloom.io.bag.camera_info import info_matrices
from depthloom.io.bag.wire import known_types


class Origin(NamedTuple):
    """When and from where a depth map is seen."""

    nanoseconds: int
    frame_id: str
    camera_from_frame: np.ndarray | None = None
    camera: str = ""  # its name, if there are several


@contextmanager
def create_bag(path: Path) -> Iterator["DepthBag"]:
    """One file: ROS 1 for .bag, ROS 2 for .mcap and .db3. It appears only if the block succeeds."""
    suffix = path.suffix.lower()
    if suffix == ".db3" and re.search(r"[?#]|%[0-9a-fA-F]{2}", str(path.parent)):  # rosbags opens it as a URI
        raise InputError(f"a .db3 cannot be written in {path.parent}, for its ?, # or %; write a .mcap instead.")
    with atomic_path(path) as partial, _as_os_error(path):
        if suffix == ".bag":
            with require("rosbags.rosbag1", "sensors").Writer(partial) as writer:
                yield DepthBag(path, writer, ros1=True)
            return
        rosbag2 = require("rosbags.rosbag2", "sensors")
        storage = rosbag2.StoragePlugin.MCAP if suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
        with rosbag2.Writer(partial, version=8, storage_plugin=storage) as writer:
            yield DepthBag(path, writer, ros1=False)
        # rosbags writes a folder, whose storage file is a whole bag by itself.
        (partial / "metadata.yaml").unlink()
        (stored,) = partial.iterdir()
        stored = stored.replace(partial.with_name(f"{partial.stem}0{partial.suffix}"))
        partial.rmdir()
        stored.replace(partial)


class DepthBag:
    def __init__(self, path: Path, writer: Any, ros1: bool) -> None:
        self._path, self._writer, self._ros1 = path, writer, ros1
        self._store = known_types(ros1)
        self._connections: dict[str, list[Any]] = {}
        self._counts: dict[str, int] = {}

    def write(self, depth: np.ndarray, camera: Calibration, origin: Origin) -> None:
        """`depth` is in metres, 0 where blank; `camera` describes its grid."""
        types, count = self._store.types, self._counts.get(origin.camera, 0)
        time = types["builtin_interfaces/msg/Time"](*divmod(origin.nanoseconds, 10**9))
        header = types["std_msgs/msg/Header"](*([count] if self._ros1 else []), time, origin.frame_id)
        height, width = depth.shape
        pixels = np.where(depth > 0, depth, np.nan).astype("<f4").ravel().view(np.uint8)
        image = types["sensor_msgs/msg/Image"](header, height, width, "32FC1", 0, 4 * width, pixels)
        whole_image = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        matrices = info_matrices(camera, origin.camera_from_frame)
        info = types["sensor_msgs/msg/CameraInfo"](
            header, height, width, camera.lens.model, *matrices, 0, 0, whole_image
        )
        serialize = self._store.serialize_ros1 if self._ros1 else self._store.serialize_cdr
        with _as_os_error(self._path):
            for connection, message in zip(self._connections_of(origin.camera), (image, info), strict=True):
                self._writer.write(connection, origin.nanoseconds, serialize(message, connection.msgtype))
        self._counts[origin.camera] = count + 1

    def _connections_of(self, camera: str) -> list[Any]:
        if camera not in self._connections:
            name = re.sub(r"^(?=[\d_])", "camera_", re.sub(r"[^A-Za-z0-9]+", "_", camera))  # as ROS allows it
            space = f"/depthloom/{name}/depth" if name else "/depthloom/depth"
            if any(each.topic == f"{space}/image" for each, _ in self._connections.values()):
                raise InputError(f"two cameras would both be written as {space}; give them plainer names.")
            self._connections[camera] = [
                self._writer.add_connection(f"{space}/{topic}", f"sensor_msgs/msg/{kind}", typestore=self._store)
                for topic, kind in (("image", "Image"), ("camera_info", "CameraInfo"))
            ]
        return self._connections[camera]


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    """A full disk is an error of SQLite's own, or an OSError that names no file."""
    try:
        yield
    except sqlite3.Error as error:
        raise OSError(f"{path} could not be written: {error}") from error
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise
