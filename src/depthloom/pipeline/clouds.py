"""Makes a run's point clouds: per frame, for the viewer, and merged from several cameras' views of one scan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from warnings import warn

import cv2
import numpy as np

from depthloom.captures.capture import Capture, Entry
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.clouds import check_voxel, lifted
from depthloom.geometry.maps import resize_image, size_of
from depthloom.geometry.point_cloud import Cloud, merged
from depthloom.geometry.projection import land_far_to_near, unproject
from depthloom.geometry.validity import as_maps
from depthloom.pipeline import products
from depthloom.pipeline.settings import Outputs, UncertaintyLimit
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.view.recording import RerunRecording


def frame_cloud(frame: Frame, result: Result, valid: np.ndarray, outputs: Outputs) -> Cloud:
    """The cloud that --cloud writes for one frame."""
    maps = as_maps(result)
    camera = products.metric_camera(frame, "--cloud").resized(maps.size)
    reflectance = _reflectance(frame, camera) if outputs.cloud_suffix == ".bin" else None
    cloud = lifted(maps, camera, valid, _colours(frame, result), outputs.cloud_normals, reflectance)
    if (transform := _cloud_from_camera(frame, outputs)) is not None:
        cloud = cloud.moved(transform)
    return cloud.thinned(outputs.cloud_voxel) if outputs.cloud_voxel else cloud


def show(
    viewer: "RerunRecording", frame: Frame, result: Result, job: str, limit: UncertaintyLimit | None, step: float
) -> None:
    """Show a frame and its cloud. Unlike --cloud, this assumes defaults for a missing calibration or unit."""
    if frame.unit is None and frame.world_from_camera is not None:
        warn("the viewer leaves the poses out, as the depth's unit is unknown; give --unit.", stacklevel=1)
        frame = replace(frame, world_from_camera=None)
    camera, note = products.camera_to_draw(frame)
    camera = camera.resized(size_of(result.depth))
    if job == "project":
        colours = _colours(frame, result)[result.depth > 0]
        viewer.add(frame, None, camera, unproject(result.depth, camera), colours, f"cloud{note}")
        return
    drawn = replace(frame, calibration=camera, unit=frame.unit or 1.0)
    cloud = frame_cloud(drawn, result, valid := products.valid_mask(result, limit, step), Outputs())
    assert cloud.colours is not None
    kept = replace(result, depth=result.depth * valid) if limit else result
    viewer.add(frame, kept, camera, cloud.points, cloud.colours, f"cloud{note}")


def group_frames(outputs: Outputs, capture: Capture) -> list[list[Entry]]:
    """Check the cloud options, and group the frames by cloud: one each, or all views of a scan when merging."""
    assert outputs.cloud is not None
    check_voxel(outputs.cloud_voxel, "--cloud-voxel")
    if "cloud_format" in outputs.given() and outputs.cloud_suffix != f".{outputs.cloud_format}":
        raise InputError(f"--cloud-format {outputs.cloud_format} contradicts {outputs.cloud.name}; change or drop one.")
    for name in ("normals", "trust"):
        if getattr(outputs, f"cloud_{name}") and outputs.cloud_suffix == ".bin":
            raise InputError(f"KITTI's .bin has no place for {name}; write ply or pcd, or drop --cloud-{name}.")
    scans: dict[tuple[str, Path | None], list[Entry]] = {}
    for entry in capture.entries:
        scans.setdefault((scan_name(entry.name), entry.path), []).append(entry)
    # One file for several cameras' views of a single scan can only mean a merged cloud.
    names_a_file = outputs.cloud.suffix.lower() == outputs.cloud_suffix and not outputs.cloud.is_dir()
    if not (outputs.cloud_merge or (names_a_file and len(scans) == 1 < len(capture))):
        return [[entry] for entry in capture.entries]
    if len(scans) == len(capture) or len({name for name, _ in scans}) < len(scans):
        raise InputError(
            "--cloud-merge joins several cameras' views of one scan, and this run has no such cameras; repeat --camera "
            "or --image-topic, or leave it out."
        )
    if outputs.cloud_frame == "camera":
        raise InputError("a cloud from several cameras needs axes that they share; give --cloud-frame lidar or world.")
    cameras = len({entry.name.partition("/")[0] for entry in capture.entries})
    if lacking := [name for (name, _), views in scans.items() if len(views) < cameras]:
        warn(
            f"{len(lacking)} of {len(scans)} merged clouds lack a camera, which has no frame then, so they show "
            f"free space where nobody looked; one is {lacking[0]}.",
            stacklevel=1,
        )
    return list(scans.values())


def scan_name(name: str) -> str:
    """A frame's name without the leading "camera/" part."""
    return name.split("/", 1)[-1]


