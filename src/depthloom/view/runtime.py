"""Import Rerun and start its viewer, with usage statistics off and the viewer listening only on loopback.

Rerun sends no statistics if the environment variable CI is set, unless a variable in `_UNSET` forces it to. Rerun's
official opt-out is not used, because it would change the user's settings file.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from warnings import warn

from depthloom.errors import InputError, require

_OLDEST = (0, 47)
_SET = {"CI": "1", "RERUN": "on"}  # with RERUN=off, a recording would be empty
_UNSET = ("FORCE_RERUN_ANALYTICS", "TELEMETRY_ENABLED")
_LOOPBACK = "127.0.0.1"
_TIMEOUT = 60  # seconds
_REMEDY = "Save the frames with --rrd FILE instead, and open that with `rerun` on another machine."
# The welcome screen would download examples. --integration-test (absent from Rerun's --help) turns off statistics and
# stops the viewer from reading the user's stored servers, credentials and layouts.
_OFFLINE = ("--hide-welcome-screen", "--integration-test")


@contextmanager
def without_statistics() -> Iterator[None]:
    """Set the environment variables that turn off Rerun's statistics. Call Rerun and start viewers only inside this."""
    before = {name: os.environ.pop(name) for name in (*_UNSET, *_SET) if name in os.environ}
    os.environ.update(_SET)
    try:
        yield
    finally:
        for name in _SET:
            os.environ.pop(name, None)
        os.environ.update(before)


with without_statistics():
    rr: Any = require("rerun", "view")
    if tuple(map(int, rr.__version__.split(".")[:2])) < _OLDEST:
        raise InputError(f"rerun-sdk {rr.__version__} is too old; install depthloom's 'view' extra.")
    blueprint: Any = require("rerun.blueprint", "view")
    chunk: Any = require("rerun.chunk", "view")


def check_screen() -> None:
    has_own_screen = sys.platform in ("darwin", "win32")
    if not has_own_screen and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"))):
        raise InputError(f"--view needs a screen, and neither DISPLAY nor WAYLAND_DISPLAY is set. {_REMEDY}")


@contextmanager
def open_window() -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Start a viewer, and yield its process and URL. The viewer stays open even after this process exits."""
    with socket.create_server((_LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "rerun_cli", "--bind", _LOOPBACK, "--port", str(port), *_OFFLINE],
            cwd=Path.cwd().anchor,  # the root, so that `-m` imports nothing from the user's working directory
            env=os.environ | {"NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        url, deadline = f"rerun+http://{_LOOPBACK}:{port}/relay", time.monotonic() + _TIMEOUT
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                why = f"no answer in {_TIMEOUT} s" if process.poll() is None else last_line
                raise InputError(f"the viewer did not start ({why}). {_REMEDY}")
            time.sleep(0.1)
        yield process, url
        if process.poll():
            warn(f"the viewer stopped with status {process.returncode} before the run was over.", stacklevel=1)


def _answers(url: str) -> bool:
    """Whether the viewer answers a request. Its port opens earlier, before the graphics driver may yet fail."""
    try:
        rr.Viewer.connect(url).get_state()
    except (RuntimeError, OSError):
        return False
    return True
