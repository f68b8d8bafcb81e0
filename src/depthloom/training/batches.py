"""One process's share of each step's batch, made in the process itself or ahead of it by workers."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import cv2
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader, Dataset, default_collate

from depthloom.errors import InputError
from depthloom.training.samples import Batch, Samples


class Batches(Dataset[dict[int, Batch] | Exception]):
    def __init__(self, samples: Samples, accelerator: Accelerator) -> None:
        self.samples, self.recipe, self.on_gpu = samples, samples.recipe, accelerator.device.type == "cuda"
        size, processes = self.recipe.batch, accelerator.num_processes
        if size % processes:
            raise InputError(f"a batch of {size} does not divide among {processes} processes; change either.")
        self.slots = range(accelerator.process_index, size, processes)

    def __getitem__(self, steps: list[int]) -> dict[int, Batch] | Exception:
        """The batches that these steps need. A user's mistake is returned, or a worker would wrap it in a traceback."""
        try:
            needed = sorted(set(map(self._original, steps)))
            return {step: default_collate([self.samples(step, slot) for slot in self.slots]) for step in needed}
        except (InputError, OSError) as error:
            return error

    def over(self, steps: range, workers: int) -> Iterator[Batch]:
        # Steps that share their rendered scenes go to one worker.
        turns = [list(turn) for _, turn in groupby(steps, lambda step: step // self.recipe.reuse)]
        # Forking would copy the locks of Numba's and OpenCV's thread pools.
        ahead: dict[str, Any] = {"multiprocessing_context": "spawn", "worker_init_fn": _one_thread} if workers else {}
        loader = DataLoader(self, None, sampler=turns, num_workers=workers, pin_memory=self.on_gpu, **ahead)
        for turn, batches in zip(turns, loader, strict=True):
            if isinstance(batches, Exception):
                raise batches
            batches = send_to_device(batches, "cuda", non_blocking=True) if self.on_gpu else batches
            for step in turn:
                batch = batches[self._original(step)]
                yield batch if step in batches else {key: x.flip(-1) if x.ndim == 4 else x for key, x in batch.items()}

    def _original(self, step: int) -> int:
        """With `echo`, a step in the second half of a turn sees an earlier step's samples, mirrored."""
        half = self.recipe.reuse // 2
        return step - half if self.recipe.echo and step % self.recipe.reuse >= half else step


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
