"""Decide which pixels of a predicted depth map are reliable, and which become points of a cloud."""

import math
from numbers import Real
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.hidden import NEARER, neighbours, visible_returns
from depthloom.geometry.maps import Size, as_array, find_content, is_tensor, on_grid, size_of
from depthloom.geometry.projection import pixel_rays

USUAL_LIMIT = 0.05  # the default limit on a pixel's expected error, as a fraction of its depth
USUAL_FOV = 65  # degrees, assumed because a Result has no calibration; the flying-pixel test is not sensitive to it
# Depth change per unit of sideways distance, for surfaces seen at grazing angles of 7° (STEEP) and 1° (EDGE_ON).
STEEP, EDGE_ON = 1 / math.tan(math.radians(7)), 1 / math.tan(math.radians(1))
_SAME_DEPTH = 0.02  # two depths that differ by less than this fraction count as equal
WINDOW, MAX_EXCESS = 9, 6  # `within` averages error/limit over this window, capping outliers at 6
SURE = 0.25  # a pixel whose error is below this fraction of the limit passes regardless of its neighbours
SPECK = 3  # an estimate is dropped as a speck if its 3×3 window holds no more than this many kept pixels
_MAX_STEP = 0.03  # the largest relative depth difference between adjacent pixels of one surface, at any resolution
_SAMPLES = 2048


class Maps(NamedTuple):
    """One frame of a `Result`, as float32 arrays."""

    depth: np.ndarray
    uncertainty: np.ndarray | None
    sky: np.ndarray | None
    measured: np.ndarray | None

    @property
    def size(self) -> Size:
        return size_of(self.depth)


def as_maps(result: Any) -> Maps:
    if not all(hasattr(result, name) for name in Maps._fields) or result.depth is None:
        raise InputError(
            f"result is a {type(result).__name__}; give what complete, denoise or upsample returned, or Result(depth)."
        )
    maps = Maps._make(_map(getattr(result, name), name) for name in Maps._fields)
    for values in (maps.uncertainty, maps.sky):
        if values is not None and values.shape != maps.size:
            raise InputError(f"the Result has a map of shape {values.shape}, unlike its depth; crop them alike.")
    return maps


def _map(value: Any, name: str) -> np.ndarray | None:
    if value is None:
        return None
    values = as_array(value, f"the Result's {name}")
    if values.ndim < 2 or not values.size or math.prod(values.shape[:-2]) != 1:
        raise InputError(
            f"the Result's {name} has shape {values.shape}, and a cloud is of one H×W frame; of a batch, give "
            "each frame a Result of its own, with every map indexed alike."
        )
    return np.ascontiguousarray(values.reshape(values.shape[-2:]), np.float32)


def valid_frames(result: Any, limit: float = USUAL_LIMIT) -> Any:
    """`valid_pixels` for a `Result`, which may hold a batch, and tensors."""
    layers, valid = [getattr(result, name) for name in Maps._fields], np.empty(result.depth.shape, bool)
    for index in np.ndindex(valid.shape[:-2]):
        maps = as_maps(Maps._make(None if layer is None else layer[index] for layer in layers))
        valid[index] = valid_pixels(maps, certain_pixels(maps, limit))
    return result.depth.new_tensor(valid).bool() if is_tensor(result.depth) else valid


def valid_pixels(maps: Maps, certain: np.ndarray) -> np.ndarray:
    """Mask the pixels that are `certain` and lie on a surface: not sky, flying pixels or isolated specks."""
    surface, _ = surface_depth(maps, Calibration.from_fov(USUAL_FOV, maps.size), certain)
    return certain & (surface > 0) & (abs(surface - maps.depth) <= _SAME_DEPTH * surface)


def certain_pixels(maps: Maps, limit: float) -> np.ndarray:
    """Mask the pixels whose expected error is at most `limit` times their depth."""
    if not isinstance(limit, Real) or not float(limit) >= 0:
        raise InputError(
            f"max_uncertainty is {limit!r}; give a share of depth, such as 0.05, or math.inf for no limit."
        )
    if maps.uncertainty is None and limit not in (USUAL_LIMIT, math.inf):
        raise InputError("the Result has no uncertainty for max_uncertainty to limit; use a -lite model, or drop it.")
    if maps.uncertainty is None or limit == np.inf:
        return np.ones(maps.size, bool)
    return within(maps.uncertainty, float(limit) * maps.depth)


def within(uncertainty: np.ndarray, allowed: np.ndarray | float) -> np.ndarray:
    """Mask where the uncertainty and its local mean are within `allowed`. A lone confident pixel is often wrong."""
    with np.errstate(all="ignore"):
        excess = np.fmin(uncertainty / allowed, MAX_EXCESS).astype(np.float32, order="C")
    is_supported = cv2.blur(excess * (uncertainty > 0), (WINDOW, WINDOW)) <= 1.0001
    return (uncertainty <= allowed) & (is_supported | (uncertainty <= SURE * allowed))