class CloudGatherer:
    """Collects each camera's cloud of a scan, and merges them after the last. Frames must arrive group by group."""

    def __init__(self, outputs: Outputs, groups: Sequence[Sequence[Entry]]) -> None:
        self._outputs = outputs
        self._groups = {entry.name: group for group in groups for entry in group}
        self._waiting: dict[str, Cloud] = {}  # by frame name
        self._positions: dict[str, np.ndarray] = {}  # each camera's last position in the world

    def check(self, frame: Frame) -> None:
        """Raise if the frame cannot be put in --cloud-frame, and warn of what would make its cloud useless."""
        transform, calibration = _cloud_from_camera(frame, self._outputs), frame.calibration
        has_lidar = calibration is not None and calibration.camera_from_lidar is not None
        if transform is None and has_lidar and self._outputs.cloud_suffix == ".bin":
            warn("a .bin is in the camera's frame, and KITTI's tools expect --cloud-frame lidar.", stacklevel=1)
        if transform is not None and self._outputs.cloud_frame == "world":
            # Poses in millimetres would silently scatter the clouds, so warn of implausibly large moves.
            camera, position = frame.name.rpartition("/")[0], transform[:3, 3]
            moved = np.linalg.norm(position - self._positions.get(camera, position))
            self._positions[camera] = position
            if frame.scale is None and moved > 2 * np.median(frame.measured[frame.measured > 0]):
                warn("between frames the camera moves further than it sees; are the poses in metres?", stacklevel=1)

    def add(self, frame: Frame, result: Result, valid: np.ndarray) -> Cloud | None:
        """Add a frame. Return its group's cloud if the group is now complete, and otherwise None."""
        group = self._groups[frame.name]
        if not self._waiting.keys() <= {entry.name for entry in group}:
            self.drop_incomplete()
        self._waiting[frame.name] = frame_cloud(frame, result, valid, replace(self._outputs, cloud_voxel=None))
        if len(self._waiting) < len(group):
            return None
        cloud = merged([self._waiting.pop(entry.name) for entry in group])
        return cloud.thinned(self._outputs.cloud_voxel) if self._outputs.cloud_voxel else cloud

    def drop_incomplete(self) -> None:
        """Discard a group that lacks a camera, since its cloud would show unobserved space as empty."""
        if self._waiting:
            name, self._waiting = scan_name(min(self._waiting)), {}
            warn(f"the merged cloud of {name} is not written, as one of its cameras' frames is missing.", stacklevel=1)


def _colours(frame: Frame, result: Result) -> np.ndarray:
    if frame.image is None:
        return products.ground_scale(result).colours(result.depth)
    return resize_image(frame.image, size_of(result.depth))


def _cloud_from_camera(frame: Frame, outputs: Outputs) -> np.ndarray | None:
    """The 4×4 transform from the camera to --cloud-frame. None for --cloud-frame camera."""
    if outputs.cloud_frame == "world":
        if frame.world_from_camera is None:
            raise InputError("--cloud-frame world needs the camera's pose, and this frame has none; give --poses.")
        return frame.world_from_camera
    if outputs.cloud_frame == "lidar":
        if (camera_from_lidar := products.metric_camera(frame, "--cloud").camera_from_lidar) is None:
            raise InputError("--cloud-frame lidar needs to know where the LiDAR is; give --calib a camera_from_lidar.")
        return np.linalg.inv(camera_from_lidar)
    return None


def _reflectance(frame: Frame, camera: Calibration) -> np.ndarray | None:
    """For each pixel, the intensity of the LiDAR return that projects closest to it. None without intensities."""
    assert camera.size is not None
    if frame.scan is None or frame.scan.intensity is None:
        return None
    index, pixels, _ = land_far_to_near(frame.scan.points, camera)
    columns, rows = pixels.T
    is_empty = np.ones(camera.size, np.uint8)
    is_empty[rows, columns] = 0
    _, nearest = cv2.distanceTransformWithLabels(is_empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    labels = np.asarray(nearest, np.int32)
    by_label = np.zeros(labels.max() + 1, np.float32)
    by_label[labels[rows, columns]] = np.nan_to_num(frame.scan.intensity[index])
    return by_label[labels]
