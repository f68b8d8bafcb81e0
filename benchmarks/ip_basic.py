"""Ku, Harakeh and Waslander's morphological completion (2018): its fast form, with the settings of lowest RMSE."""

import cv2
import numpy as np


def ip_basic(sparse):
    """Depth is in metres, up to 100."""
    nearness = np.where(sparse > 0, 100 - sparse, 0)
    nearness = cv2.dilate(nearness, np.uint8(abs(np.mgrid[-2:3, -2:3]).sum(0) <= 2))
    nearness = _filled(cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((5, 5))), 7)
    rows, columns = np.ogrid[: sparse.shape[0], : sparse.shape[1]]
    nearness = _filled(nearness[np.maximum(rows, (nearness > 0).argmax(0)), columns], 31)  # up to the top row
    return 100 - cv2.GaussianBlur(cv2.medianBlur(nearness, 5), (5, 5), 0)


def _filled(nearness, side):
    return np.where(nearness > 0, nearness, cv2.dilate(nearness, np.ones((side, side))))
