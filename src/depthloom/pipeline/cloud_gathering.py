"""A run's clouds, frame by frame. Those of one moment's cameras wait here until the last has come."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from warnings import warn

import numpy as np

from depthloom.captures.capture import Source
from depthloom.captures.frame import Frame
from depthloom.geometry.point_cloud import Cloud, merged
from depthloom.pipeline.cloud_plan import moment_name
from depthloom.pipeline.cloud_products import cloud_from_camera, whole_cloud
from depthloom.pipeline.settings import Outputs
from depthloom.result import Result

_MOST_WAITING = 8  # moments. The cameras' frames come nearly in turn, so an older one has lost a frame


class CloudGatherer(AbstractContextManager["CloudGatherer"]):
    def __init__(self, outputs: Outputs, moments: Sequence[Sequence[Source]]) -> None:
        self._outputs = outputs
        self._together = {source.name: moment for moment in moments for source in moment}
        self._waiting: dict[tuple[str, ...], dict[str, Cloud]] = {}
        self._places: dict[str, np.ndarray] = {}  # where each camera last was

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._abandon(keeping=0)

    def check(self, frame: Frame) -> None:
        """Raise if the frame cannot be put in --cloud-frame, and warn of what would make its cloud useless."""
        transform, calibration = cloud_from_camera(frame, self._outputs), frame.calibration
        has_lidar = calibration is not None and calibration.camera_from_lidar is not None
        if transform is None and has_lidar and self._outputs.cloud_suffix == ".bin":
            warn("a .bin is in the camera's frame, and KITTI's tools expect --cloud-frame lidar.", stacklevel=1)
        if transform is not None and self._outputs.cloud_frame == "world":
            # Poses in millimetres scatter the clouds, and nothing else shows it.
            camera, place = frame.name.rpartition("/")[0], transform[:3, 3]
            step, self._places[camera] = np.linalg.norm(place - self._places.get(camera, place)), place
            if frame.scale is None and step > 2 * np.median(frame.measured[frame.measured > 0]):
                warn("between frames the camera moves further than it sees; are the poses in metres?", stacklevel=1)

    def add(self, frame: Frame, result: Result, step: float) -> Cloud | None:
        """The cloud to write, if this frame is the last that it needs."""
        names = tuple(source.name for source in self._together[frame.name])
        cloud = whole_cloud(frame, result, self._outputs, step)
        parts = self._waiting.setdefault(names, {})
        parts[frame.name] = cloud
        if len(parts) < len(names):
            self._abandon(keeping=_MOST_WAITING)
            return None
        del self._waiting[names]
        cloud, voxel = merged([parts[name] for name in names]), self._outputs.cloud_voxel
        if not len(cloud):
            warn("a cloud is empty, as no pixel is certain enough; --max-uncertainty sets the cut.", stacklevel=1)
        return cloud if voxel is None else cloud.thinned(voxel)

    def _abandon(self, keeping: int) -> None:
        """A cloud that lacks a camera would show free space where nobody looked."""
        while len(self._waiting) > keeping:
            names = next(iter(self._waiting))
            del self._waiting[names]
            name = moment_name(names[0])
            warn(f"the merged cloud of {name} is not written, as one of its cameras' frames is missing.", stacklevel=1)
