"""What every job returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from depthloom.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# Neighbouring pixels whose depths differ by more than this share lie on different surfaces.
EDGE = 0.05


@dataclass(frozen=True, eq=False)
class Result:
    """Arrays or tensors, as the input was.

    `depth` is float32, finite and positive, in the input's unit. `uncertainty` is each pixel's expected absolute
    error, in the same unit. `rejected`, at the input's size, marks the measurements that were judged wrong.
    `sky` is the chance, from 0 to 1, that a pixel has no finite depth. A model that does not estimate one of those
    three leaves it None. `measured` is the input, at its own size and with 0 where it held no depth, so that a cloud
    can keep what the sensor saw.
    """

    depth: Any
    uncertainty: Any = None
    rejected: Any = None
    sky: Any = None
    measured: Any = None

    @cached_property
    def valid(self) -> Any:
        """Bool, like `depth`: the pixels to act on. Sky, flying pixels, guesses and doubted measurements are not."""
        from depthloom.geometry.validity import valid_frames  # only the mask needs OpenCV

        return valid_frames(self)

    def valid_within(self, max_uncertainty: float) -> Any:
        """`valid`, with another limit on the expected error, as a share of the depth."""
        from depthloom.geometry.validity import valid_frames

        return valid_frames(self, max_uncertainty)

    def at(self, xy: Any) -> Any:
        """Depth at sub-pixel positions, without blending across edges.

        `xy` is …×2, each (x, y), with pixel centres at integers. Returns …, after any batch axes.
        """
        import torch

        depth = torch.as_tensor(self.depth)
        height, width = depth.shape[-2:]
        x, y = _positions(xy, height, width).to(depth.device).unbind(-1)
        x, y = x.clamp(0, width - 1), y.clamp(0, height - 1)
        left, top = x.floor(), y.floor()
        columns = torch.stack((left, left + 1) * 2, -1).clamp(max=width - 1).long()
        rows = torch.stack((top, top, top + 1, top + 1), -1).clamp(max=height - 1).long()
        across, down = x - left, y - top
        weights = torch.stack(((1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down), -1)
        corners = depth[..., rows, columns].double()
        # The surface with the most weight wins, and only its corners are blended.
        together = (corners[..., None] / corners[..., None, :]).log().abs() <= EDGE
        support = (together * weights[..., None, :]).sum(-1) + 1e-3 * weights
        chosen = together.take_along_dim(support.argmax(-1)[..., None, None], -2)[..., 0, :] * weights
        values = ((chosen * corners).sum(-1) / chosen.sum(-1)).float()
        return values if isinstance(self.depth, torch.Tensor) else values.numpy()


def _positions(xy: Any, height: int, width: int) -> "Tensor":
    import torch

    try:
        positions = xy.detach().double() if torch.is_tensor(xy) else torch.from_numpy(np.array(xy, np.float64))
    except (TypeError, ValueError) as error:
        raise InputError("xy is not an array of numbers; give N×2, each row (x, y).") from error
    if positions.shape[-1:] != (2,):
        raise InputError(f"xy has shape {tuple(positions.shape)}; give N×2, each row (x, y).")
    if not ((positions >= -0.5) & (positions <= positions.new_tensor((width, height)) - 0.5)).all():
        raise InputError(f"xy leaves the frame; x runs from -0.5 to {width - 0.5}, and y from -0.5 to {height - 0.5}.")
    return positions
