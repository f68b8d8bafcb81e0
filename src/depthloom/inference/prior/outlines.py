"""Whether a prior's outlines are the image's. Another frame's map can fit a few points by luck, but not these."""

import math

import cv2
import numpy as np

# Compared at about this many pixels, where a network's soft edges are sharp.
PIXELS = 8000


def shared_outlines(prior: np.ndarray, image: np.ndarray) -> float | None:
    """The correlation of their edges, by place and direction: 0.1 to 0.5 for one view. None if either has none."""
    zoom = min(1, math.sqrt(PIXELS / prior.size))
    size = max(1, round(zoom * prior.shape[1])), max(1, round(zoom * prior.shape[0]))
    first, second = (_edges(cv2.resize(each, size, interpolation=cv2.INTER_AREA)) for each in (prior, image))
    norm = math.sqrt((first**2).sum() * (second**2).sum())
    return float((first * second).sum() / norm) if norm > 1e-9 else None


def _edges(picture: np.ndarray) -> np.ndarray:
    """The structure tensor, in which an edge has no sign, less its local mean, which all floors and roads share."""
    across, down = (np.atleast_3d(np.nan_to_num(cv2.Sobel(picture, cv2.CV_64F, *axis))) for axis in ((1, 0), (0, 1)))
    tensor = np.stack([term.sum(2) for term in (across**2 - down**2, 2 * across * down, across**2 + down**2)], 2)
    tensor /= (tensor[..., 2:] + np.median(tensor[..., 2]) + 1e-6) ** 0.75  # or the strongest edges alone would count
    return tensor - cv2.GaussianBlur(tensor, (0, 0), 4)
