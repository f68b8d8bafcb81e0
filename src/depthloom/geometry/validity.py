"""Which pixels of a result are safe to act on."""

from typing import Any

import cv2
import numpy as np

from depthloom.geometry.calibration import Calibration
from depthloom.geometry.cloud_arguments import USUAL_LIMIT, Maps, as_maps, check_limit, is_tensor
from depthloom.geometry.surfaces import surface_depth

# A result knows no camera, and flying pixels depend only mildly on the focal length.
USUAL_FOV = 65
_SAME = 0.02  # of a depth
_NEARBY, _MOST_EXCESS = (9, 9), 6  # the cap keeps one wild pixel from spoiling its window
_SURE = 0.25  # of the limit: a pixel this certain, as a measured one is, needs no support from its neighbours


def within(uncertainty: np.ndarray, allowed: np.ndarray | float) -> np.ndarray:
    """Where the expected error is allowed, and so is its mean nearby: a lull amid guesses is often a guess too."""
    with np.errstate(all="ignore"):
        excess = np.fmin(uncertainty / allowed, _MOST_EXCESS).astype(np.float32, order="C")
    calm = cv2.blur(excess * (uncertainty > 0), _NEARBY) <= 1.0001
    return (uncertainty <= allowed) & (calm | (uncertainty <= _SURE * allowed))


def certain_pixels(maps: Maps, limit: float) -> np.ndarray:
    """With the `limit` as a share of the depth."""
    check_limit(limit, maps)
    if maps.uncertainty is None or limit == np.inf:
        return np.ones(maps.size, bool)
    return within(maps.uncertainty, float(limit) * maps.depth)


def valid_pixels(maps: Maps, certain: np.ndarray) -> np.ndarray:
    """Those that are `certain`, and whose depth is on a surface: neither sky, nor flying, nor what an edge left."""
    surface, _ = surface_depth(maps, certain, Calibration.from_fov(USUAL_FOV, maps.size))
    return certain & (surface > 0) & (abs(surface - maps.depth) <= _SAME * surface)


def valid_frames(result: Any, limit: float = USUAL_LIMIT) -> Any:
    """The mask of a `Result`, which may be a batch, and of tensors."""
    layers, valid = [getattr(result, name) for name in Maps._fields], np.empty(result.depth.shape, bool)
    for index in np.ndindex(valid.shape[:-2]):
        maps = as_maps(Maps._make(None if layer is None else layer[index] for layer in layers))
        valid[index] = valid_pixels(maps, certain_pixels(maps, limit))
    return result.depth.new_tensor(valid).bool() if is_tensor(result.depth) else valid
