"""Training samples. A source gives a scene, a sensor measures it, and spoilers add faults, each at a recipe's share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.utils.data import default_collate

from depthloom.captures.inputs import Inputs
from depthloom.training.recipe import Recipe

Sample = dict[str, np.ndarray]
Batch = dict[str, Tensor]


class Samples:
    """Called as (step, slot in the batch). That is a pure function, so a run resumes exactly, on any process."""

    # The sources that a recipe may name. Each has the sensors that can measure it, with their default shares.
    sensors: ClassVar[dict[str, dict[str, float]]] = {}

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        self.recipe, self.data, self.validation = recipe, data, validation
        self.count = recipe.validation_samples  # how many of them a validation takes
        self.paths: Sequence[Path] = ()  # of the capture that is read, if one is

    def __call__(self, step: int, slot: int) -> Sample:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.recipe, self.data, self.validation)  # a worker opens the files for itself

    def one_by_one(self, indices: Iterable[int]) -> Iterable[Batch]:
        """Batches of one sample, counted through the steps."""
        return (default_collate([self(*divmod(index, self.recipe.batch))]) for index in indices)


def as_sample(layers: Mapping[str, Any], down: int = 1, across: int = 1, dtype: Any = np.float32) -> Sample:
    """An H×W×3 image and H×W maps with their channels first. A `down` or `across` of −1 mirrors them."""
    return {
        name: np.ascontiguousarray(np.atleast_3d(layer)[::down, ::across].transpose(2, 0, 1), dtype)
        for name, layer in layers.items()
    }


def split(frames: Sequence[Any], one_in: int, validation: bool) -> Sequence[Any]:
    """The last frames are for validation. Neighbours in a recording are too alike to be dealt out at random."""
    held_out = max(1, len(frames) // one_in)
    return frames[-held_out:] if validation else frames[:-held_out]
