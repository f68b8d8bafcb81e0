"""Checks each view of a reconstruction against its neighbours, since a trainer's loss takes them all as one scene."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from depthloom.captures.capture import Capture
from depthloom.captures.frame import Frame
from depthloom.errors import InputError
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.maps import resize_nearest, scaled, size_of
from depthloom.geometry.projection import land_far_to_near, unproject
from depthloom.geometry.validity import as_maps
from depthloom.pipeline.products import is_sky, metric_camera
from depthloom.result import Result

NEIGHBOURS = 6
ROUNDS = 2  # in each, a view moves towards its neighbours, as they were after the round before
SIDE = 256  # views are compared with at most this many pixels along their longer side
AGREEMENT = 0.04  # two views agree on a pixel if their depths are within this share
DOUBT = 0.2  # the least relative uncertainty of a pixel that other views contradict


class View(NamedTuple):
    depth: np.ndarray  # 0 in the sky
    valid: np.ndarray
    camera: Calibration
    world_from_camera: np.ndarray

    @classmethod
    def of(cls, frame: Frame, result: Result) -> "View":
        assert frame.world_from_camera is not None
        size = scaled(size_of(result.depth), min(SIDE / max(result.depth.shape), 1))
        depth = resize_nearest(np.asarray(result.depth * ~is_sky(result), np.float32), size)
        valid = resize_nearest(result.valid, size)
        return cls(depth, valid, metric_camera(frame, "--trainer").resized(size), frame.world_from_camera)

    def seen_from(self, other: "View") -> tuple[np.ndarray, np.ndarray]:
        """This view's depth and mask in the pixels of `other`, where the nearest point wins. 0 where none lands."""
        transform = np.linalg.inv(other.world_from_camera) @ self.world_from_camera
        camera = replace(other.camera, camera_from_lidar=transform)
        index, pixels, z = land_far_to_near(unproject(self.depth, self.camera), camera)
        maps = np.zeros((2, *other.depth.shape), np.float32)
        maps[:, pixels[:, 1], pixels[:, 0]] = 1 / z, self.valid[self.depth > 0][index]
        # Close the cracks between the points, through which a background would show.
        nearness, valid = (cv2.morphologyEx(each, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) for each in maps)
        return np.divide(1, nearness, out=nearness, where=nearness > 0), valid > 0


def nearest_views(capture: Capture) -> list[list[int]]:
    """For each frame, the indices of those that look from the nearest place at the nearest place."""
    from scipy.spatial import KDTree

    assert capture.depth_range is not None
    poses = np.array([entry.world_from_camera for entry in capture.entries])
    places = np.hstack([poses[:, :3, 3], poses[:, :3, 3] + math.sqrt(math.prod(capture.depth_range)) * poses[:, :3, 2]])
    found = KDTree(places).query(places, range(1, min(NEIGHBOURS + 1, len(places)) + 1))[1].tolist()
    return [[index for index in indices if index != own] for own, indices in enumerate(found)]


def with_neighbours_files(capture: Capture) -> Capture:
    """Count among a frame's files the photographs that it is checked against, so that a change makes it stale."""
    near, files = nearest_views(capture), [entry.files for entry in capture.entries]
    for _ in range(ROUNDS):
        files = [
            tuple(sorted({file for index in (own, *near[own]) for file in files[index]})) for own in range(len(near))
        ]
    return replace(
        capture, entries=[replace(entry, files=own) for entry, own in zip(capture.entries, files, strict=True)]
    )


def cross_checked(predict: Callable[[Frame], Result], capture: Capture) -> Callable[[Frame], Result]:
    """`predict`, with guesses moved towards the neighbours', and doubt on the pixels that those contradict.

    Neighbours are predicted when first needed, so no result depends on the order or the share of the frames.
    """
    near, indices = nearest_views(capture), {entry.name: index for index, entry in enumerate(capture.entries)}

    @cache
    def view(index: int, rounds: int) -> View | None:
        if rounds:
            return (own := view(index, rounds - 1)) and reconciled(own, around(index, rounds - 1))
        try:
            return View.of(frame := capture.entries[index].load(), predict(frame))
        except (InputError, PermissionError):  # that frame's own turn reports it
            return None

    def around(index: int, rounds: int) -> list[View]:
        return [other for each in near[index] if (other := view(each, rounds))]

    def checked(frame: Frame) -> Result:
        result = predict(frame)
        if result.uncertainty is None:  # then nothing is known to be a guess
            return result
        before = after = View.of(frame, result)
        for rounds in range(ROUNDS):
            after = reconciled(after, around(indices[frame.name], rounds))
        return _amended(result, before, after)

    return checked


def reconciled(own: View, others: list[View]) -> View:
    """`own` without the valid pixels that `others` outvote, and with all its guesses at the views' median."""
    maps = [(own.depth, own.valid), *(other.seen_from(own) for other in others)]
    depths, valid = (np.array(each) for each in zip(*maps, strict=True))
    agrees = abs(depths - own.depth) <= AGREEMENT * own.depth
    valid[0] &= (valid & ~agrees).sum(0) < np.maximum((valid & agrees)[1:].sum(0), 1)
    # Where some view is valid, the guesses have no vote.
    votes = np.sort(np.where((depths > 0) & (valid | ~valid.any(0)), depths, np.inf), 0)
    count = np.isfinite(votes).sum(0, keepdims=True)
    median = np.sqrt(np.take_along_axis(votes, (count - 1) // 2, 0) * np.take_along_axis(votes, count // 2, 0))[0]
    change = cv2.medianBlur(np.divide(median, own.depth, out=np.ones_like(median), where=own.depth > 0), 5)
    return own._replace(depth=np.where(valid[0], own.depth, own.depth * change), valid=valid[0])


def _amended(result: Result, before: View, after: View) -> Result:
    """Carry the change from `before` to `after` over to `result`, which may be larger."""
    size = size_of(result.depth)
    change = np.divide(after.depth, before.depth, out=np.ones_like(after.depth), where=before.depth > 0)
    is_contradicted = resize_nearest(before.valid & ~after.valid, size)
    stays = (result.valid & ~is_contradicted) | is_sky(result)
    factors = np.where(stays, 1, cv2.resize(change, size[::-1]))
    factors.put(as_maps(result).measurements()[1], 1)  # a point is at most masked
    depth = result.depth * factors
    least = np.where(stays, 0, abs(depth - result.depth) + DOUBT * depth * is_contradicted)
    return replace(result, depth=depth, uncertainty=np.maximum(result.uncertainty, least))
