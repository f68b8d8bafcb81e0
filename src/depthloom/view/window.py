"""Starting Rerun's viewer, so that it hears only this machine and calls no other."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from warnings import warn

from depthloom.errors import InputError
from depthloom.view.runtime import rr

_LOOPBACK = "127.0.0.1"
_TIMEOUT = 60  # seconds
_REMEDY = "Save the frames with --rrd FILE instead, and open that with `rerun` on another machine."
# The welcome screen fetches examples. Rerun's isolated mode, which its --help leaves out, records no statistics and
# keeps the viewer from the user's stored servers, credentials and layouts.
_OFFLINE = ("--hide-welcome-screen", "--integration-test")


def check_screen() -> None:
    has_own_screen = sys.platform in ("darwin", "win32")
    if not has_own_screen and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"))):
        raise InputError(f"--view needs a screen, and neither DISPLAY nor WAYLAND_DISPLAY is set. {_REMEDY}")


@contextmanager
def open_window() -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """A new viewer, and its address. It stays when the block or this process ends, or is interrupted."""
    with socket.create_server((_LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "rerun_cli", "--bind", _LOOPBACK, "--port", str(port), *_OFFLINE],
            cwd=Path.cwd().anchor,  # so that it neither imports from the user's folder nor holds it open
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
    """An open port is not enough: the viewer listens before it knows whether the graphics driver will do."""
    try:
        rr.Viewer.connect(url).get_state()
    except (RuntimeError, OSError):
        return False
    return True
