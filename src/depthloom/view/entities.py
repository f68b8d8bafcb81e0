"""Build a frame's Rerun entities: the compressed image and depth maps, the point cloud, the camera and its path."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from depthloom.captures.frame import Frame
from depthloom.geometry import Calibration
from depthloom.geometry.maps import is_dense, resize_image, resize_nearest, scaled, size_of
from depthloom.geometry.poses import apply
from depthloom.geometry.projection import land
from depthloom.geometry.sky import is_sky_or_rim
from depthloom.preview import colour_map, drawable
from depthloom.result import Result
from depthloom.view.layout import VIEWPOINT
from depthloom.view.runtime import rr

_LONGEST = 1280  # the limit on a displayed map's longer side, in pixels
_POINTS_IN_ALL, _FEWEST_POINTS, _MOST_POINTS = 1_000_000, 40_000, 500_000  # cloud points: total, and per-frame bounds
_FAR = 10_000  # if the first pose is this many metres from the origin, recentre on it, as float32 would lose precision
_PATH_COLOUR = (255, 200, 60)


class CameraMaps:
    """Encodes one camera's 2D panels. Colour ranges are smoothed over frames, so that playback does not flicker."""

    def __init__(self) -> None:
        self._ranges: dict[str, np.ndarray] = {}

    def of(self, frame: Frame, result: Result | None) -> dict[str, Any]:
        """Return Rerun images by panel name. With no `result`, an "overlay" shows the measurements on the image."""
        measured = frame.measured
        size = size_of(measured if result is None else result.depth)
        size = scaled(size, min(_LONGEST / max(size), 1))
        measured = drawable(measured, min(size, size_of(measured)) if is_dense(measured) else size)
        picture = None if frame.image is None else resize_image(frame.image, size)
        is_ground = True if result is None or result.sky is None else ~is_sky_or_rim(result.sky)
        depth = resize_nearest(measured if result is None else result.depth * is_ground, size)
        ends = self._range("depth", depth, (1, 97))
        maps = {} if picture is None else {"picture": _jpeg(picture)}
        maps["input"] = _png(measured, ends, 1000, "turbo")
        if result is None:
            if picture is not None:
                colours = colour_map(np.interp(depth, ends, (0, 1)))  # the same colours as the "input" panel
                maps["overlay"] = _jpeg(np.where(depth[..., None] > 0, colours, picture))
            return maps
        maps["depth"] = _png(depth, ends, 1000, "turbo")
        if result.uncertainty is not None:
            uncertainty = resize_nearest(np.where(is_ground, result.uncertainty, 0), size)
            maps["uncertainty"] = _png(uncertainty, self._range("uncertainty", uncertainty, (0, 85)), 20, "inferno")
        return maps

    def _range(self, name: str, values: np.ndarray, percentiles: tuple[int, int]) -> np.ndarray:
        """Update and return the (low, high) colour range of `name`, a moving average of each frame's `percentiles`."""
        own = np.percentile(values[values > 0], percentiles) * (1, 1.01) if values.any() else np.array([0.0, 1.0])
        own[0] = max(own[0] - 0.1 * (own[1] - own[0]), 0)  # lower the start to reserve the darkest colour for holes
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
    png = cv2.imencode(".png", stored, (cv2.IMWRITE_PNG_COMPRESSION, 2))[1].tobytes()
    return rr.EncodedDepthImage(png, media_type="image/png", meter=meter, colormap=colours, depth_range=ends * meter)


class WorldView:
    """Builds the 3D view's entities: point clouds, cameras and camera paths. The view follows the first camera."""

    def __init__(self, frames: int) -> None:
        self._budget = int(np.clip(_POINTS_IN_ALL / frames, _FEWEST_POINTS, _MOST_POINTS))
        self._poses: dict[str, np.ndarray] = {}  # each camera's last drawn pose, by camera name
        self._have_paths: set[str] = set()
        self._origin: np.ndarray | None = None

    def of(
        self, name: str, camera: Calibration, pose: np.ndarray | None, points: np.ndarray, rgb: np.ndarray, depth: float
    ) -> dict[str, Any]:
        """Return entities by path. `points` are in the coordinates of camera `name`; `depth` is their typical depth."""
        assert camera.size is not None
        entities: dict[str, Any] = {}
        if pose is None:  # reuse the camera's last pose; if it has none, place it relative to its LiDAR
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
        if len(points) > self._budget:  # thin the cloud to evenly spaced image rows and columns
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

    def clear_camera(self, name: str) -> dict[str, Any]:
        return {} if self._poses.pop(name, None) is None else {name: rr.Clear(recursive=True)}
