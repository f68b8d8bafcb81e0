"""What every job returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from depthloom.errors import InputError
from depthloom.geometry.maps import as_array, is_tensor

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
        from depthloom.geometry.validity import valid_frames  # imported here, as it loads OpenCV

        return valid_frames(self)

    def valid_within(self, max_uncertainty: float) -> Any:
        """`valid`, with another limit on the expected error, as a share of the depth."""
        from depthloom.geometry.validity import valid_frames

        return valid_frames(self, max_uncertainty)

    def at(self, xy: Any) -> Any:
        """Depth at sub-pixel positions, without blending across edges.

        `xy` is …×2, each (x, y), with pixel centres at integers. Returns …, after any batch axes.
        """
        depth, positions = as_array(self.depth, "depth"), as_array(xy, "xy").astype(np.float64)
        height, width = depth.shape[-2:]
        if positions.shape[-1:] != (2,):
            raise InputError(f"xy has shape {positions.shape}; give N×2, each row (x, y).")
        if not ((positions >= -0.5) & (positions <= (width - 0.5, height - 0.5))).all():
            raise InputError(f"xy leaves the frame; x runs from -0.5 to {width - 0.5}, and y to {height - 0.5}.")
        x, y = positions[..., :1].clip(0, width - 1), positions[..., 1:].clip(0, height - 1)
        columns, rows = x.astype(np.intp) + np.array((0, 1, 0, 1)), y.astype(np.intp) + np.array((0, 0, 1, 1))
        weights = (1 - abs(x - columns)) * (1 - abs(y - rows))
        corners = depth[..., rows.clip(max=height - 1), columns.clip(max=width - 1)].astype(np.float64)
        # Pick the surface whose corners have the most bilinear weight, and interpolate between those corners only.
        together = abs(np.log(corners[..., None] / corners[..., None, :])) <= EDGE
        support = (together * weights[..., None, :]).sum(-1) + 1e-3 * weights
        chosen = np.take_along_axis(together, support.argmax(-1)[..., None, None], -2)[..., 0, :] * weights
        values = np.asarray((chosen * corners).sum(-1) / chosen.sum(-1), np.float32)
        return self.depth.new_tensor(values) if is_tensor(self.depth) else values
