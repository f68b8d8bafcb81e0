"""Pixels of a dense map that hang between a foreground and its background."""

import math

import numpy as np

STEEP = 1 / math.tan(math.radians(7))  # depth gained per unit across the line of sight
EDGE_ON = 1 / math.tan(math.radians(1))


def flying_pixels(depth: np.ndarray, focal: float) -> np.ndarray:
    """With a focal length in pixels.

    They lie steeply apart from the neighbours on both sides. So does a distant road, but on a plane inverse depth is
    linear, and the slope carries on; at an edge it stops.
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
