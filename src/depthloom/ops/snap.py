"""The upsampler's output: each pixel moves towards the near or the far surface around it.

On a plane the two coincide, so the image's texture cannot be copied into the depth.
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
    """The near and the far surface around each pixel. A plane lies midway between its extremes, and is both.

    In a window that the border cuts, a slope looks like a bend; `whole_windows` ignores those windows.
    """
    near, far = window_min(depth, 2), window_max(depth, 2)
    bend = (near + far).sub_(depth, alpha=2).abs_()
    if whole_windows:
        bend = bend * window_min(functional.pad(torch.ones_like(depth[:1]), (1, 1, 1, 1)), 2)[..., 1:-1, 1:-1]
    share = (4 * window_max(bend, 2) / (far - near + 1e-6)).clamp_(max=1)
    return depth.lerp(near, share), depth.lerp(far, share)


@twinned(size="H×W", coarse="B×1×Y×X", near="B×1×Y×X", far="B×1×Y×X", outputs=f"B×{SNAP_CHANNELS}×h×w", noise="B×1×h×w")
def snap(coarse: Tensor, near: Tensor, far: Tensor, outputs: Tensor, noise: Tensor, size: Size) -> tuple[Tensor, ...]:
    """Depth g, its edges h and its expected error, at `size`.

    The three maps are B×1×h×w, at any size. `outputs` is on the 2×2 cells of `size`: 4 quantities × 4 pixels.
    `noise` has one value a cell: the size of a move where the two surfaces coincide.
    """
    side, residual, edge, error = functional.pixel_shuffle(outputs, 2)[..., : size[0], : size[1]].split(1, 1)
    base, low, high = (functional.interpolate(layer, size, mode="bilinear") for layer in (coarse, near, far))
    least = functional.interpolate(0.5 * noise, scale_factor=2.0)[..., : size[0], : size[1]]
    span, side = high - low + least, side.tanh()
    g = base + side.abs() * (torch.where(side > 0, high, low) - base) + 0.2 * span * residual
    return g, gradient(g.detach()) * (edge + 1), span * (error.clamp(-6, 6) - 2.5).exp()
