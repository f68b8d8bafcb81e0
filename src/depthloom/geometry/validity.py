"""The valid mask: the one rule for which pixels of a result go into clouds, meshes, bags and trainers' maps."""

import math
from numbers import Real
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.hidden import NEARER, neighbours, visible_returns
from depthloom.geometry.maps import Size, as_array, find_content, is_tensor, on_grid, size_of

USUAL_LIMIT = 0.05  # the default limit on a pixel's expected error, as a fraction of its depth
USUAL_FOV = 65  # degrees, assumed because a Result has no calibration; the flying-pixel test is not sensitive to it
# Depth change per unit of sideways distance, for surfaces seen at grazing angles of 7° (STEEP) and 1° (EDGE_ON).
STEEP, EDGE_ON = 1 / math.tan(math.radians(7)), 1 / math.tan(math.radians(1))
# A steep pixel flies if its slope is RAMP times that of its surroundings. A surface ripples between sparse points.
RAMP, SPARSE_RAMP = 1.5, 6.0
_SAME_DEPTH = 0.02  # two depths that differ by less than this fraction count as equal
WINDOW, MAX_EXCESS = 5, 6  # `_are_supported` averages error/limit over this window, capping outliers at 6
SURE = 0.25  # a pixel whose error is below this fraction of the limit passes regardless of its neighbours
# Between sparse points, that average is weighted by FLAT_WEIGHT + STEP_WEIGHT × (the pixel's depth ÷ the nearest depth
# nearby − 1), since a nearer thing's outline may lie anywhere between two points.
FLAT_WEIGHT, STEP_WEIGHT = 0.5, 7.5
DUST_ERROR = 0.3  # a pixel with a larger relative error, such as a lone near return, is no such thing
SURE_SKY = 0.98  # the chance of sky that a pixel and all those nearby must have, to be called infinitely far
SPECK = 3  # an estimate is dropped as a speck if its 3×3 window holds no more than this many kept pixels
FOCAL_PER_COLUMN = 0.5 / math.tan(math.radians(USUAL_FOV / 2))
_MAX_STEP = 0.03  # the largest relative depth difference between adjacent pixels of one surface, at any resolution
REACHES, MAX_REACH = 120, 40  # "nearby" is within the longer side ÷ REACHES, and at most MAX_REACH pixels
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

    @property
    def unpadded(self) -> np.ndarray:
        """`measured` without a decimation filter's padding, so that it shows the same view as `depth`."""
        if self.measured is None:
            return np.zeros((1, 1), np.float32)
        content = find_content(self.measured, self.size)
        return np.ascontiguousarray(self.measured[: content.size[0], : content.size[1]]) if content else self.measured

    def measurements(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat index of each measurement: in `unpadded`, and in `depth`."""
        places = np.flatnonzero((measured := self.unpadded) > 0)
        return places, on_grid(places, measured.shape, self.size)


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
    """`valid_pixels` for a `Result`, which may hold a batch, and tensors. `limit` is a share of depth."""
    if not isinstance(limit, Real) or not float(limit) >= 0:
        raise InputError(
            f"max_uncertainty is {limit!r}; give a share of depth, such as 0.05, or math.inf for no limit."
        )
    if result.uncertainty is None and limit not in (USUAL_LIMIT, math.inf):
        raise InputError("the Result has no uncertainty for max_uncertainty to limit; use a -lite model, or drop it.")
    layers, valid = [getattr(result, name) for name in Maps._fields], np.empty(result.depth.shape, bool)
    for index in np.ndindex(valid.shape[:-2]):
        maps = as_maps(Maps._make(None if layer is None else layer[index] for layer in layers))
        valid[index] = valid_pixels(maps, share=float(limit))
    return result.depth.new_tensor(valid).bool() if is_tensor(result.depth) else valid


def valid_pixels(maps: Maps, share: float = math.inf, length: float = math.inf) -> np.ndarray:
    """Mask the pixels on a surface whose expected error is within both `share` of their depth and `length`.

    Sky, flying pixels and specks are on none, unless a measurement shows that they are, as on a wire.
    """
    depth, measured, focal = maps.depth, maps.unpadded, FOCAL_PER_COLUMN * maps.size[1]
    places, pixels = maps.measurements()
    values, estimates = measured.take(places), depth.take(pixels)
    is_sparse = bool(len(places)) and _are_isolated(measured, places, are_copied=np.mean(values == estimates) > 0.5)
    with np.errstate(all="ignore"):  # a caller may have set some depths to 0
        certain = supported = (depth > 0) & (depth < np.inf)
        if maps.uncertainty is not None and min(share, length) < math.inf:
            allowed = np.minimum(share * depth, length)
            certain = certain & (maps.uncertainty <= allowed)
            supported = certain & _are_supported(maps.uncertainty, allowed, depth if is_sparse else None)
        doubtful = flying_pixels(depth, focal, SPARSE_RAMP if is_sparse else RAMP)
    doubtful |= maps.sky is not None and maps.sky > 0.5
    valid = supported & ~doubtful
    if is_sparse:
        valid &= cv2.boxFilter(valid.view(np.uint8), -1, (3, 3), normalize=False) > SPECK
        decide = np.flatnonzero(visible_returns(measured, depth).take(places))
    else:  # a depth camera is noisier than the model, so it decides only where the estimate is sky, flying or too far
        decide = np.flatnonzero(doubtful.take(pixels) | (estimates > NEARER * values))
        decide = decide[_are_solid(measured, places[decide], focal * measured.shape[1] / depth.shape[1])]
    decide = decide[np.argsort(-values[decide])]  # where several share a pixel, the nearest is written last
    agrees = abs(values[decide] - estimates[decide]) <= _SAME_DEPTH * values[decide]
    valid.put(pixels[decide], agrees & (certain if is_sparse else supported).take(pixels[decide]))
    return valid


def _are_supported(uncertainty: np.ndarray, allowed: np.ndarray, from_points: np.ndarray | None) -> np.ndarray:
    """Mask where the uncertainty's local mean is within `allowed`. A lone confident pixel is often wrong.

    `from_points` is the depth, if it was completed from sparse points.
    """
    excess = cv2.blur(np.fmin(uncertainty / allowed, MAX_EXCESS) * (uncertainty > 0), (WINDOW, WINDOW))
    if from_points is not None:
        surfaces = np.where(uncertainty < DUST_ERROR * from_points, from_points, np.inf)
        excess *= FLAT_WEIGHT + STEP_WEIGHT * (from_points / _least_nearby(surfaces) - 1)
    return (excess <= 1.0001) | (uncertainty <= SURE * allowed)


def sure_sky(sky: np.ndarray) -> np.ndarray:
    """Mask where a robot may take nothing to be. A chance just over a half is often a bright wall, or a thin pole."""
    return _least_nearby((sky > SURE_SKY).astype(np.uint8)) > 0


def _least_nearby(values: np.ndarray) -> np.ndarray:
    side = 2 * min(max(values.shape) // REACHES, MAX_REACH) + 1
    return cv2.erode(values, np.ones((side, side), np.uint8))


def flying_pixels(depth: np.ndarray, focal: float, ramp: float = RAMP) -> np.ndarray:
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
        flying.ravel()[places[(local > EDGE_ON) | (local > ramp * wide)]] = True
    return flying[span:-span, span:-span]


def _gentler_slope(nearness: np.ndarray, places: np.ndarray, step: int) -> np.ndarray:
    own = nearness[places]
    return np.minimum(abs(nearness[places - step] - own), abs(nearness[places + step] - own)) / own


def _are_isolated(measured: np.ndarray, places: np.ndarray, are_copied: bool) -> bool:
    """Whether measurements have few measured neighbours, as a LiDAR's or a tracker's do and a depth camera's do not.

    Between the two lie a fine scan, which completion copies, and a registered camera, which the other jobs smooth.
    """
    # `is_dense` would not do: a depth camera that sees one small object fills few pixels, but adjacent ones.
    crowding = np.mean(neighbours(measured, places[:: len(places) // _SAMPLES + 1]) > 0)
    return bool(crowding < (0.75 if are_copied else 0.25))


def _are_solid(measured: np.ndarray, places: np.ndarray, focal: float) -> np.ndarray:
    """Whether each depth-camera pixel at the flat indices `places` is on a surface or wire, not flying or a speck."""
    own = measured.take(places)
    slack, rises = own * min(STEEP / focal, _MAX_STEP), neighbours(measured, places) - own
    is_even = rises <= slack
    # Require that no neighbour is missing or much nearer, and that two opposite neighbours share the pixel's depth.
    return np.asarray((rises >= -slack).all(axis=0) & (is_even & is_even[::-1]).any(axis=0))
