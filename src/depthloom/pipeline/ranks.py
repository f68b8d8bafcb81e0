"""This process's rank and share of the work in a run under torchrun."""

import os
from contextlib import suppress
from datetime import timedelta


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def own_share(count: int, *, unbroken: bool) -> slice:
    """This rank's slice of `count` frames. Include finished frames in `count`, so that all ranks split alike."""
    start, stop = (count * each // world_size() for each in (rank(), rank() + 1))
    return slice(start, stop) if unbroken else slice(rank(), None, world_size())


def wait_for_the_others() -> None:
    """Block until all ranks are done, since torchrun kills every rank as soon as one exits with a failure."""
    if world_size() > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
        from torch import distributed

        # Use torchrun's key-value store: a process group would need a network route between every two hosts.
        store, _, _ = next(distributed.rendezvous("env://", timeout=timedelta(days=7)))
        keys = [f"depthloom/done/{each}" for each in range(world_size())]
        with suppress(distributed.DistNetworkError):  # the store's host has seen every key, and exited
            store.set(keys[rank()], "")
            store.wait(keys)
