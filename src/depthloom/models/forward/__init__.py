"""The small models' forward passes, written once for NumPy arrays and for tensors. Nothing here imports PyTorch.

A forward pass calls its trunks and its solver as attributes. A `Network` has them as layers; the engine gives it
compiled graphs instead.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from depthloom.geometry.maps import Size
from depthloom.ops.arrays import Array, torch

Job = Literal["complete", "denoise", "upsample"]
Weights = Mapping[str, np.ndarray]


class Prediction(NamedTuple):
    """A model's B×1×H×W outputs. `depth` and `uncertainty` (the expected absolute error) are in the input's unit."""

    depth: Array
    uncertainty: Array | None = None
    rejected: Array | None = None
    sky: Array | None = None  # the chance that a pixel has no finite depth


class Forward:
    """What every model has. `config` is a frozen dataclass that holds all that is needed to rebuild one.

    A completer or denoiser is called as `forward(depth, image)`, an upsampler as `forward(depth, image, size)`.
    `depth` is B×1×H×W float32 with 0 where unmeasured; `image` is B×3×H×W from 0 to 1, or None.
    """

    architecture: ClassVar[str]
    job: ClassVar[Job]
    # Whether the model accepts any depth unit and holes, so that near and far parts of a frame can be run separately.
    scale_free: ClassVar[bool] = False
    config: Any

    def check_input(self, depth: Array, image: Array | None, size: Size) -> None:
        """Raise `InputError` for input outside the limits that this model was built for."""

    def bind(self, weights: Weights) -> None:
        """Without PyTorch: set up the steps that have weights but lie outside the trunks."""
        raise NotImplementedError


def widened(depth: Array, image: Array | None) -> tuple[Array, Array | None]:
    """Convert tensors to `depth`'s dtype, or to float32 if that dtype is narrower."""
    if isinstance(depth, np.ndarray):
        return depth, image
    dtype = torch.promote_types(depth.dtype, torch.float32)
    return depth.to(dtype), None if image is None else image.to(dtype)
