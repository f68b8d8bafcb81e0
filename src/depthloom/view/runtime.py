"""Rerun, imported and run without its usage statistics.

Rerun sends none where the variable CI is set, unless another forces it to. Its own switch is a file of the user's,
which stays as it is.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from depthloom.errors import InputError, require

_OLDEST = (0, 47)
# With RERUN=off, a recording would be empty.
_ENVIRONMENT = {"CI": "1", "FORCE_RERUN_ANALYTICS": None, "TELEMETRY_ENABLED": None, "RERUN": "on"}


@contextmanager
def without_statistics() -> Iterator[None]:
    """Every use of Rerun belongs in this block. A viewer that is started in it inherits the setting."""
    before = {name: os.environ.get(name) for name in _ENVIRONMENT}
    _set(_ENVIRONMENT)
    try:
        yield
    finally:
        _set(before)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


with without_statistics():
    rr: Any = require("rerun", "view")
    if tuple(map(int, rr.__version__.split(".")[:2])) < _OLDEST:
        raise InputError(f"rerun-sdk {rr.__version__} is too old; install depthloom's 'view' extra.")
    blueprint: Any = require("rerun.blueprint", "view")
    chunk: Any = require("rerun.chunk", "view")
