"""The upsampler's output: each pixel moves towards the near or the far surface around it.

On a plane both surfaces have the same depth, so the image's texture cannot be copied into the depth.
"""

from depthloom.geometry.maps import Size
from depthloom.ops.arrays import Array, enlarged, joined, namespace, padded, resized, shuffled, torch
from depthloom.ops.dispatch import twinned
from depthloom.ops.windows import slopes, window_max, window_min

SNAP_CHANNELS = 12


def surfaces(depth: Array, whole_windows: bool = False) -> tuple[Array, Array]:
    """Return the minimum and maximum depth in each 5×5 window, both pulled to `depth` itself where it is planar.

    A slope looks curved in a window that the image's border cuts off; `whole_windows` ignores such windows.
    """
    near, far = window_min(depth, 2), window_max(depth, 2)
    bend = abs(near + far - 2 * depth)
    if whole_windows:
        inside = padded(namespace(depth).ones_like(depth[:1]), (1, 1, 1, 1))
        bend = bend * window_min(inside, 2)[..., 1:-1, 1:-1]
    share = (4 * window_max(bend, 2) / (far - near + 1e-6)).clip(max=1)
    return depth + share * (near - depth), depth + share * (far - depth)


def hints(base: Array, near: Array, far: Array, noise: Array, factors: Array) -> Array:
    """Eight channels that tell a network the slope of `base`, where it lies between the surfaces, and the `factors`."""
    xp, span = namespace(base), far - near + 0.5 * noise
    across, down = slopes(base)
    shape = [each * (2 / span) for each in (across * 3, down * 3, far - base, base - near)]
    return joined(*shape, 0.5 * xp.log(span / noise), noise / span, factors + xp.zeros_like(base))


@twinned(size="H×W", coarse="B×1×Y×X", near="B×1×Y×X", far="B×1×Y×X", outputs=f"B×{SNAP_CHANNELS}×h×w", noise="B×1×h×w")
def snap(coarse: Array, near: Array, far: Array, outputs: Array, noise: Array, size: Size) -> tuple[Array, Array]:
    """Return depth and its expected error, at `size`.

    `coarse`, `near` and `far` share any size. `outputs` has, for each 2×2 cell's 4 pixels: the side to move to, a
    residual and a log error. `noise`, one value per cell, scales the residual where `near` equals `far`.
    """
    side, residual, error = shuffled(outputs)[..., : size[0], : size[1]].split(1, 1)
    base, low, high = (resized(layer, size) for layer in (coarse, near, far))
    span, side = high - low + enlarged(0.5 * noise, 2, size, "nearest"), side.tanh()
    g = base + side.abs() * (torch.where(side > 0, high, low) - base) + 0.2 * span * residual
    return g, span * (error.clamp(-6, 6) - 2.5).exp()
