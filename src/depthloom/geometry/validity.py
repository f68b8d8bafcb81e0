"""The valid mask: the one rule for which pixels of a result go into clouds, meshes, bags and trainers' maps."""

import math
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.hidden import NEARER, neighbours, shows_through
from depthloom.geometry.maps import Size, as_array, find_content, is_tensor, on_grid, size_of
from depthloom.geometry.sky import is_sky_or_rim

USUAL_LIMIT = 0.05  # the default limit on a pixel's expected error, as a fraction of its depth
USUAL_FOV = 65  # degrees, assumed because a Result has no calibration; the flying-pixel test is not sensitive to it
# Depth change per unit of sideways distance, for surfaces seen at grazing angles of 7° (STEEP) and 1° (EDGE_ON).
STEEP, EDGE_ON = 1 / math.tan(math.radians(7)), 1 / math.tan(math.radians(1))
# A steep pixel flies if its slope is RAMP times that of its surroundings. A surface ripples between sparse points.
RAMP, SPARSE_RAMP = 1.5, 6.0
_SAME_DEPTH = 0.02  # two depths that differ by less than this fraction count as equal
# Error ÷ limit, capped at MAX_EXCESS, is averaged over a window, since a lone confident pixel is often wrong.
WINDOW, SPARSE_WINDOW, MAX_EXCESS = 9, 3, 6
SURE = 0.25  # a pixel whose error is below this fraction of the limit passes regardless of its neighbours
# Between sparse points, that average is weighted by FLAT_WEIGHT + STEP_WEIGHT × (the pixel's depth ÷ the nearest depth
# nearby − 1), since a nearer thing's outline may lie anywhere between two points.
FLAT_WEIGHT, STEP_WEIGHT = 0.5, 7.5
DUST_ERROR = 0.3  # a pixel with a larger relative error may be dust, and does not count as a nearer thing
SURE_SKY = 0.98  # the chance of sky that a pixel and all those nearby must have, to be called infinitely far
SPECK = 3  # an estimate is dropped as a speck if its 3×3 window holds no more than this many kept pixels
FOCAL_PER_COLUMN = 0.5 / math.tan(math.radians(USUAL_FOV / 2))
_MAX_STEP = 0.03  # the largest relative depth difference between adjacent pixels of one surface, at any resolution
REACHES, MAX_REACH = 120, 40  # "nearby" is within the longer side ÷ REACHES, and at most MAX_REACH pixels
_SAMPLES = 2048


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from depthloom.jit import cached_jit  # imported here, as commands that run no model never load Numba

    return cached_jit(function, nogil=True, error_model="numpy")  # a caller may have set some depths to 0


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
    certain = supported = (depth > 0) & (depth < np.inf)
    if maps.uncertainty is not None and min(share, length) < math.inf:
        excess, surfaces = _compiled(_excess)(depth, maps.uncertainty, np.float32(share), np.float32(length))
        around = cv2.blur(excess, (SPARSE_WINDOW if is_sparse else WINDOW,) * 2)
        if is_sparse:
            _compiled(_weigh_steps)(around, depth, _least_nearby(surfaces))
        certain = certain & (excess <= 1)
        supported = certain & ((around <= 1.0001) | (excess <= SURE))
    doubtful = flying_pixels(depth, focal, SPARSE_RAMP if is_sparse else RAMP)
    if maps.sky is not None:
        doubtful |= is_sky_or_rim(maps.sky)
    valid = supported & ~doubtful
    if is_sparse:
        valid &= cv2.boxFilter(valid.view(np.uint8), -1, (3, 3), normalize=False) > SPECK
        decide = np.flatnonzero(~shows_through(measured, places, depth))
    else:  # a depth camera is noisier than the model, so it decides only where the estimate is sky, flying or too far
        decide = np.flatnonzero(doubtful.take(pixels) | (estimates > NEARER * values))
        decide = decide[_are_solid(measured, places[decide], focal * measured.shape[1] / depth.shape[1])]
    decide = decide[np.argsort(-values[decide])]  # where several share a pixel, the nearest is written last
    agrees = abs(values[decide] - estimates[decide]) <= _SAME_DEPTH * values[decide]
    valid.put(pixels[decide], agrees & (certain if is_sparse else supported).take(pixels[decide]))
    return valid


def _excess(depth: np.ndarray, uncertainty: np.ndarray, share: float, length: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's expected error over its limit; and the depth, made infinite where it may be dust."""
    excess, surfaces = np.empty_like(depth), np.empty_like(depth)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            z, error = depth[y, x], uncertainty[y, x]
            ratio = error / min(share * z, length)
            excess[y, x] = 0 if error <= 0 else ratio if ratio < MAX_EXCESS else MAX_EXCESS
            surfaces[y, x] = z if error < np.float32(DUST_ERROR) * z else np.inf
    return excess, surfaces


def _weigh_steps(excess: np.ndarray, depth: np.ndarray, nearest: np.ndarray) -> None:
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            step = depth[y, x] / nearest[y, x] - np.float32(1)
            excess[y, x] *= np.float32(FLAT_WEIGHT) + np.float32(STEP_WEIGHT) * step


def sure_sky(sky: np.ndarray) -> np.ndarray:
    """Mask where a robot may take nothing to be. A chance just over a half is often a bright wall, or a thin pole."""
    return _least_nearby((sky > SURE_SKY).view(np.uint8)).view(bool)


def _least_nearby(values: np.ndarray) -> np.ndarray:
    side = 2 * min(max(values.shape) // REACHES, MAX_REACH) + 1
    return cv2.erode(values, np.ones((side, side), np.uint8))


def flying_pixels(depth: np.ndarray, focal: float, ramp: float = RAMP) -> np.ndarray:
    """Mask the pixels of a dense map that float between a foreground and its background. `focal` is in pixels.

    Their depth differs steeply from both opposite neighbours. A distant road is steep too, but its slope of inverse
    depth stays the same over `span` pixels, whereas the slope at an edge levels off.
    """
    span = int(np.clip(focal / 60, 3, 64))
    with np.errstate(all="ignore"):
        nearness = np.pad(1 / np.asarray(depth, np.float32), span, mode="reflect", reflect_type="odd")
    return np.asarray(_compiled(_flying)(nearness, span, np.float32(focal), np.float32(ramp)))


def _flying(nearness: np.ndarray, span: int, focal: float, ramp: float) -> np.ndarray:
    """`nearness` is inverse depth, padded by `span`."""
    flying = np.zeros((nearness.shape[0] - 2 * span, nearness.shape[1] - 2 * span), np.bool_)
    for y in range(flying.shape[0]):
        middle = nearness[y + span]
        own = middle[span:]
        for before, after, far_before, far_after in (
            (middle[span - 1 :], middle[span + 1 :], middle[0:], middle[2 * span :]),
            (
                nearness[y + span - 1, span:],
                nearness[y + span + 1, span:],
                nearness[y, span:],
                nearness[y + 2 * span, span:],
            ),
        ):
            for x in range(flying.shape[1]):
                scale = focal / own[x]
                local = scale * min(abs(before[x] - own[x]), abs(after[x] - own[x]))
                wide = scale * min(abs(far_before[x] - own[x]), abs(far_after[x] - own[x])) / np.float32(span)
                flying[y, x] |= (local > np.float32(STEEP)) & (local > min(np.float32(EDGE_ON), ramp * wide))
    return flying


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
