"""Input preparation for the `-lite` models: mean-centred log depth, and the image as cells of 2×2 pixels."""

import math
from typing import Any, NamedTuple

import numpy as np

from depthloom.geometry.maps import DENSE_SHARE, is_dense
from depthloom.ops.arrays import Array, cast, functional, is_traced, may_branch, namespace, padded, pooled, torch
from depthloom.ops.dispatch import MAP, twinned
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
    depth: Array  # B×1×H×W, 0 where unmeasured
    measured: Array
    unit: Array  # B×1×1×1, the geometric mean
    log_depth: Array  # log(depth / unit), 0 where unmeasured


def is_measured(depth: Array) -> Array:
    """Whether `depth` is positive and finite. A graph may hold no infinity, and OpenVINO miscompiles IsInf."""
    return depth / 2 < depth


@twinned(depth=MAP)
def to_log_depth(depth: Array) -> LogDepth:
    """Centre log depth on its mean. Dividing by the maximum first makes power-of-two rescaling of `depth` exact."""
    # An exported graph may hold no constant outside float16's range, so the guards here use none.
    measured = is_measured(depth)
    depth = torch.where(measured, depth, 0)
    farthest = depth.amax((2, 3), keepdim=True)
    farthest = torch.where(farthest > 0, farthest, 1)
    below = torch.where(measured, depth / farthest, 1).log().clamp(min=math.log(1e-37)).sum((2, 3), keepdim=True)
    unit = farthest * (below / measured.to(depth.dtype).sum((2, 3), keepdim=True).clamp(min=1)).exp()
    return LogDepth(depth, measured, unit, torch.where(measured, depth / unit, 1).log().clamp(-LOG_LIMIT, LOG_LIMIT))


@twinned(given=LOG_DEPTH_SHAPES, kept=MAP, log_depth=MAP, error=MAP)
def restore(given: LogDepth, kept: Array, log_depth: Array, error: Array) -> tuple[Array, Array]:
    """Convert `log_depth` and its relative `error` to the input's unit. `kept` pixels get their measured depth."""
    depth = torch.where(kept, given.depth, log_depth.clamp(-LOG_LIMIT, LOG_LIMIT).exp() * given.unit)
    return depth, depth * error


def is_near(depth: Array, value: float, share: float) -> Array:
    """Whether `depth` is within that `share` of `value`. Both are scaled, since float16 cannot hold 65535."""
    return abs(depth / 256 - value / 256) < share * value / 256


def are_all_sparse(measured: Array) -> bool:
    """Whether work for dense frames may be skipped. Never in a trace or on a GPU, where it must be masked instead."""
    return may_branch(measured) and not any(is_dense(np.asarray(flags)) for flags in measured)


def unsaturated(given: LogDepth) -> Array:
    """Mask the measured pixels, except patches where a depth camera reports its maximum value instead of a depth.

    Such patches are large and flat, so the network would take them for surfaces. A similar patch at any other depth is
    kept, since it may be a wall seen through an opening.
    """
    xp, depth, measured = namespace(given.depth), given.depth, given.measured
    if are_all_sparse(measured):
        return measured
    farthest = xp.amax(depth, (2, 3), keepdims=True)
    steps, metres = (is_near(farthest, top, NEAR_TOP) for top in NO_DEPTH)
    suspect = (farthest / FAR > given.unit) & (steps | metres)
    if may_branch(depth) and not suspect.any():
        return measured
    suspect = suspect & (cast(measured, depth).mean((2, 3), keepdims=True) > DENSE_SHARE)
    plateau = depth > FLAT * farthest
    rim = window_max(cast(plateau, depth), 1) * ~plateau
    ringed = (rim * ~measured).sum((2, 3), keepdims=True) > ISOLATED * rim.sum((2, 3), keepdims=True)
    return measured & ~(plateau & suspect & ringed)


@twinned(log_depth=MAP, measured=MAP)
def pooled_points(log_depth: Array, measured: Array) -> tuple[Array, Array]:
    """Halve the size: the mean of each 2×2 cell's measured pixels, and a mask of the cells that have any."""
    weight = cast(measured, log_depth)
    share = pooled(weight)
    return pooled(log_depth * weight) / share.clamp(min=0.25), share > 0


def as_floats(image: Array | None) -> Any:
    """An image from 0 to 1, where an array may have come as uint8."""
    return image / np.float32(255) if isinstance(image, np.ndarray) and image.dtype == np.uint8 else image


def as_cells(maps: Array) -> Array:
    """Halve the size, moving each 2×2 cell's pixels into channels. An odd side repeats its last pixel."""
    height, width = maps.shape[2:]
    return functional.pixel_unshuffle(functional.pad(maps, (0, width % 2, 0, height % 2), mode="replicate"), 2)


@twinned(image="B×3×H×W")
def image_cells(image: Array) -> tuple[Array, Array]:
    """Return each 2×2 cell's 12 normalised RGB values (stored channels last), and each cell's mean colour.

    An array may be uint8, which saves converting it first.
    """
    # ONNX Runtime shuffles pixels several times more slowly than it convolves.
    if is_traced() and torch.onnx.is_in_onnx_export():
        picks = torch.eye(12, dtype=image.dtype).view(12, 3, 2, 2)
        even = padded(image, (0, image.shape[3] % 2, 0, image.shape[2] % 2), repeat=True)
        return functional.conv2d(even, GAIN * picks, torch.full((12,), OFFSET), stride=2), pooled(even)
    blocks = as_cells(image)
    normalised = (GAIN * blocks + OFFSET).contiguous(memory_format=torch.channels_last)
    return normalised, blocks.unflatten(1, (3, 4)).mean(2)
