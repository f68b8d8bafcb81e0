"""Numba compilation, cached on disk between processes."""

from collections.abc import Callable
from typing import Any

import numba


def cached_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache it beside the source or else in the user's cache folder."""
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither folder is writable
        return numba.njit(**options)(function)
