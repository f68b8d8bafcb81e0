"""Which pixels of a result become points, and at what depth."""

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.cloud_arguments import Maps
from depthloom.geometry.flying import flying_pixels
from depthloom.geometry.padding import find_content
from depthloom.geometry.returns import is_scan, on_grid, solid_pixels, visible_returns
from depthloom.geometry.visibility import NEARER

_SPECK = 3  # so few estimates in a 3×3 window are what is left of an edge, and no surface


def surface_depth(maps: Maps, certain: np.ndarray, camera: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """The depth of each pixel that gives a point, 0 elsewhere, and which of them were measured.

    An estimate stays if it is `certain`, and neither sky nor flying. A real return stays in any case, at the depth
    that the sensor gave. The measurements may have another size than the other maps, whose grid `camera` describes.
    """
    depth, measured = maps.depth, maps.measured
    sky = np.zeros(maps.size, bool) if maps.sky is None else maps.sky > 0.5
    if measured is not None and (content := find_content(measured, maps.size)):
        measured = measured[: content.size[0], : content.size[1]]
    focal = float(camera.intrinsics[0, 0])
    with np.errstate(all="ignore"):  # a result that someone has blanked has zeros
        doubtful = sky | flying_pixels(depth, focal)
        kept = certain & ~doubtful & (depth > 0) & (depth < np.inf)
    surface = np.ascontiguousarray(np.where(kept, depth, 0))
    is_measured = np.zeros(depth.shape, bool)
    if measured is None or not measured.any():
        return surface, is_measured
    is_sparse = is_scan(measured, camera)
    if is_sparse:
        measured = visible_returns(measured, depth)
        surface *= cv2.boxFilter(kept.astype(np.uint8, order="C"), -1, (3, 3), normalize=False) > _SPECK
    places = np.flatnonzero(measured > 0)
    pixels, values = on_grid(places, measured.shape, depth.shape), measured.ravel()[places]
    if not is_sparse:
        # A depth camera's pixels are better denoised, so only those come back that would otherwise be lost.
        is_measured.ravel()[pixels] = True
        lost = np.flatnonzero(doubtful.ravel()[pixels] | (depth.ravel()[pixels] > NEARER * values))
        lost = lost[solid_pixels(measured, places[lost], focal * measured.shape[1] / depth.shape[1])]
        pixels, values = pixels[lost], values[lost]
    surface.ravel()[pixels] = np.inf
    np.minimum.at(surface.ravel(), pixels, values)
    is_measured.ravel()[pixels] = True
    return surface, is_measured
