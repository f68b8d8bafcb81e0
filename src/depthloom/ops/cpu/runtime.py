"""How the Numba kernels are compiled and spread over threads.

Kernels are serial and release the GIL, and Python threads run them on bands of the work. Numba's own pools are not
used: one aborts after a fork, another on concurrent calls, and all of them compile several times more slowly.

After each of its own parallel operations, PyTorch leaves a thread spinning for milliseconds, on a core that these
kernels and the engine need. So even a light pass over a frame is worth a kernel.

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
import torch
from torch import Tensor

from depthloom.jit import cached_jit

Arrays = tuple[np.ndarray, ...]
# Waking a thread takes about as long as this many pixels of a light kernel.
MIN_BAND_PIXELS = 16_384
# Full fastmath assumes that there is no NaN, and would drop the comparisons that keep indices in bounds.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return cached_jit(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, compiled into each kernel that calls it."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


def run_in_bands(work: Callable[..., None], count: int, pixels_each: int, *arguments: Any) -> None:
    """Call `work(start, stop, *arguments)` on bands that tile `range(count)`, on up to PyTorch's number of threads.

    Tensors, alone or in a tuple, are passed as arrays. Those that `work` writes must be contiguous, as `empty`'s are.
    """
    arguments = _with_arrays(arguments)
    bands = max(1, min(torch.get_num_threads(), count, count * pixels_each // MIN_BAND_PIXELS))
    edges = [count * band // bands for band in range(bands + 1)]
    others = [_pool(os.getpid()).submit(work, edges[band], edges[band + 1], *arguments) for band in range(1, bands)]
    try:
        work(edges[0], edges[1], *arguments)
    finally:
        wait(others)
    for other in others:
        other.result()


def empty(*shape: int, dtype: type = np.float32) -> Tensor:
    """NumPy asks for huge pages, so its large arrays are much quicker to touch first than PyTorch's."""
    return torch.from_numpy(np.empty(shape, dtype))


def as_array(tensor: Tensor) -> np.ndarray:
    """A C-contiguous view or copy, so that each kernel compiles for one layout only."""
    if tensor.stride()[-1:] == (1,):  # a crop, which NumPy copies without waking PyTorch's threads
        return np.ascontiguousarray(tensor.detach().numpy())
    return tensor.detach().contiguous().numpy()


def _with_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_arrays, value))
    return as_array(value) if isinstance(value, Tensor) else value


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits its parent's pool, but none of its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"depthloom-{process_id}")
