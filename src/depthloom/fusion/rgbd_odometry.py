"""Track a depth camera with Open3D's RGB-D odometry, against a growing model of keyframes.

A frame is aligned to the oldest keyframe near it. So the pose does not drift while the camera lingers, and goes back
to what it was when the camera returns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.captures.capture import spread
from depthloom.fusion.volume import load_open3d, undistorted
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_image, resize_nearest, scaled, size_of
from depthloom.geometry.poses import apply, from_parts, rotation_angle
from depthloom.geometry.projection import land, pixel_rays

SIDE = 320  # frames are tracked with at most this many pixels along their longer side
# Coarse to fine: the share of that size, the iterations, and the largest difference of a match in median depths.
LEVELS = ((1 / 8, 15, 0.15), (1 / 4, 10, 0.08), (1 / 2, 6, 0.04), (1, 4, 0.02))
GREY_WEIGHT = 0.25  # a step of 1 in `PinholeFrame.grey` counts as much as this share of the median depth
BLUR = 21  # brightness is compared less its mean over a square of this many pixels
NEAR = 0.2  # keyframes are this far apart: the turn in radians, plus the shift in median depths
MOST_KEYFRAMES = 300  # the oldest are forgotten, which bounds the memory
SAME_DEPTH, SAME_GREY = 0.03, 0.125  # a pixel agrees with the keyframe's within this share of its depth, and this grey
SURE, LOST = 0.85, 0.6  # shares of agreeing pixels: above one no other guess is tried, and below the other none holds
DARK = 10  # a picture with a lower mean, of 255, counts as none
SLIDE = 0.1  # a frame may have slid if it fits as well when shifted by this many median depths
LEAST_OVERLAP, FEWEST_PIXELS, FEWEST_FEATURES = 0.2, 200, 12


class Tracked(NamedTuple):
    pose: np.ndarray
    may_have_slid: bool = False  # as along a bare wall, where nothing shows how far the sensor moved


class PinholeFrame:
    """A shrunken frame. `depth` is NaN where unknown, and `grey` has a mean of 0.5, or is 0 with no image."""

    def __init__(self, depth: np.ndarray, image: np.ndarray | None, camera: Calibration) -> None:
        size = scaled(size_of(depth), min(SIDE / max(depth.shape), 1))
        image = np.zeros((*size, 3), np.uint8) if image is None else resize_image(image, size)
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        intrinsics, (depth, grey) = undistorted(camera.resized(size), resize_nearest(depth, size), grey)
        self.camera, self.has_picture = Calibration(intrinsics, size=size_of(depth)), grey.mean() > DARK
        self.grey = grey * np.float32(0.5 / grey.mean() if self.has_picture else 0)
        self.depth, self.pixels = np.where(depth > 0, depth, np.float32(np.nan)), np.count_nonzero(depth)
        self.median = float(np.median(depth[depth > 0])) if self.pixels else 1.0
        self.pose = np.eye(4)

    def level(self, share: float, unit: float) -> tuple[np.ndarray, np.ndarray, Calibration]:
        """The depth in `unit`, the weighted grey and the camera, at a `share` of the size."""
        size = scaled(size_of(self.depth), max(share, min(30 / min(self.depth.shape), 1)))
        known = np.isfinite(self.depth).astype(np.float32)
        total, count = (resize_image(each, size) for each in (np.nan_to_num(self.depth) / np.float32(unit), known))
        depth = total / np.where(count > 0.5, count, np.float32(np.nan))
        grey = resize_image(self.grey, size)
        detail = grey - cv2.blur(grey, (BLUR, BLUR))  # exposure and glare change between frames, and texture does not
        return depth, GREY_WEIGHT * detail, self.camera.resized(size)


class CameraTracker:
    def __init__(self) -> None:
        self._keyframes: list[PinholeFrame] = []
        self._pose, self._step = np.eye(4), np.eye(4)

    def track(self, view: PinholeFrame, frames: int = 1) -> Tracked | None:
        """The view's pose in the first camera's frame, or None. The last tracked view was `frames` frames ago."""
        if view.pixels < FEWEST_PIXELS:
            return None
        if not self._keyframes:
            self._keyframes.append(view)
            return Tracked(view.pose)
        best, match = LOST, None
        for keyframe, guess in self._guesses(view, frames):
            found = _aligned(view, keyframe, guess)
            if (agreement := _agreement(view, keyframe, found)) > best:
                best, match = agreement, (keyframe, found)
            if best > SURE:
                break
        if match is None:
            return None
        keyframe, found = match
        view.pose, slide = keyframe.pose @ found, SLIDE * view.median * _freest_direction(view)
        self._pose, self._step = view.pose, np.linalg.solve(self._pose, view.pose) if frames == 1 else np.eye(4)
        if best < SURE or self._distances(view.pose, view.median).min() > NEAR:
            self._keyframes = [*self._keyframes, view][-MOST_KEYFRAMES:]
        slid = (_agreement(view, keyframe, found @ from_parts(np.eye(3), each)) for each in (slide, -slide))
        return Tracked(view.pose, may_have_slid=bool(max(slid) > 0.98 * best))

    def _guesses(self, view: PinholeFrame, frames: int) -> Iterator[tuple[PinholeFrame, np.ndarray]]:
        """Keyframes, each with a guess of keyframe_from_view: from steady motion, from none, then from features."""
        expected = self._pose @ np.linalg.matrix_power(self._step, frames)
        nearby = self._keyframes[self._distances(expected, view.median).clip(min=NEAR).argmin()]
        latest = self._keyframes[-1]
        yield nearby, np.linalg.solve(nearby.pose, expected)
        yield latest, np.linalg.solve(latest.pose, self._pose)
        for keyframe in dict.fromkeys([nearby, latest, *spread(self._keyframes, 8)]):
            if (guess := _from_features(view, keyframe)) is not None:
                yield keyframe, guess

    def _distances(self, pose: np.ndarray, depth: float) -> np.ndarray:
        steps = np.linalg.inv(pose) @ np.array([each.pose for each in self._keyframes])
        return rotation_angle(steps) + np.linalg.norm(steps[:, :3, 3], axis=1) / depth


def _aligned(view: PinholeFrame, keyframe: PinholeFrame, guess: np.ndarray) -> np.ndarray:
    """Refine keyframe_from_view by depth and brightness (Park, Zhou and Koltun, 2017)."""
    o3d, unit = load_open3d(), keyframe.median
    found = from_parts(guess[:3, :3], guess[:3, 3] / unit)
    # Open3D's own pyramid needs Intel's IPP, which ARM lacks, and has one limit for all its levels.
    for share, iterations, limit in LEVELS:
        (depth, grey, camera), (key_depth, key_grey, key_camera) = view.level(share, unit), keyframe.level(share, unit)
        if not (view.has_picture and keyframe.has_picture):
            grey, key_grey = 0 * grey, 0 * key_grey
        slopes = [cv2.Sobel(each, -1, *axis) for each in (key_depth, key_grey) for axis in ((1, 0), (0, 1))]
        slopes[0][np.hypot(*slopes[:2]) > 8 * limit] = np.nan  # a depth edge has no slope to follow
        maps = depth, key_depth, grey, key_grey, *slopes, _points(depth, camera)
        given = [o3d.core.Tensor(np.atleast_3d(each)) for each in maps] + [o3d.core.Tensor(key_camera.intrinsics)]
        for _ in range(iterations):
            try:
                step = o3d.t.pipelines.odometry.compute_odometry_result_hybrid(
                    *given, o3d.core.Tensor(found), limit, limit / 3, GREY_WEIGHT / 5
                )
            except RuntimeError:  # too few pixels match to solve for a step
                break
            found = step.transformation.numpy() @ found
    left, _, right = np.linalg.svd(found[:3, :3])  # orthonormal again, or rounding would build up over a long path
    return from_parts(left @ right, found[:3, 3] * unit)


def _agreement(view: PinholeFrame, keyframe: PinholeFrame, keyframe_from_view: np.ndarray) -> float:
    """The share of the overlap whose depth and brightness agree; 0 if the overlap is too small to tell."""
    known = np.isfinite(view.depth[::2, ::2])
    points = _points(view.depth, view.camera)[::2, ::2][known]
    inside, pixels, depth = land(apply(keyframe_from_view, points), keyframe.camera)
    key_depth, key_grey = (each[pixels[:, 1], pixels[:, 0]] for each in (keyframe.depth, keyframe.grey))
    if (overlap := np.isfinite(key_depth)).sum() <= LEAST_OVERLAP * len(points):
        return 0
    agrees, grey = abs(depth / key_depth - 1) < SAME_DEPTH, view.grey[::2, ::2][known][inside]
    if grey.any() and key_grey.any():
        brighter = grey * (key_grey.mean() / grey.mean()) - key_grey
        agrees &= abs(brighter - np.median(brighter)) < SAME_GREY
    return agrees.sum() / overlap.sum()


def _freest_direction(view: PinholeFrame) -> np.ndarray:
    """The direction in which a shift of the camera changes the depth least: the one that the fewest surfaces face."""
    depth, _, camera = view.level(1 / 4, 1)
    normals = np.cross(*np.gradient(_points(depth, camera), axis=(0, 1))).reshape(-1, 3)
    normals = np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-20))
    return np.linalg.eigh(normals.T @ normals)[1][:, 0]


def _from_features(view: PinholeFrame, keyframe: PinholeFrame) -> np.ndarray | None:
    """keyframe_from_view from matched ORB features, which needs no guess. None if too few match."""
    orb = cv2.ORB.create(1000, edgeThreshold=15, patchSize=15, fastThreshold=7)
    (corners, codes), (key_corners, key_codes) = (
        orb.detectAndCompute((200 * each.grey).clip(0, 255).astype(np.uint8), np.isfinite(each.depth).view(np.uint8))
        for each in (view, keyframe)
    )
    if codes is None or key_codes is None:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes, key_codes)
    columns, rows = np.rint([corners[each.queryIdx].pt for each in matches]).astype(int).T
    points = _points(view.depth, view.camera)[rows, columns]
    if (known := np.isfinite(points[:, 2])).sum() < FEWEST_FEATURES:
        return None
    seen = np.array([key_corners[each.trainIdx].pt for each in matches])
    solved, turn, shift, inliers = cv2.solvePnPRansac(
        points[known], seen[known], keyframe.camera.intrinsics, None, iterationsCount=300, reprojectionError=3
    )
    return from_parts(cv2.Rodrigues(turn)[0], shift[:, 0]) if solved and len(inliers) >= FEWEST_FEATURES else None


def _points(depth: np.ndarray, camera: Calibration) -> np.ndarray:
    return np.dstack([*(each * depth for each in pixel_rays(camera)), depth])
