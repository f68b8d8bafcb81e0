"""This process's part in a run under torchrun."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def own_share(frames: Sequence[Item], *, unbroken: bool = False) -> Sequence[Item]:
    """By place among all the frames, finished or not, so that ranks agree whenever each one starts."""
    if unbroken:
        return frames[len(frames) * rank() // world_size() : len(frames) * (rank() + 1) // world_size()]
    return frames[rank() :: world_size()]


def wait_for_the_others() -> None:
    """torchrun kills every rank as soon as one exits with a failure, so none may leave before all are done.

    They meet in torchrun's own store. A process group would need the right interface, and a route between all hosts.
    """
    if world_size() > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
        from torch import distributed

        store, _, _ = next(distributed.rendezvous("env://", timeout=timedelta(days=7)))
        keys = [f"depthloom/done/{each}" for each in range(world_size())]
        with suppress(distributed.DistNetworkError):  # the store's host has seen them all, and left
            store.set(keys[rank()], "")
            store.wait(keys)
