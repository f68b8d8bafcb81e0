"""Numba compilation, cached on disk between processes, and the number of threads that kernels and engines use."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numba


def cached_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache it beside the source or else in the user's cache folder."""
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither folder is writable
        return numba.njit(**options)(function)


def thread_count() -> int:
    """PyTorch's count if the program has loaded it; else OMP_NUM_THREADS, or the cores that this process may use."""
    if torchs := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return int(torchs())
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_thread_count(count: int) -> None:
    """For the commands' --threads. PyTorch reads the variable too, if it loads later."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
    else:
        os.environ["OMP_NUM_THREADS"] = str(count)
