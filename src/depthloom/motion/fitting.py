"""Fitting a step of the camera to what the pictures and the measurements say of it."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

# A turn is in doubt by this many radians, and a shift by this share of the scene's depth and this share of itself.
TURN_DOUBT, SHIFT_DOUBT, STEP_DOUBT = 0.003, 0.001, 0.03
# A step that is no more than a guess is in doubt by this many times as much.
GUESSED = 30
ROUNDS = (8, 4, 2, 1.5, 1.5)


class Evidence(Protocol):
    def misfits(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """N of them, in units of their usual size, and their 6×N slopes by a further turn and shift."""


def fitted(given: np.ndarray, evidence: Sequence[Evidence], depth: float, is_guess: bool) -> np.ndarray:
    """Gauss-Newton from a `given` new_from_old, under Cauchy's loss, which narrows from round to round."""
    doubt = np.repeat((TURN_DOUBT, SHIFT_DOUBT * depth + STEP_DOUBT * np.linalg.norm(given[:3, 3])), 3)
    doubt *= GUESSED if is_guess else 1
    change, further, step = np.zeros(6), np.eye(4), given  # the change is in units of its doubt
    for width in ROUNDS:
        parts = [part.misfits(step) for part in evidence]
        misfits, slopes = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
        slopes = slopes * doubt[:, None]
        weighted = slopes / (1 + (misfits / width) ** 2)
        change -= np.linalg.solve(weighted @ slopes.T + np.eye(6), weighted @ misfits + change)
        turn, shift = (change * doubt).reshape(2, 3)
        further[:3, :3], further[:3, 3] = cv2.Rodrigues(turn)[0], shift
        step = further @ given
    return step
