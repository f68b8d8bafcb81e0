"""The upsampler's output: each pixel moves towards the near or the far surface around it.

On a plane both surfaces have the same depth, so the image's texture cannot be copied into the depth.
"""

import torch
from torch import Tensor
from torch.nn import functional

from depthloom.ops.dispatch import twinned
from depthloom.ops.tgv import gradient
from depthloom.ops.windows import window_max, window_min

SNAP_CHANNELS = 16
Size = tuple[int, int]


def surfaces(depth: Tensor, whole_windows: bool = False) -> tuple[Tensor, Tensor]:
    """Return the minimum and maximum depth in each 5×5 window, both pulled to `depth` itself where it is planar.

    A slope looks curved in a window that the image's border cuts off; `whole_windows` ignores such windows.
    """
    near, far = window_min(depth, 2), window_max(depth, 2)
    bend = (near + far).sub_(depth, alpha=2).abs_()
    if whole_windows:
        bend = bend * window_min(functional.pad(torch.ones_like(depth[:1]), (1, 1, 1, 1)), 2)[..., 1:-1, 1:-1]
    share = (4 * window_max(bend, 2) / (far - near + 1e-6)).clamp_(max=1)
    return depth.lerp(near, share), depth.lerp(far, share)


@twinned(size="H×W", coarse="B×1×Y×X", near="B×1×Y×X", far="B×1×Y×X", outputs=f"B×{SNAP_CHANNELS}×h×w", noise="B×1×h×w")
def snap(coarse: Tensor, near: Tensor, far: Tensor, outputs: Tensor, noise: Tensor, size: Size) -> tuple[Tensor, ...]:
    """Return depth g, the gradient h that marks its edges for the solver, and its expected error, all at `size`.

    `coarse`, `near` and `far` share any size. `outputs` has, for each 2×2 cell's 4 pixels: the side to move to, a
    residual, an edge gain and a log error. `noise`, one value per cell, scales the residual where `near` equals `far`.
    """
    side, residual, edge, error = functional.pixel_shuffle(outputs, 2)[..., : size[0], : size[1]].split(1, 1)
    base, low, high = (functional.interpolate(layer, size, mode="bilinear") for layer in (coarse, near, far))
    least = functional.interpolate(0.5 * noise, scale_factor=2.0)[..., : size[0], : size[1]]
    span, side = high - low + least, side.tanh()
    g = base + side.abs() * (torch.where(side > 0, high, low) - base) + 0.2 * span * residual
    return g, gradient(g.detach()) * (edge + 1), span * (error.clamp(-6, 6) - 2.5).exp()
