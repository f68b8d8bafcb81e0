"""An image's edges and markings on a grid of azimuth and elevation, where no lens or focal length is left."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_image, scaled, size_of
from depthloom.geometry.projection import image_coordinates

_KNOTS = 8  # pixels between the rays that are projected exactly; those between are interpolated


class Panorama(NamedTuple):
    layers: np.ndarray  # edges across, edges down and markings: 3×H×W, with a local mean of 0, and 0 outside the image
    contrast: np.ndarray  # H×W: the local mean slope of brightness, in grey levels a pixel
    corner: np.ndarray  # the azimuth and elevation of the first pixel
    step: float


def rays_of(angles: np.ndarray) -> np.ndarray:
    """Unit vectors at N×2 azimuths and elevations."""
    azimuth, elevation = angles.T
    return np.column_stack(
        [np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)]
    )


def small_grey(image: np.ndarray, camera: Calibration, step: float) -> np.ndarray:
    """All that a panorama of `step` radians a pixel needs of an RGB or grey image: about two pixels a step."""
    grey = image if image.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY)
    zoom = 2 / (step * camera.resized(size_of(grey)).intrinsics[0, 0])
    return resize_image(grey, scaled(size_of(grey), zoom)) if zoom < 0.75 else grey


def panorama(image: np.ndarray, camera: Calibration, low: np.ndarray, high: np.ndarray, step: float) -> Panorama:
    """From the angles `low` to `high`, at `step` radians a pixel."""
    grey, is_seen = _resampled(image, camera, low, high, step)
    marks = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    marks /= np.sqrt(cv2.blur(marks * marks, (15, 15)) + 9)
    # Slopes of log brightness, so that an edge in the shade counts as one in the sun does.
    ratio = 60 * cv2.log(grey + 20)
    layers, contrast = [], np.zeros_like(grey)
    for across, window in ((1, (17, 1)), (0, (1, 17))):
        slope = abs(cv2.Sobel(ratio, -1, across, 1 - across, scale=1 / 8))
        usual = cv2.blur(slope, (15, 15))
        edges = cv2.pow(slope / (usual + 2), 0.7)
        layers.append(edges - cv2.blur(edges, window))
        contrast += usual
    return Panorama(np.stack([*layers, marks]) * is_seen, contrast * is_seen, low, step)


def _resampled(
    image: np.ndarray, camera: Calibration, low: np.ndarray, high: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """The grey levels on the grid of angles, and where the image covers it."""
    grey = small_grey(image, camera, step)
    camera = replace(camera, camera_from_lidar=None).resized(size_of(grey))
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), max(0.37 * step * camera.intrinsics[0, 0], 0.3))
    # One knot more on each side, since enlarging does not extrapolate.
    counts = np.ceil((high - low) / (step * _KNOTS)).astype(int) + 3
    knots = np.meshgrid(
        *(start + step * (_KNOTS * (np.arange(n) - 0.5) - 0.5) for start, n in zip(low, counts, strict=True))
    )
    places = image_coordinates(rays_of(np.stack(knots, -1).reshape(-1, 2)), camera)[0]
    coarse = places.clip(-1e4, 1e5).astype(np.float32).reshape(counts[1], counts[0], 2)
    fine = np.nan_to_num(cv2.resize(coarse, None, fx=_KNOTS, fy=_KNOTS)[_KNOTS:-_KNOTS, _KNOTS:-_KNOTS], nan=-1)
    is_seen = cv2.erode(cv2.inRange(fine, (0, 0), (grey.shape[1] - 1, grey.shape[0] - 1)), np.ones((3, 3))) > 0
    return cv2.remap(smooth, fine, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), is_seen
