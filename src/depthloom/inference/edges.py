"""Moves a depth camera's ragged edges onto the picture's, and says where the picture cannot decide.

Near a depth edge, a pixel belongs to its own surface, a nearer one or a farther one. Its distance from the edge gives
the prior odds, and the colours of each surface's nearby pixels give the likelihoods. A pixel that changes sides takes
the depth of a pixel over there, never a blend, so nothing is left flying.
"""

import math

import cv2
import numpy as np

from depthloom.geometry.maps import as_rgb8
from depthloom.ops.cpu.runtime import Arrays, kernel, run_in_bands

STEP = 1.04  # depths that differ by more than this factor lie on different surfaces
WIDEST = 5  # how many pixels an edge may move
REACH, STRIDE = 8, 2  # the surfaces' colours are sampled this far around a pixel, on every STRIDE-th row and column
# A pixel at distance d from an edge has the odds EDGE_ODDS · exp(−d / WANDER) of lying on the wrong side.
EDGE_ODDS, WANDER = 0.8, 1.3
CONTRAST = 12.0  # the summed difference in 8-bit colour at which two pixels are 1/e as alike
UNEXPLAINED = 0.01  # the likelihood of a colour that a surface does not show nearby
CORE = 2  # a surface with no pixel this far from an edge is a thin thing, which is never moved or doubted
# A frame's edges are in place if the picture's contrast on them is IN_PLACE times that two pixels away, and if under
# the share SPILT of their contrast, over that of the surfaces themselves, is found there.
IN_PLACE, SPILT, FEWEST_TESTED, MOST_TESTED = 1.3, 0.35, 50, 3000
# The expected error at even odds of being wrong. It scales with the root of the odds, as in the completion models.
EVEN_ODDS = 0.1
_ALIKE = np.exp(-np.arange(3 * 255 + 1, dtype=np.float32) / CONTRAST)


def align_edges(depth: np.ndarray, uncertainty: np.ndarray, image: np.ndarray, is_sky: np.ndarray) -> None:
    """Change the H×W `depth` and `uncertainty` in place, except near the sky. `image` is 3×H×W."""
    distance, picture = _distance_to_edges(depth), np.ascontiguousarray(as_rgb8(image.transpose(1, 2, 0)))
    places = np.flatnonzero(distance < REACH)
    if is_sky.any():
        places = places[cv2.dilate(is_sky.view(np.uint8), np.ones((2 * REACH + 1,) * 2, np.uint8)).take(places) == 0]
    apart, frame = distance.take(places), (depth, distance, picture)
    rings = [places[apart == each] for each in (0, 2, REACH - 1)]
    if min(map(len, rings)) < FEWEST_TESTED:
        return
    on, beside, inside = (_contrast(picture, ring) for ring in rings)
    if on >= IN_PLACE * beside and beside - inside <= SPILT * (on - inside):
        return
    places = places[apart < WIDEST]
    before, (chosen, odds) = depth.take(places), np.empty((2, len(places)), np.float32)
    run_in_bands(_choose, len(places), (2 * REACH // STRIDE) ** 2, frame, places, (chosen, odds))
    depth.put(places, chosen)
    # Each pixel chose alone, which leaves specks. A median undoes the moves that too few neighbours share.
    settled = np.where(chosen == before, before, cv2.medianBlur(depth, 5).take(places))
    odds[np.maximum(settled / chosen, chosen / settled) > STEP] = 1
    depth.put(places, settled)
    uncertainty.put(places, settled * np.maximum(uncertainty.take(places) / before, EVEN_ODDS * np.sqrt(odds)))


def _contrast(image: np.ndarray, places: np.ndarray) -> float:
    """The mean root of the colour range over each pixel and its four neighbours, for a sample of `places`."""
    width, some = image.shape[1], places[:: len(places) // MOST_TESTED + 1]
    colours = image.reshape(-1, 3).take(some + np.array([[0], [-1], [1], [-width], [width]]), 0, mode="clip")
    return float(np.sqrt(np.ptp(colours, axis=0).sum(1)).mean())


def _distance_to_edges(depth: np.ndarray) -> np.ndarray:
    """In pixels, as uint8. It is 0 on both sides of a jump, which may be spread over two pixels."""
    window = np.ones((3, 3), np.uint8)
    near, far = cv2.erode(depth, window), cv2.dilate(depth, window)
    # On a steep plane the depth lies midway between the two, and beside a jump it does not.
    is_edge = cv2.absdiff(far - depth, depth - near) > np.float32(STEP - 1) * near
    return cv2.distanceTransform((~is_edge).view(np.uint8), cv2.DIST_L1, 3, dstType=cv2.CV_8U)


@kernel
def _choose(start: int, stop: int, frame: Arrays, places: np.ndarray, outputs: Arrays) -> None:
    """Fill `outputs` with the likeliest depth at each of the flat indices `places`, and the odds against it."""
    depth, distance, image = frame
    height, width = depth.shape
    # For the nearer surface, the pixel's own and the farther: total weight, likeness, best likeness and its depth.
    total, likeness, best, offered = np.empty((4, 3), np.float32)
    for index in range(start, stop):
        y, x = divmod(places[index], width)
        own, core = depth[y, x], 0
        red, green, blue = np.int32(image[y, x, 0]), np.int32(image[y, x, 1]), np.int32(image[y, x, 2])
        total[:] = likeness[:] = best[:] = 0
        for row in range(y - min(y, REACH) // STRIDE * STRIDE, min(y + REACH + 1, height), STRIDE):
            for column in range(x - min(x, REACH) // STRIDE * STRIDE, min(x + REACH + 1, width), STRIDE):
                other, inside, colour = depth[row, column], distance[row, column], image[row, column]
                side = np.int64(other * np.float32(STEP) >= own) + np.int64(other > own * np.float32(STEP))
                trust = np.float32(min(inside, WIDEST) ** 2 + 0.3)  # pixels deep inside a surface surely belong to it
                weight = trust / np.float32(16 + (row - y) ** 2 + (column - x) ** 2)
                alike = weight * _ALIKE[abs(colour[0] - red) + abs(colour[1] - green) + abs(colour[2] - blue)]
                total[side] += weight
                likeness[side] += alike
                if alike > best[side]:
                    best[side], offered[side] = alike, other
                core = max(core, inside * (side == 1))
        prior = EDGE_ODDS * math.exp(-np.float32(distance[y, x]) / WANDER) * (core >= CORE)
        for each in range(3):
            likelihood = likeness[each] / total[each] + UNEXPLAINED if best[each] > 0 else 0
            likeness[each] = likelihood * (1 if each == 1 else prior)
        winner = likeness.argmax()
        outputs[0][index] = own if winner == 1 else offered[winner]
        outputs[1][index] = likeness.sum() / likeness[winner] - 1
