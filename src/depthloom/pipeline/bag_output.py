"""Writes a run's results as a single-file bag, with the same topics as the ROS node, plus TF."""

import errno
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.errors import InputError, require
from depthloom.geometry.maps import size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.io.atomic import atomic_path
from depthloom.pipeline.products import metric_camera
from depthloom.ros.composing import TOPICS, Composer, Origin
from depthloom.ros.messages import TRANSFORMS, Link, to_links
from depthloom.ros.reader import Bag, is_bag
from depthloom.ros.tf import TransformBuffer


@contextmanager
def open_bag(path: Path, capture: Capture) -> Iterator["BagOutput"]:
    """Write ROS 1 for .bag, and ROS 2 for .mcap or .db3. The file appears only if the `with` block succeeds."""
    suffix = path.suffix.lower()
    if suffix == ".db3" and re.search(r"[?#]|%[0-9a-fA-F]{2}", str(path.parent)):  # rosbags opens it as a URI
        raise InputError(f"a .db3 cannot be written in {path.parent}, for its ?, # or %; write a .mcap instead.")
    with atomic_path(path) as partial:
        if suffix == ".bag":
            writer = require("rosbags.rosbag1", "sensors").Writer(partial)
            writer.set_compression(writer.CompressionFormat.LZ4)
            with writer:
                yield BagOutput(writer, capture, ros1=True)
            return
        # rosbags writes a folder. Only its storage file is kept, which is a complete bag by itself.
        rosbag2, folder = require("rosbags.rosbag2", "sensors"), partial.with_name("folder")
        storage = rosbag2.StoragePlugin.MCAP if suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(folder, version=8, storage_plugin=storage)
        if suffix == ".mcap":  # SQLite storage has no chunks to compress
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        try:
            with writer:
                stored, writer.storage.path = writer.storage.path, partial  # so the metadata names the final file
                yield BagOutput(writer, capture, ros1=False)
        except sqlite3.Error as error:  # such as a full disk
            raise OSError(errno.EIO, str(error), str(path)) from error
        stored.replace(partial)


class BagOutput:
    """Copies an input bag's TF, so that both bags can play together. Other poses become a parent of the TF root."""

    def __init__(self, writer: Any, capture: Capture, ros1: bool) -> None:
        self._writer, self._composer, self._tf = writer, Composer(ros1), TransformBuffer()
        self._has_several_cameras = len({entry.name.rpartition("/")[0] for entry in capture.entries}) > 1
        self._connections: dict[str, Any] = {}
        self._cameras: dict[str, str] = {}  # each topic namespace's camera name
        self._counts = Counter[str]()  # frames written for each camera
        self._placed: dict[str, int] = {}  # the last stamp at which each TF root was given a pose
        if is_bag(capture.root):
            self._copy_transforms(capture.root, min(entry.nanoseconds or 0 for entry in capture.entries))

    def write(
        self, frame: Frame, depth: np.ndarray, uncertainty: np.ndarray | None, cloud: Cloud | None, with_trust: bool
    ) -> None:
        """Write one frame. `depth` comes from `robot_depth`, and `cloud` is in the camera's coordinates."""
        name = frame.name.rpartition("/")[0] if self._has_several_cameras else ""
        origin = Origin(frame.nanoseconds or 0, frame.frame_id or name or "camera", frame.camera_from_frame)
        if frame.world_from_camera is not None:
            self._place(origin, frame.world_from_camera)
        camera, namespace = metric_camera(frame, "Writing a bag").resized(size_of(depth)), self._namespace(name)
        self._composer.sequence = self._counts[name]
        clouds = [] if cloud is None else [("depth/points", self._composer.cloud(cloud, origin, with_trust))]
        for topic, content in (*self._composer.maps(depth, uncertainty, camera, origin), *clouds):
            self._add(f"{namespace}/{topic}", TOPICS[topic], origin.nanoseconds, content)
        self._counts[name] += 1

    def _namespace(self, camera: str) -> str:
        name = re.sub(r"^(?=[\d_])", "camera_", re.sub(r"[^A-Za-z0-9]+", "_", camera))  # make it a valid ROS name
        namespace = f"/depthloom/{name}" if name else "/depthloom"
        if self._cameras.setdefault(namespace, camera) != camera:
            raise InputError(f"two cameras would both be written as {namespace}/depth; give them plainer names.")
        return namespace

    def _place(self, origin: Origin, world_from_camera: np.ndarray) -> None:
        """Write the camera's pose. A TF frame has one parent, so the pose goes to the root of the camera's tree."""
        stamp, root = origin.nanoseconds, self._tf.above(origin.frame_id)[-1]
        if self._tf.moves(root, origin.frame_id) or self._placed.get(root) == stamp:
            return
        self._placed[root] = stamp
        world_from_root = world_from_camera @ origin.mount @ self._tf.between(origin.frame_id, root, [stamp])[0]
        world = "depthloom_world" if "world" in (root, *self._tf.frames) else "world"
        link = Link.from_matrix(stamp, world, root, world_from_root)
        self._add("/tf", TRANSFORMS, stamp, self._composer.transforms([link]))

    def _copy_transforms(self, path: Path, first: int) -> None:
        """Copy /tf and /tf_static from the bag at `path`. `first` is the earliest frame's stamp, in nanoseconds."""
        static: dict[str, Link] = {}
        with closing(Bag(path)) as source:
            for topic, logged, message in source.decoded(source.tf_topics):
                links, is_static = to_links(message), topic.endswith("static")
                self._tf.add(links, is_static, logged)
                if is_static:
                    static |= {link.child: link for link in links}
                elif links:  # some transforms are stamped 0, so no message is logged before `first`
                    self._add("/tf", TRANSFORMS, max(links[0].nanoseconds, first), self._composer.transforms(links))
        if static:  # write them as one message, since a player gives late subscribers only the last one
            latched = {"latching": 1} if self._composer.ros1 else {"offered_qos_profiles": [_transient_local()]}
            self._add("/tf_static", TRANSFORMS, first, self._composer.transforms(static.values()), **latched)

    def _add(self, topic: str, kind: str, nanoseconds: int, content: bytes, **options: Any) -> None:
        if topic not in self._connections:
            store = self._composer.store
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=store, **options)
        self._writer.write(self._connections[topic], nanoseconds, content)


def _transient_local() -> Any:
    from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

    unset, kept = QosTime(0, 0), (QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL)
    return Qos(*kept, unset, unset, QosLiveliness.AUTOMATIC, unset, False)
