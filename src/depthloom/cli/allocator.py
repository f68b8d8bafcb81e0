"""Keeping a frame's working memory for the next frame."""

import ctypes
import functools
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_BLOCK, MOST_KEPT = 128 * 2**20, 1536 * 2**20


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, and faulting them in again can take longer than the network.

    This asks it to keep them, unless the user has tuned the allocator.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc" and not tuned:
        library = ctypes.CDLL(None)
        if library.mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK) or library.mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK // 4):
            library.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
