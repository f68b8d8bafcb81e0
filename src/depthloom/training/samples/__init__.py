"""Training samples. A source gives a scene, a sensor measures it, and spoilers add faults, each at a recipe's share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.training.recipe import Recipe

Sample = dict[str, np.ndarray]
Batch = dict[str, Tensor]


class Samples(Dataset):
    """Called as (step, slot in the batch). That is a pure function, so a run resumes exactly, on any process."""

    # The sources that a recipe may name. Each has the sensors that can measure it, with their default shares.
    sensors: ClassVar[dict[str, dict[str, float]]] = {}

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        self.recipe, self.data, self.validation = recipe, data, validation
        self.count = recipe.validation_samples  # how many of them a validation takes
        self.paths: Sequence[Path] = ()  # those that its capture reads, if it has one

    def __call__(self, step: int, slot: int) -> Sample:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.recipe, self.data, self.validation)  # a worker opens the files for itself

    def one_by_one(self, indices: Iterable[int]) -> Iterable[Batch]:
        """Batches of one sample, counted through the steps."""
        return (default_collate([self(*divmod(index, self.recipe.batch))]) for index in indices)

    def batches(self, steps: range, slots: range, workers: int, for_gpu: bool) -> Iterator[Batch]:
        """One process's `slots` of each step's batch, made in the process itself or ahead of it by workers."""
        # Steps that share their rendered scenes go to one worker.
        jobs = [(list(group), slots) for _, group in groupby(steps, lambda step: step // self.recipe.reuse)]
        # Forking would copy the locks of Numba's and OpenCV's thread pools.
        ahead: dict[str, Any] = {"multiprocessing_context": "spawn", "worker_init_fn": _one_thread} if workers else {}
        loader = DataLoader(self, None, sampler=jobs, num_workers=workers, pin_memory=for_gpu, **ahead)
        for (group, _), made in zip(jobs, loader, strict=True):
            if isinstance(made, Exception):
                raise made
            for batch in made.values() if for_gpu else ():
                batch.update({key: x.cuda(non_blocking=True) for key, x in batch.items()})
            for step in group:
                batch = made[self._original(step)]
                yield batch if step in made else {key: x.flip(-1) if x.ndim == 4 else x for key, x in batch.items()}

    def __getitem__(self, job: tuple[list[int], range]) -> dict[int, Batch] | Exception:
        """The batches that some steps need. A user's mistake is returned, or a worker would wrap it in a traceback."""
        needed, slots = sorted(set(map(self._original, job[0]))), job[1]
        try:
            return {step: default_collate([self(step, slot) for slot in slots]) for step in needed}
        except (InputError, OSError) as error:
            return error

    def _original(self, step: int) -> int:
        """With `echo`, the second half of each `reuse` steps see the first half's samples, mirrored."""
        half = self.recipe.reuse // 2
        return step - half if self.recipe.echo and step % self.recipe.reuse >= half else step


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


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
