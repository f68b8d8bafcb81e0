"""Input preparation for the `-lite` models: mean-centred log depth, and the image as cells of 2×2 pixels."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthloom.geometry.maps import DENSE_SHARE, is_dense
from depthloom.ops.dispatch import MAP, may_branch, twinned
from depthloom.ops.windows import window_max

# Centred log depth is clamped to ± this, so that no exponential overflows.
LOG_LIMIT = 30.0
LOG_DEPTH_SHAPES = MAP, MAP, "B×1×1×1", MAP

# In a dense map, pixels beyond FLAT × the farthest depth count as saturated if that depth is over FAR × the geometric
# mean and within the share NEAR_TOP of a NO_DEPTH value, and over the share ISOLATED of their outline is holes.
FAR, FLAT, NEAR_TOP, ISOLATED = 10.0, 0.99, 0.02, 0.8
# The value that some 16-bit cameras write for "no depth": raw, and after conversion from millimetres to metres.
TOP_STEP = 65535
NO_DEPTH = (TOP_STEP, TOP_STEP / 1000)

# The gain and offset that bring photographs to about zero mean and unit range.
GAIN, OFFSET = 3.0, -1.3


class LogDepth(NamedTuple):
    depth: Tensor  # B×1×H×W, 0 where unmeasured
    measured: Tensor
    unit: Tensor  # B×1×1×1, the geometric mean
    log_depth: Tensor  # log(depth / unit), 0 where unmeasured


@twinned(depth=MAP)
def to_log_depth(depth: Tensor) -> LogDepth:
    """Centre log depth on its mean. Dividing by the maximum first makes power-of-two rescaling of `depth` exact."""
    measured = (depth > 0) & (depth < math.inf)
    depth = torch.where(measured, depth, 0)
    farthest = depth.amax((2, 3), keepdim=True).clamp(min=1e-37)
    below = torch.where(measured, depth / farthest, 1).clamp(min=1e-37).log().sum((2, 3), keepdim=True)
    unit = farthest * (below / measured.to(depth.dtype).sum((2, 3), keepdim=True).clamp(min=1)).exp()
    return LogDepth(depth, measured, unit, torch.where(measured, depth / unit, 1).log().clamp(-LOG_LIMIT, LOG_LIMIT))


@twinned(given=LOG_DEPTH_SHAPES, kept=MAP, log_depth=MAP, error=MAP)
def restore(given: LogDepth, kept: Tensor, log_depth: Tensor, error: Tensor) -> tuple[Tensor, Tensor]:
    """Convert `log_depth` and its relative `error` to the input's unit. `kept` pixels get their measured depth."""
    depth = torch.where(kept, given.depth, log_depth.clamp(-LOG_LIMIT, LOG_LIMIT).exp() * given.unit)
    return depth, depth * error


def unsaturated(given: LogDepth) -> Tensor:
    """Mask the measured pixels, except patches where a depth camera reports its maximum value instead of a depth.

    Such patches are large and flat, so the network would take them for surfaces. A similar patch at any other depth is
    kept, since it may be a wall seen through an opening.
    """
    depth, measured = given.depth, given.measured
    if may_branch(depth) and not _is_suspect(*(each.detach().numpy() for each in (depth, measured, given.unit))):
        return measured
    farthest = depth.amax((2, 3), keepdim=True)
    suspect = (farthest > FAR * given.unit) & (measured.float().mean((2, 3), keepdim=True) > DENSE_SHARE)
    steps, metres = ((farthest / top - 1).abs() < NEAR_TOP for top in NO_DEPTH)
    suspect = suspect & (steps | metres)
    plateau = depth > FLAT * farthest
    rim = window_max(plateau.float(), 1) * ~plateau
    ringed = (rim * ~measured).sum((2, 3), keepdim=True) > ISOLATED * rim.sum((2, 3), keepdim=True)
    return measured & ~(plateau & suspect & ringed)


def _is_suspect(depth: np.ndarray, measured: np.ndarray, unit: np.ndarray) -> bool:
    """Whether any frame is dense and has very far pixels. Uses NumPy, as PyTorch's threads busy-wait afterwards."""
    frames = zip(depth, measured, unit.ravel(), strict=True)
    return any(is_dense(flags) and each.max() / FAR > mean for each, flags, mean in frames)


def as_cells(maps: Tensor) -> Tensor:
    """Halve the size, moving each 2×2 cell's pixels into channels. An odd side repeats its last pixel."""
    height, width = maps.shape[2:]
    return functional.pixel_unshuffle(functional.pad(maps, (0, width % 2, 0, height % 2), mode="replicate"), 2)


@twinned(image="B×3×H×W")
def image_cells(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return each 2×2 cell's 12 normalised RGB values (stored channels last), and each cell's mean colour."""
    blocks = as_cells(image)
    normalised = (GAIN * blocks + OFFSET).contiguous(memory_format=torch.channels_last)
    return normalised, blocks.unflatten(1, (3, 4)).mean(2)
