"""Back-projection: adjust an upsampled map's least certain pixels so that downsampling it reproduces the input."""

from depthloom.ops.arrays import Array, may_branch, namespace, pooled, resized
from depthloom.ops.windows import unevenness, window_max, window_mean

# Downsampling averages SAMPLES × SAMPLES points of the large map for each input pixel.
SAMPLES = 4
# Each pair is (value at which the correction is off, value at which it is fully on). The three pairs turn it off for
# noisy inputs (misfit near the expected error), for point-sampled inputs, and for small upsampling factors.
MISFIT_OVER_ERROR = (0.45, 0.33)
POINT_SAMPLING = (0.4, 0.15)
FACTOR = (2.0, 3.0)
LARGEST_MOVE = 3.0  # in multiples of the pixel's expected error


def backproject(large: Array, error: Array, small: Array, known: Array) -> Array:
    """`large` and its positive expected `error` are B×1×H×W; the input `small` and its mask `known` are B×1×h×w."""
    xp = namespace(large)
    gain = _ramp((xp.ones_like(large[0, 0, 0]).sum() / xp.ones_like(small[0, 0, 0]).sum())[None], FACTOR)
    if may_branch(large) and not gain.any():
        return large
    shrunk, allowed = _shrink(large, small), _shrink(error, small)
    misfit = (small - shrunk) * known

    # The sensor may blur more than a box filter, or sample points. Fit both effects and subtract them from `misfit`.
    wide = (window_mean(shrunk, 1) - shrunk) * known
    point = (resized(large, small.shape[2:]) - shrunk) * known
    ww, wp, pp = 1.001 * _mean(wide * wide) + 1e-6, _mean(wide * point), 1.001 * _mean(point * point) + 1e-6
    wm, pm = _mean(wide * misfit), _mean(point * misfit)
    pointness = (pm - wp * (wm / ww)) / (pp - wp * (wp / ww))
    misfit = misfit - (wm - wp * pointness) / ww * wide - pointness * point

    gain = gain * _ramp(pointness, POINT_SAMPLING)
    gain = gain * _ramp(_mean(abs(misfit)) / (_mean(allowed * known) + 1e-7), MISFIT_OVER_ERROR)
    if may_branch(large) and not gain.any():
        return large
    # Limit `misfit` to the input's local curvature, or `error` would print the image's texture onto flat surfaces.
    bend = window_max(abs(unevenness(small)), 1)
    moves = gain * (xp.minimum(xp.maximum(misfit, -bend), bend) / allowed).clip(-LARGEST_MOVE, LARGEST_MOVE)
    return large + error * resized(moves, large.shape[2:], "bicubic")


def _shrink(large: Array, small: Array) -> Array:
    return pooled(resized(large, (SAMPLES * small.shape[2], SAMPLES * small.shape[3])), SAMPLES)


def _ramp(value: Array, ends: tuple[float, float]) -> Array:
    return ((value - ends[0]) / (ends[1] - ends[0])).clip(0, 1)


def _mean(values: Array) -> Array:
    return values.mean((2, 3), keepdims=True)
