"""A run's results as a bag: the node's topics, and the TF that places them."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.geometry.maps import size_of
from depthloom.geometry.point_cloud import Cloud
from depthloom.pipeline.products import is_sky, metric_camera
from depthloom.result import Result
from depthloom.ros.composing import Link, Origin, link_between, links_of
from depthloom.ros.reader import Bag, is_bag
from depthloom.ros.tf import TransformBuffer
from depthloom.ros.writer import create_bag


class BagOutput(ExitStack):
    """A bag's own TF is copied, so that input and output can play together. Other poses go on top of it."""

    def __init__(self, path: Path, capture: Capture) -> None:
        super().__init__()
        self._path, self._capture, self._tree = path, capture, TransformBuffer()
        self._has_several_cameras = len({entry.name.rpartition("/")[0] for entry in capture.entries}) > 1
        self._placed: dict[str, int] = {}  # each root's last stamp

    def __enter__(self) -> "BagOutput":
        with ExitStack() as opening:
            self._bag = opening.enter_context(create_bag(self._path))
            if is_bag(self._capture.root):
                self._copy_transforms()
            self.push(opening.pop_all())
        return self

    def write(self, frame: Frame, depth: np.ndarray, result: Result, cloud: Cloud | None) -> None:
        """`depth` is the result's in metres, 0 where blank. `cloud` is in the camera's frame."""
        name = frame.name.rpartition("/")[0] if self._has_several_cameras else ""
        origin = Origin(frame.nanoseconds or 0, frame.frame_id or name or "camera", frame.camera_from_frame, name)
        if frame.world_from_camera is not None:
            self._place(origin, frame.world_from_camera)
        camera = metric_camera(frame, "a bag's CameraInfo").resized(size_of(depth))
        self._bag.write(depth, camera, origin, result.uncertainty, cloud, is_sky(result))

    def _place(self, origin: Origin, world_from_camera: np.ndarray) -> None:
        """A frame can have only one parent, so it is the root above the camera that is placed."""
        stamp, root = origin.nanoseconds, self._tree.above(origin.frame_id)[-1]
        if self._tree.moves(root, origin.frame_id) or self._placed.get(root) == stamp:
            return
        self._placed[root] = stamp
        mount = np.eye(4) if origin.camera_from_frame is None else origin.camera_from_frame
        world_from_root = world_from_camera @ mount @ self._tree.between(origin.frame_id, root, [stamp])[0]
        world = "depthloom_world" if "world" in (root, *self._tree.frames) else "world"
        self._bag.write_moving([link_between(stamp, world, root, world_from_root)], stamp)

    def _copy_transforms(self) -> None:
        first = min(entry.nanoseconds or 0 for entry in self._capture.entries)
        static: dict[str, Link] = {}
        with closing(Bag(self._capture.root)) as source:
            for topic, logged, message in source.decoded(source.tf_topics):
                self._tree.add(message, topic.endswith("static"), logged)
                if topic.endswith("static"):
                    static |= {link.child: link for link in links_of(message)}
                elif links := links_of(message):
                    self._bag.write_moving(links, max(links[0].nanoseconds, first))  # some are stamped 0
        if static:
            self._bag.write_static(list(static.values()), first)
