"""What Rerun draws of a frame: its picture and maps, compressed, and its cloud, camera and path."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from depthloom.captures.frame import Frame
from depthloom.geometry import Calibration
from depthloom.geometry.maps import is_dense, resize_image, resize_nearest, scaled, size_of
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
from depthloom.preview import colour_map, drawable
from depthloom.result import Result
from depthloom.view.layout import VIEWPOINT
from depthloom.view.runtime import rr

_LONGEST = 1280  # pixels along a map's side
_POINTS_IN_ALL, _FEWEST_POINTS, _MOST_POINTS = 1_000_000, 40_000, 500_000  # to share out; and the limits for a frame
_FAR = 10_000  # metres from the origin, where float32 positions begin to lose millimetres
_PATH_COLOUR = (255, 200, 60)


class CameraMaps:
    """One camera's maps. The viewer colours them, over a range that follows the scene slowly so as not to flicker."""

    def __init__(self) -> None:
        self._ranges: dict[str, np.ndarray] = {}

    def of(self, frame: Frame, result: Result | None) -> dict[str, Any]:
        """By name. Without a result, the measurements are laid over the picture."""
        measured = frame.measured
        size = size_of(measured if result is None else result.depth)
        size = scaled(size, min(_LONGEST / max(size), 1))
        measured = drawable(measured, min(size, size_of(measured)) if is_dense(measured) else size)
        picture = None if frame.image is None else resize_image(frame.image, size)
        is_ground = True if result is None or result.sky is None else result.sky <= 0.5
        depth = resize_nearest(measured if result is None else result.depth * is_ground, size)
        ends = self._range("depth", depth, (1, 97))
        maps = {} if picture is None else {"picture": _jpeg(picture)}
        maps["input"] = _png(measured, ends, 1000, "turbo")
        if result is None:
            if picture is not None:
                colours = colour_map(np.interp(depth, ends, (0, 1)))  # those that the viewer gives the input
                maps["overlay"] = _jpeg(np.where(depth[..., None] > 0, colours, picture))
            return maps
        maps["depth"] = _png(depth, ends, 1000, "turbo")
        if result.uncertainty is not None:
            uncertainty = resize_nearest(np.where(is_ground, result.uncertainty, 0), size)
            maps["uncertainty"] = _png(uncertainty, self._range("uncertainty", uncertainty, (0, 85)), 20, "inferno")
        return maps

    def _range(self, name: str, values: np.ndarray, percentiles: tuple[int, int]) -> np.ndarray:
        """The two ends of the colour range, moved a fifth of the way to this frame's `percentiles`."""
        own = np.percentile(values[values > 0], percentiles) * (1, 1.01) if values.any() else np.array([0.0, 1.0])
        own[0] = max(own[0] - 0.1 * (own[1] - own[0]), 0)  # the darkest colour is for pixels with no value
        self._ranges[name] = 0.8 * self._ranges.get(name, own) + 0.2 * own
        return self._ranges[name]


def _jpeg(image: np.ndarray) -> Any:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
    return rr.EncodedImage(contents=encoded.tobytes(), media_type="image/jpeg")


def _png(values: np.ndarray, ends: np.ndarray, steps: int, colours: str) -> Any:
    """A 16-bit PNG, scaled by a power of ten so that the median is stored as about `steps` or more."""
    known = values[values > 0]
    meter = 10 ** np.ceil(np.log10(steps / np.median(known))) if known.size else 1.0
    meter = meter / 10 if known.size and np.percentile(known, 99.9) * meter > 65535 else meter
    stored = np.rint(values.astype(np.float64) * meter).clip(0, 65535).astype(np.uint16)
    encoded = cv2.imencode(".png", stored, (cv2.IMWRITE_PNG_COMPRESSION, 2))[1]
    return rr.EncodedDepthImage(
        encoded.tobytes(), media_type="image/png", meter=meter, colormap=colours, depth_range=ends * meter
    )


class WorldView:
    """The clouds, the cameras and their paths. The view moves with the first camera."""

    def __init__(self, frames: int) -> None:
        self._budget = int(np.clip(_POINTS_IN_ALL / frames, _FEWEST_POINTS, _MOST_POINTS))
        self._poses: dict[str, np.ndarray] = {}  # where each camera was last drawn
        self._have_paths: set[str] = set()
        self._origin: np.ndarray | None = None

    def of(
        self, name: str, camera: Calibration, pose: np.ndarray | None, points: np.ndarray, rgb: np.ndarray, depth: float
    ) -> dict[str, Any]:
        """By entity path. `points` are in the frame of the camera `name`, and `depth` is their typical depth."""
        assert camera.size is not None
        entities: dict[str, Any] = {}
        if pose is None:  # it stays where it last was; with no pose at all, cameras stand round their LiDAR
            pose = self._poses.get(name, np.linalg.inv(camera.camera_from_points))
        else:
            if self._origin is None:
                self._origin = pose[:3, 3] * (np.linalg.norm(pose[:3, 3]) > _FAR)
            pose = pose.astype(np.float64)
            pose[:3, 3] -= self._origin
            if name in self._have_paths and name in self._poses:
                line = [self._poses[name][:3, 3], pose[:3, 3]]
                entities[f"{name}/path"] = rr.LineStrips3D([line], colors=_PATH_COLOUR, radii=rr.Radius.ui_points(1.5))
            self._have_paths.add(name)
        self._poses[name] = pose
        if len(points) > self._budget:  # evenly spaced rows and columns are kept
            index, pixels, _ = land(points, replace(camera, camera_from_lidar=None))
            kept = index[(pixels % int(np.ceil(np.sqrt(len(points) / self._budget) - 0.25)) == 0).all(axis=1)]
            points, rgb = points[kept], rgb[kept]
        entities[f"{name}/pose"] = rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3])
        entities[f"{name}/pose/lens"] = rr.Pinhole(
            image_from_camera=camera.intrinsics, resolution=camera.size[::-1], image_plane_distance=depth / 16
        )
        radii = rr.Radius.ui_points(1.0 if len(points) > 2 * _FEWEST_POINTS else 1.5)
        places = apply(pose, points).astype(np.float32)
        entities[f"{name}/cloud"] = rr.Points3D(places, colors=np.ascontiguousarray(rgb), radii=radii)
        if name == next(iter(self._poses)):
            entities[VIEWPOINT] = entities[f"{name}/pose"]
        return entities

    def without(self, name: str) -> dict[str, Any]:
        """Take away a camera whose frames are over."""
        return {} if self._poses.pop(name, None) is None else {name: rr.Clear(recursive=True)}
