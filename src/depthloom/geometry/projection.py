"""Points to pixels, and pixels to rays and points."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration, as_calibration
from depthloom.geometry.lens import Lens
from depthloom.geometry.maps import Size, as_array, as_size, size_of
from depthloom.geometry.poses import apply
from depthloom.geometry.scan import Scan

_PIXELS_AT_ONCE = 2**20


def project(
    points: np.ndarray | Scan, calibration: Any, size: Size | None = None, *, drop_hidden: bool = False
) -> np.ndarray:
    """Project N×3 points, in metres in the sensor's frame, to a float32 map of the camera's z, 0 where none lands.

    `size` is (height, width), by default the calibration's. The nearest point wins a pixel. `drop_hidden` also
    removes points that the sensor sees but that lie behind a nearer surface for the camera.
    """
    points, origins = (points.points, points.origins) if isinstance(points, Scan) else (points, None)
    points = as_array(points, "points", masked=np.nan)
    if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "iuf":
        raise InputError(f"points must be an N×3 array of numbers, not {points.dtype} of shape {points.shape}.")
    calibration = as_calibration(calibration)
    if size is None and calibration.size is None:
        raise InputError("the calibration does not state its image's size; give size, as (height, width).")
    size = as_size(calibration.size if size is None else size)
    calibration = calibration.fitted(size)
    scan = Scan(points[:, :3], origins=origins).returns()
    scan = replace(scan, points=scan.points.astype(np.float64))

    _, pixels, z = land(scan.points, calibration)
    if not z.size:
        raise InputError(f"no point lands in the {size[1]}×{size[0]} image. {_why_none_land(scan.points, calibration)}")
    depth, at, z = np.zeros(size, np.float32), pixels[:, 1] * size[1] + pixels[:, 0], z.astype(np.float32)
    at, z = at[z < np.inf], z[z < np.inf]
    depth.put(at, z)
    np.minimum.at(depth.ravel(), at, z)
    if drop_hidden:
        from depthloom.geometry.hidden import hidden_pixels  # imported late, since it loads OpenCV

        depth[hidden_pixels(depth, scan, calibration)] = 0
    return depth


def image_coordinates(points: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """Each point's (column, row), NaN if it is behind the camera or beyond the lens's field, and its z."""
    # Compute on 3×N and 2×N arrays, since NumPy is several times quicker along long rows.
    axes, intrinsics = points.T, calibration.intrinsics
    if (transform := calibration.camera_from_lidar) is not None:
        axes = transform[:3, :3] @ axes + transform[:3, 3:]
    z = axes[2]
    seen = calibration.lens.distort((axes[:2] / np.where(z > 1e-9, z, np.nan)).T)
    return (intrinsics[:2, :2] @ seen.T + intrinsics[:2, 2:]).T, z


def unproject(depth: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The camera-frame point of each pixel where `depth > 0`, in row order; NaN outside the lens's field."""
    rows, columns = np.nonzero(depth > 0)
    rays = rays_through(columns, rows, calibration.fitted(size_of(depth)))
    points = np.empty((len(rows), 3), np.float32)
    points[:, 2] = depth[rows, columns]
    points[:, :2] = rays * points[:, 2:]
    return points


def rays_through(columns: np.ndarray, rows: np.ndarray, camera: Calibration) -> np.ndarray:
    """N×2: the x/z and y/z of the lines of sight through N image positions; NaN outside the lens's field."""
    inverse = np.linalg.inv(camera.intrinsics)
    return camera.lens.undistort(np.column_stack([columns, rows]) @ inverse[:2, :2].T + inverse[:2, 2])


def pixel_rays(camera: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """`rays_through` for every pixel: x/z and y/z, each a read-only H×W of float32."""
    size = camera.size
    assert size is not None
    (fx, skew, cx), (_, fy, cy) = camera.intrinsics[:2].tolist()
    if skew or not camera.lens.is_ideal:
        x, y = _cached_rays(size, camera.lens, tuple(camera.intrinsics.ravel()))
    else:
        x, y = (np.arange(size[1]) - cx) / fx, (np.arange(size[0])[:, None] - cy) / fy
    return np.broadcast_to(np.asarray(x, np.float32), size), np.broadcast_to(np.asarray(y, np.float32), size)


@lru_cache(8)  # undistortion is slower than a small model; 8 entries serve a rig's alternating cameras
def _cached_rays(size: Size, lens: Lens, intrinsics: tuple[float, ...]) -> np.ndarray:
    camera, count = Calibration(np.reshape(intrinsics, (3, 3)), lens=lens), size[0] * size[1]
    rays = np.empty((2, count), np.float32)
    for start in range(0, count, _PIXELS_AT_ONCE):
        rows, columns = np.divmod(np.arange(start, min(start + _PIXELS_AT_ONCE, count)), size[1])
        rays[:, start : start + len(rows)] = rays_through(columns, rows, camera).T
    return rays.reshape(2, *size)


def land(points: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The index, the pixel (column, row) and the z of each point that falls within the image."""
    assert calibration.size is not None
    places, z = image_coordinates(points, calibration)
    pixels = np.floor(places.T + 0.5)
    (columns, rows), (height, width) = pixels, calibration.size
    inside = np.flatnonzero((columns >= 0) & (columns < width) & (rows >= 0) & (rows < height))
    return inside, pixels.take(inside, axis=1).astype(np.intp).T, z[inside]


def land_far_to_near(points: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`land`, sorted so that when the points are written to a map, a pixel's nearest comes last and wins."""
    index, pixels, z = land(points, calibration)
    order = np.argsort(-z)
    return index[order], pixels[order], z[order]


def _why_none_land(points: np.ndarray, calibration: Calibration) -> str:
    """Explain why no point projects into the image, by testing for common calibration and unit mistakes."""
    if not len(points):
        return "The scan has no valid point; check the recording."
    transform = calibration.camera_from_lidar
    if transform is None:
        return (
            "The calibration has no LiDAR-to-camera transform, so the points were taken to be in the camera's frame "
            "(x right, y down, z forward). Add camera_from_lidar to it."
        )
    reach, offset = np.median(np.linalg.norm(points, axis=1)), np.linalg.norm(transform[:3, 3])
    if offset > max(reach, 5):
        return (
            f"The camera is {offset:.4g} from the sensor, and a typical point only {reach:.4g}: the transform or the "
            "points may be in the wrong unit. Both must be in metres."
        )
    if reach > 1000:
        return f"A typical point is {reach:.4g} away: the scan may be in the wrong unit, or in a map's frame."
    # Any wrong transform can put some points in view. So suggest the inverse only if `transform` is not upright
    # (LiDAR +z along camera -y), and the inverse either is upright or puts over 90 % of the points in view.
    is_upright, is_inverse_upright = transform[1, 2] < -0.7, transform[2, 1] < -0.7
    count = len(land(points, replace(calibration, camera_from_lidar=np.linalg.inv(transform)))[0])
    if not is_upright and count > (0 if is_inverse_upright else 0.9 * len(points)):
        return f"With the transform inverted, {count} would: it may be the wrong way round."
    x, y, z = apply(transform, points).T
    angle = np.degrees(np.arctan2(np.hypot(x, y), z).min())
    return (
        f"All {len(points)} points lie outside the camera's view, at {angle:.0f}° or more from its axis. The scan may "
        "have been cropped or filtered, or this camera may face another way."
    ) + " If neither is so, check the calibration's axes: x right, y down, z forward." * (not is_upright)
