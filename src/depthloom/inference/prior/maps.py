"""From a prior as the caller holds it to standardised maps on the result's grid."""

from typing import Any

import cv2
import numpy as np
from torch import Tensor

from depthloom.errors import InputError, check_size
from depthloom.inference.arrays import Size, as_array, describe

# Networks round their sizes to whole patches, which changes the shape by less than this factor.
SHAPE_TOLERANCE = 1.25
# In spreads from the median. It keeps a stand-in for infinity, such as 1e30, from swamping its neighbours.
LIMIT = 1e3


def as_priors(prior: Any, frames: int, view: Size, size: Size) -> list[np.ndarray]:
    """A float32 map of `size` for each frame, free of scale and shift, with NaN where it is unknown."""
    if isinstance(prior, Tensor):
        prior = prior.detach().cpu()
        prior = (prior.double() if prior.is_floating_point() else prior).numpy()
    if isinstance(prior, np.ma.MaskedArray):
        prior = np.ma.filled(prior.astype(np.float64), np.nan)
    stored = as_array(prior, "prior")
    shape = stored.shape
    if stored.ndim >= 3 and 1 <= shape[-1] <= 4:
        if not all(np.array_equal(stored[..., 0], other, True) for other in np.moveaxis(stored[..., 1:3], -1, 0)):
            raise InputError("prior has channels that differ, like a colour-mapped picture; give the values as H×W.")
        stored = stored[..., 0]
    if stored.ndim not in (2, 3, 4) or stored.shape[:-2] not in ((frames,), (frames, 1), () if frames == 1 else None):
        raise InputError(f"prior has shape {shape}; give H×W, one for each depth map.")
    height, width = stored.shape[-2:]
    check_size(height, width, "prior")
    stretches = [width * rows / (height * columns) for rows, columns in (view, size)]
    # Many networks squeeze every picture into a square.
    if height != width and min(max(stretch, 1 / stretch) for stretch in stretches) > SHAPE_TOLERANCE:
        raise InputError(
            f"the prior is {describe(stored.shape)} but the depth is {describe(view)}, so it shows another view or "
            "lies on its side. If it is the whole view, stretched, resize it to the depth's shape."
        )
    return [_resized(_standardised(plane), size) for plane in stored.reshape(frames, height, width)]


def _standardised(plane: np.ndarray) -> np.ndarray:
    known = np.isfinite(plane)
    if not known.any():
        return np.full(plane.shape, np.nan, np.float32)
    values = np.where(known, plane.astype(np.float64) / 8, np.nan)  # so that no sum overflows
    offsets = values - np.median(values[known])
    deviations = np.abs(offsets[known & (offsets != 0)])
    with np.errstate(over="ignore"):
        return (offsets / (np.median(deviations) if deviations.size else 1)).clip(-LIMIT, LIMIT).astype(np.float32)


def _resized(plane: np.ndarray, size: Size) -> np.ndarray:
    how = cv2.INTER_AREA if plane.shape[0] >= size[0] and plane.shape[1] >= size[1] else cv2.INTER_LINEAR
    total, known = (
        cv2.resize(layer.astype(np.float32), size[::-1], interpolation=how)
        for layer in (np.nan_to_num(plane), np.isfinite(plane))
    )
    return np.where(known > 0.5, total / np.maximum(known, 0.5), np.float32(np.nan))
