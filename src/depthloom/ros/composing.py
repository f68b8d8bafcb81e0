"""Serialises depth maps, clouds, transforms and diagnostics as ROS messages, for a bag or a live topic."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from depthloom.geometry import Calibration
from depthloom.geometry.point_cloud import Cloud
from depthloom.ros.messages import IMAGE, INFO, POINTS, TRANSFORMS, Link, known_types

DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
TOPICS = {"depth/image": IMAGE, "depth/camera_info": INFO, "depth/uncertainty": IMAGE, "depth/points": POINTS}
COSTMAP_TOPICS = ("costmap/marking", "costmap/clearing")  # clouds that only the node publishes

_FLOAT32 = 7  # the value of sensor_msgs/PointField.FLOAT32


class Origin(NamedTuple):
    """The stamp and frame id for a message's header, and the transform from that TF frame to the camera."""

    nanoseconds: int
    frame_id: str
    camera_from_frame: np.ndarray | None = None  # None if the frame is the camera's own

    @property
    def mount(self) -> np.ndarray:
        return np.eye(4) if self.camera_from_frame is None else self.camera_from_frame


class Composer:
    def __init__(self, ros1: bool = False) -> None:
        self.ros1, self.store = ros1, known_types(ros1)
        self.sequence = 0  # the header's `seq` field, which only ROS 1 has

    def maps(
        self, depth: np.ndarray, uncertainty: np.ndarray | None, camera: Calibration, origin: Origin
    ) -> Iterator[tuple[str, bytes]]:
        """Yield (key of `TOPICS`, message). Where `depth` is 0 (blank) or infinite (sky), so is the uncertainty."""
        # As REP 118 asks, maps are float32 metres, with NaN where there is no depth and infinity in the sky.
        pixels = np.where(depth > 0, depth, np.float32(np.nan)).astype("<f4", copy=False)
        yield "depth/camera_info", self.info(camera, origin)
        yield "depth/image", self.image(pixels, "32FC1", origin)
        if uncertainty is not None:
            errors = np.where(np.isfinite(pixels), uncertainty, pixels).astype("<f4", copy=False)
            yield "depth/uncertainty", self.image(errors, "32FC1", origin)

    def image(self, pixels: np.ndarray, encoding: str, origin: Origin) -> bytes:
        content, (height, width) = pixels.ravel().view(np.uint8), pixels.shape[:2]
        layout = height, width, encoding, 0, len(content) // height
        return self._bytes(IMAGE, self._header(*origin[:2]), *layout, content)

    def info(self, camera: Calibration, origin: Origin) -> bytes:
        """A CameraInfo. Its R and P carry the camera's rotation and offset from the header's frame."""
        assert camera.size is not None
        whole_image = self._make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        rotation = origin.mount[:3, :3] if camera.lens.is_ideal else np.eye(3)
        projection = camera.intrinsics @ np.column_stack([np.eye(3), origin.mount[:3, 3]])
        matrices = map(np.ravel, (camera.lens.coefficients, camera.intrinsics, rotation, projection))
        header = self._header(*origin[:2])
        return self._bytes(INFO, header, *camera.size, camera.lens.model, *matrices, 0, 0, whole_image)

    def cloud(self, cloud: Cloud, origin: Origin, with_trust: bool = False) -> bytes:
        """A PointCloud2 with PCL's field names. Points and normals are moved from the camera to the header's frame."""
        if not np.array_equal(origin.mount, np.eye(4)):
            cloud = cloud.moved(np.linalg.inv(origin.mount))
        columns = cloud.columns(with_trust)
        fields = [self._make("sensor_msgs/msg/PointField", name, 4 * i, _FLOAT32, 1) for i, name in enumerate(columns)]
        content = np.stack(list(columns.values()), axis=1, dtype="<f4").ravel().view(np.uint8)
        layout = 1, len(cloud), fields, False, 4 * len(fields), len(content)
        return self._bytes(POINTS, self._header(*origin[:2]), *layout, content, True)

    def transforms(self, links: Iterable[Link]) -> bytes:
        def stamped(link: Link) -> Any:
            shift = self._make("geometry_msgs/msg/Vector3", *link.pose[:3])
            turn = self._make("geometry_msgs/msg/Quaternion", *link.pose[3:])
            transform = self._make("geometry_msgs/msg/Transform", shift, turn)
            return self._make("geometry_msgs/msg/TransformStamped", self._header(*link[:2]), link.child, transform)

        return self._bytes(TRANSFORMS, [stamped(link) for link in links])

    def diagnostics(self, nanoseconds: int, name: str, level: int, text: str, values: Mapping[str, str]) -> bytes:
        pairs = [self._make("diagnostic_msgs/msg/KeyValue", *pair) for pair in values.items()]
        status = self._make("diagnostic_msgs/msg/DiagnosticStatus", level, name, text, "none", pairs)
        return self._bytes(DIAGNOSTICS, self._header(nanoseconds, ""), [status])

    def _header(self, nanoseconds: int, frame_id: str) -> Any:
        time = self._make("builtin_interfaces/msg/Time", *divmod(nanoseconds, 10**9))
        return self._make("std_msgs/msg/Header", *[self.sequence] * self.ros1, time, frame_id)

    def _make(self, kind: str, *fields: Any) -> Any:
        return self.store.types[kind](*fields)

    def _bytes(self, kind: str, *fields: Any) -> bytes:
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        return bytes(serialize(self._make(kind, *fields), kind))
