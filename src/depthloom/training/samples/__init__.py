"""Training samples: a "source" supplies a scene, a simulated sensor measures it, and "spoilers" add sensor faults."""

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
    """`samples(step, slot)` makes item `slot` of that step's batch. It is deterministic, so runs resume exactly."""

    # Maps each source that a recipe may name to the sensors that can measure it, and each sensor's default share.
    sensors: ClassVar[dict[str, dict[str, float]]] = {}

    def __init__(self, recipe: Recipe, data: Inputs | None, validation: bool) -> None:
        self.recipe, self.data, self.validation = recipe, data, validation
        self.count = recipe.validation_samples  # the number of samples in one validation
        self.paths: Sequence[Path] = ()  # the user's files that the samples are read from, if any

    def __call__(self, step: int, slot: int) -> Sample:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.recipe, self.data, self.validation)  # so that each loader worker reopens the files

    def one_by_one(self, indices: Iterable[int]) -> Iterable[Batch]:
        """Yield a batch of one sample for each index, where index = step × batch size + slot."""
        return (default_collate([self(*divmod(index, self.recipe.batch))]) for index in indices)

    def batches(self, steps: range, slots: range, workers: int, for_gpu: bool) -> Iterator[Batch]:
        """Yield these `slots` of each step's batch. With `workers`, loader processes prepare the batches in advance."""
        # Each group of `reuse` steps shares its rendered scenes, so the whole group is one job for one worker.
        jobs = [(list(group), slots) for _, group in groupby(steps, lambda step: step // self.recipe.reuse)]
        # Spawn the workers: a fork would copy the locks of Numba's and OpenCV's thread pools, and could deadlock.
        ahead: dict[str, Any] = {"multiprocessing_context": "spawn", "worker_init_fn": _one_thread} if workers else {}
        loader = DataLoader(self, None, sampler=jobs, num_workers=workers, pin_memory=for_gpu, **ahead)
        for (group, _), made in zip(jobs, loader, strict=True):
            if isinstance(made, Exception):
                raise made
            for batch in made.values() if for_gpu else ():
                batch.update({key: x.cuda(non_blocking=True) for key, x in batch.items()})
            for step in group:
                batch = made[self._source_step(step)]
                yield batch if step in made else {key: x.flip(-1) if x.ndim == 4 else x for key, x in batch.items()}

    def __getitem__(self, job: tuple[list[int], range]) -> dict[int, Batch] | Exception:
        """Make a job's batches. Input errors are returned, since DataLoader adds a traceback to raised messages."""
        needed, slots = sorted(set(map(self._source_step, job[0]))), job[1]
        try:
            return {step: default_collate([self(step, slot) for slot in slots]) for step in needed}
        except (InputError, OSError) as error:
            return error

    def _source_step(self, step: int) -> int:
        """Return the step whose batch `step` uses. With `echo`, each `reuse` group's second half repeats its first."""
        half = self.recipe.reuse // 2
        return step - half if self.recipe.echo and step % self.recipe.reuse >= half else step


def as_sample(layers: Mapping[str, Any], down: int = 1, across: int = 1, dtype: Any = np.float32) -> Sample:
    """Convert an H×W×3 image and H×W maps to C×H×W. `down` = −1 flips the rows, and `across` = −1 the columns."""
    return {
        name: np.ascontiguousarray(np.atleast_3d(layer)[::down, ::across].transpose(2, 0, 1), dtype)
        for name, layer in layers.items()
    }


def split(frames: Sequence[Any], one_in: int, validation: bool, fewest: int = 1) -> Sequence[Any]:
    """Hold out the last frames for validation. A random split would put near-identical neighbours in both sets."""
    held_out = max(min(fewest, len(frames) // 2), len(frames) // one_in, 1)
    return frames[-held_out:] if validation else frames[:-held_out]


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
