"""The one error that a user's mistake raises, and the checks that every layer shares."""

import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

MAX_PIXELS = 64_000_000


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def check_size(height: int, width: int, what: str) -> None:
    """Refuse an empty or absurd frame before any memory is spent on it."""
    if height < 1 or width < 1:
        raise InputError(f"{what} is empty ({width}×{height}); it needs at least one pixel.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{what} is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels; shrink or crop it."
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Match by message too: PyTorch, OpenVINO, OpenCV and `threading` raise generic errors when memory runs out."""
    words = r"can't allocate memory|(enough|out of|insufficient) memory|failed to allocate|bad.alloc|new thread"
    return isinstance(error, MemoryError) or re.search(words, str(error), re.IGNORECASE) is not None


def import_without(module: str, unwanted: str) -> ModuleType:
    """Import `module`, which would import `unwanted` only if it could."""
    modules: dict[str, Any] = sys.modules
    is_hidden = modules.setdefault(unwanted, None) is None  # importing it now raises ImportError
    try:
        return import_module(module)
    finally:
        if is_hidden:
            del modules[unwanted]


def require(module: str, extra: str, what: str = "this") -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        how = f"install depthloom's '{extra}' extra by repeating your install command with [{extra}]"
        raise InputError(f"{what} needs {error.name}: {how}.") from error
