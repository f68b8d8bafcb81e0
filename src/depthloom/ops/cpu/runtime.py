"""How the Numba kernels are compiled and spread over threads.

Kernels are serial and release the GIL, and Python threads run them on bands of the work. Numba's own pools are not
used: one aborts after a fork, another on concurrent calls, and all of them compile several times more slowly.

Numba's cache watches only a kernel's own file. After changing a constant or a function that it imports, delete
`__pycache__`; the tests that compare a twin with its definition fail until you do.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numba
import numpy as np

from depthloom.jit import cached_jit, thread_count
from depthloom.ops.dispatch import mapped

Arrays = tuple[np.ndarray, ...]
# The least work worth another thread: waking one takes about as long as a cheap kernel spends on this many pixels.
MIN_BAND_PIXELS = 16_384
# Full fastmath assumes that there is no NaN, and would drop the comparisons that keep indices in bounds.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return cached_jit(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a helper function, to be inlined into each kernel that calls it."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


def run_in_bands(work: Callable[..., None], count: int, pixels_each: int, *arguments: Any) -> None:
    """Split `range(count)` into bands, and call `work(start, stop, *arguments)` on each in its own thread.

    Arrays are made contiguous, so that each kernel compiles for one layout. An output must be so already.
    """
    arguments = mapped(np.ascontiguousarray, np.ndarray, arguments)
    bands = max(1, min(thread_count(), count, count * pixels_each // MIN_BAND_PIXELS))
    edges = [count * band // bands for band in range(bands + 1)]
    others = [_pool(os.getpid()).submit(work, edges[band], edges[band + 1], *arguments) for band in range(1, bands)]
    try:
        work(edges[0], edges[1], *arguments)
    finally:
        wait(others)
    for other in others:
        other.result()


def empty(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return np.empty(shape, dtype)


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return a thread pool for each process, since a forked child inherits its parent's pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"depthloom-{process_id}")
