"""Cables, chair legs and other thin things, which averaging would wear away: finding them, and sparing their voxels."""

import cv2
import numpy as np

from depthloom.geometry.maps import resize_nearest, size_of

_STEP = 0.03  # a thin thing is nearer than what lies on both sides of it by this share of its depth
_NOISE = 3  # and by this many times the usual relief around it, which is the sensor's noise
_MISSES, _MOST_MISSES = 3, 30  # each sighting excuses so many frames that see through a block, up to so many
_FURTHER = 1.2  # from this many times as far as it was ever seen, a sensor is not expected to see it


def thin_pixels(depth: np.ndarray) -> np.ndarray:
    """Mask what is long, narrow, and nearer than its surroundings."""
    side = 2 * max(max(depth.shape) // 60, 2) + 1
    padded = np.pad(depth, side)  # or a floor would look thin where it runs out of the picture
    behind = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))[side:-side, side:-side]
    relief = np.divide(behind - depth, depth, out=np.zeros_like(depth), where=depth > 0)
    usual = resize_nearest(cv2.medianBlur(relief[:: side // 2, :: side // 2].copy(), 5), size_of(depth))
    narrow = relief > _STEP + _NOISE * usual
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(narrow.view(np.uint8))
    return narrow & (boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) > 1.5 * side)[pieces]


def widened(depth: np.ndarray, focal: float) -> tuple[np.ndarray, np.ndarray]:
    """The depth, in voxels, with whatever could fall between two voxels made wider; and that of thin things alone."""
    if (thin := thin_pixels(depth)).any():
        voxel = np.ones((2 * min(round(focal / np.median(depth[thin]) / 2), 8) + 1,) * 2, np.uint8)
        too_thin = thin & ~cv2.morphologyEx(thin.view(np.uint8), cv2.MORPH_OPEN, voxel).view(bool)
        wider = cv2.erode(np.where(too_thin, depth, np.float32(np.inf)), voxel)
        covered = ~thin & (wider < depth / (1 + _STEP))
        depth, thin = np.where(covered, wider, depth), thin | covered
    return depth, depth * thin


class ThinBlocks:
    """The blocks in which thin things were seen, by number. A sensor often misses a cable that is still there."""

    def __init__(self) -> None:
        self._misses: dict[int, int] = {}  # how many more are excused
        self._reach: dict[int, float] = {}  # the furthest sighting after the first, which may have been a glitch

    def seen(self, blocks: np.ndarray, depths: np.ndarray) -> None:
        for block, depth in zip(blocks.tolist(), depths.tolist(), strict=True):
            if block in self._misses:
                self._reach[block] = max(self._reach.get(block, 0), depth)
            self._misses[block] = min(self._misses.get(block, 0) + _MISSES, _MOST_MISSES)

    def spared(self, blocks: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Count a frame that sees through these blocks, and mask those that it must not wear away."""
        spared = self.holds(blocks)
        for block, depth in zip(blocks[spared].tolist(), depths[spared].tolist(), strict=True):
            self._misses[block] -= depth < _FURTHER * self._reach.get(block, np.inf)
            if self._misses[block] < 0:
                del self._misses[block]
                self._reach.pop(block, None)
        return spared

    def holds(self, blocks: np.ndarray) -> np.ndarray:
        return np.isin(blocks, np.fromiter(self._misses, np.int64))
