"""A run's results as a bag: the node's topics, and the TF that places them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
from depthloom.ros.writer import DepthBag, create_bag


@contextmanager
def open_bag(path: Path, capture: Capture) -> Iterator["BagOutput"]:
    with create_bag(path) as bag:
        yield BagOutput(bag, capture)


class BagOutput:
    """A bag's own TF is copied, so that input and output can play together. Other poses go on top of it."""

    def __init__(self, bag: DepthBag, capture: Capture) -> None:
        self._bag, self._tree = bag, TransformBuffer()
        self._has_several_cameras = len({entry.name.rpartition("/")[0] for entry in capture.entries}) > 1
        self._placed: dict[str, int] = {}  # the last stamp at which each TF root was given a pose
        if is_bag(capture.root):
            self._copy_transforms(capture.root, min(entry.nanoseconds or 0 for entry in capture.entries))

    def write(self, frame: Frame, depth: np.ndarray, result: Result, cloud: Cloud | None) -> None:
        """`depth` is the result's in metres, 0 where blank. `cloud` is in the camera's frame."""
        name = frame.name.rpartition("/")[0] if self._has_several_cameras else ""
        origin = Origin(frame.nanoseconds or 0, frame.frame_id or name or "camera", frame.camera_from_frame, name)
        if frame.world_from_camera is not None:
            self._place(origin, frame.world_from_camera)
        camera = metric_camera(frame, "a bag's CameraInfo").resized(size_of(depth))
        self._bag.write(depth, camera, origin, result.uncertainty, cloud, is_sky(result))

    def _place(self, origin: Origin, world_from_camera: np.ndarray) -> None:
        """Write the camera's pose. A TF frame has one parent, so the pose goes to the root of the camera's tree."""
        stamp, root = origin.nanoseconds, self._tree.above(origin.frame_id)[-1]
        if self._tree.moves(root, origin.frame_id) or self._placed.get(root) == stamp:
            return
        self._placed[root] = stamp
        mount = np.eye(4) if origin.camera_from_frame is None else origin.camera_from_frame
        world_from_root = world_from_camera @ mount @ self._tree.between(origin.frame_id, root, [stamp])[0]
        world = "depthloom_world" if "world" in (root, *self._tree.frames) else "world"
        self._bag.write_moving([link_between(stamp, world, root, world_from_root)], stamp)

    def _copy_transforms(self, path: Path, first: int) -> None:
        """`first` is the earliest frame's stamp."""
        static: dict[str, Link] = {}
        with closing(Bag(path)) as source:
            for topic, logged, message in source.decoded(source.tf_topics):
                self._tree.add(message, topic.endswith("static"), logged)
                if topic.endswith("static"):
                    static |= {link.child: link for link in links_of(message)}
                elif links := links_of(message):
                    self._bag.write_moving(links, max(links[0].nanoseconds, first))  # some are stamped 0
        if static:
            self._bag.write_static(list(static.values()), first)
