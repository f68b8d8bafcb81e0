"""One process's share of each step's batch, made in the process itself or ahead of it by workers."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import cv2
from torch.utils.data import DataLoader, Dataset, default_collate

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.training.objectives import OBJECTIVES, Batch, Samples
from depthloom.training.recipe import Recipe


class Batches(Dataset[list[Batch] | Exception]):
    def __init__(self, recipe: Recipe, data: Inputs | None, samples: Samples, slots: range) -> None:
        self.recipe, self.data, self.slots = recipe, data, slots
        self.samples: Samples | None = samples

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"samples": None}  # a closure; each worker makes its own

    def __getitem__(self, steps: list[int]) -> list[Batch] | Exception:
        """A user's mistake is returned, since a worker would wrap it in a traceback."""
        try:
            self.samples = self.samples or OBJECTIVES[self.recipe.objective].samples(self.recipe, self.data, False)
            return [default_collate([self.samples(step, slot) for slot in self.slots]) for step in steps]
        except (InputError, OSError) as error:
            return error

    def over(self, steps: range, workers: int, for_gpu: bool = False) -> Iterator[Batch]:
        # Steps that share their scenes go to one worker.
        turns = [list(turn) for _, turn in groupby(steps, lambda step: step // self.recipe.reuse)]
        # Forking would copy the locks of Numba's and OpenCV's thread pools.
        ahead: dict[str, Any] = {"multiprocessing_context": "spawn", "worker_init_fn": _one_thread} if workers else {}
        jobs = [sorted(set(map(self._original, turn))) for turn in turns]
        loader = DataLoader(self, None, sampler=jobs, num_workers=workers, pin_memory=for_gpu, **ahead)
        for turn, job, batches in zip(turns, jobs, loader, strict=True):
            if isinstance(batches, Exception):
                raise batches
            if for_gpu:
                batches = [{name: layer.cuda(non_blocking=True) for name, layer in each.items()} for each in batches]
            for step in turn:
                batch = batches[job.index(self._original(step))]
                yield batch if self._original(step) == step else _mirrored(batch)

    def _original(self, step: int) -> int:
        """The step whose samples this one sees."""
        half = self.recipe.reuse // 2
        return step - half if self.recipe.echo and step % self.recipe.reuse >= half else step


def _mirrored(batch: Batch) -> Batch:
    return {name: layer.flip(-1) if layer.ndim == 4 else layer for name, layer in batch.items()}


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