def surface_depth(maps: Maps, camera: Calibration, certain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth of each pixel that becomes a point (0 elsewhere), and a mask of the measured pixels.

    An estimate is kept if it is `certain`, and neither sky nor flying. A visible LiDAR point is always kept, at its
    measured depth. `camera` must be for `maps.size`; `maps.measured` may have another size.
    """
    depth, measured = maps.depth, maps.measured
    sky = np.zeros(maps.size, bool) if maps.sky is None else maps.sky > 0.5
    if measured is not None and (content := find_content(measured, maps.size)):
        measured = measured[: content.size[0], : content.size[1]]
    focal = float(camera.intrinsics[0, 0])
    with np.errstate(all="ignore"):  # a caller may have set some depths to 0
        doubtful = sky | flying_pixels(depth, focal)
        kept = certain & ~doubtful & (depth > 0) & (depth < np.inf)
    surface = np.ascontiguousarray(np.where(kept, depth, 0))
    is_measured = np.zeros(depth.shape, bool)
    if measured is not None and measured.any():
        if are_isolated := _are_isolated(measured, camera):
            measured = visible_returns(measured, depth)
            surface *= cv2.boxFilter(kept.astype(np.uint8, order="C"), -1, (3, 3), normalize=False) > SPECK
        places = np.flatnonzero(measured > 0)
        pixels, values = on_grid(places, measured.shape, depth.shape), measured.take(places)
        is_measured.put(pixels, True)
        if not are_isolated:
            # A depth camera is noisier than the model, so use it only where the estimate is sky, flying or too far.
            lost = np.flatnonzero(doubtful.take(pixels) | (depth.take(pixels) > NEARER * values))
            lost = lost[_are_solid(measured, places[lost], focal * measured.shape[1] / depth.shape[1])]
            pixels, values = pixels[lost], values[lost]
        surface.put(pixels, np.inf)
        np.minimum.at(surface.ravel(), pixels, values)
    if not camera.lens.is_ideal:
        surface[np.isnan(pixel_rays(camera)[0])] = 0  # these pixels lie outside the lens model's valid field
    return surface, is_measured


def flying_pixels(depth: np.ndarray, focal: float) -> np.ndarray:
    """Mask the pixels of a dense map that float between a foreground and its background. `focal` is in pixels.

    Their depth differs steeply from both opposite neighbours. A distant road is steep too, but its slope of inverse
    depth stays the same over `span` pixels, whereas the slope at an edge levels off.
    """
    span = int(np.clip(focal / 60, 3, 64))
    padded = np.pad(1 / np.ascontiguousarray(depth), span, mode="reflect", reflect_type="odd")
    nearness, inside = padded.ravel(), np.pad(np.ones(depth.shape, bool), span).ravel()
    flying = np.zeros(padded.shape, bool)
    for step in (1, padded.shape[1]):  # along rows, and along columns
        changes = abs(nearness[step:] - nearness[:-step])
        is_steep = np.minimum(changes[step:], changes[:-step]) > STEEP / focal * nearness[step:-step]
        places = np.flatnonzero(is_steep & inside[step:-step]) + step
        local, wide = (_gentler_slope(nearness, places, step * reach) * (focal / reach) for reach in (1, span))
        flying.ravel()[places[(local > EDGE_ON) | (local > 1.5 * wide)]] = True
    return flying[span:-span, span:-span]


def _gentler_slope(nearness: np.ndarray, places: np.ndarray, step: int) -> np.ndarray:
    own = nearness[places]
    return np.minimum(abs(nearness[places - step] - own), abs(nearness[places + step] - own)) / own


def _are_isolated(measured: np.ndarray, camera: Calibration) -> bool:
    """Whether measurements have few measured neighbours, as a LiDAR's or a tracker's do and a depth camera's do not."""
    if camera.depth_camera is not None:
        return False
    # `is_dense` would not do: a depth camera that sees one small object fills few pixels, but adjacent ones.
    places = np.flatnonzero(measured > 0)
    crowding = np.mean(neighbours(measured, places[:: len(places) // _SAMPLES + 1]) > 0)
    return bool(crowding < (0.25 if camera.camera_from_lidar is None else 0.75))


def _are_solid(measured: np.ndarray, places: np.ndarray, focal: float) -> np.ndarray:
    """Whether each depth-camera pixel at the flat indices `places` is on a surface or wire, not flying or a speck."""
    own = measured.take(places)
    slack, rises = own * min(STEEP / focal, _MAX_STEP), neighbours(measured, places) - own
    is_even = rises <= slack
    # Require that no neighbour is missing or much nearer, and that two opposite neighbours share the pixel's depth.
    return np.asarray((rises >= -slack).all(axis=0) & (is_even & is_even[::-1]).any(axis=0))
