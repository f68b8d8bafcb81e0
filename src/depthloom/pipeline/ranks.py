"""This process's part in a run under torchrun."""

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
    """This rank's part of `count` frames. Finished ones count too, so that ranks agree whenever each one starts."""
    start, stop = (count * each // world_size() for each in (rank(), rank() + 1))
    return slice(start, stop) if unbroken else slice(rank(), None, world_size())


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
