"""Dense, sharp, metric depth from what a depth sensor gives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from depthloom.errors import InputError as InputError

if TYPE_CHECKING:
    from depthloom.captures.opening import open_capture as open_capture
    from depthloom.geometry import project as project
    from depthloom.geometry.clouds import to_cloud as to_cloud
    from depthloom.geometry.clouds import to_points as to_points
    from depthloom.inference.calls import Stream as Stream
    from depthloom.inference.calls import complete as complete
    from depthloom.inference.calls import denoise as denoise
    from depthloom.inference.calls import upsample as upsample
    from depthloom.io.calibration import read_calibration as read_calibration
    from depthloom.io.cloud import read_points as read_points
    from depthloom.models import load_model as load_model
    from depthloom.result import Result as Result

# Loaded on first use, so that the readers and `--help` do not pay for Numba.
_HOMES = {
    "Result": "result",
    "Stream": "inference.calls",
    "complete": "inference.calls",
    "denoise": "inference.calls",
    "upsample": "inference.calls",
    "load_model": "models",
    "open_capture": "captures.opening",
    "project": "geometry",
    "read_calibration": "io.calibration",
    "read_points": "io.cloud",
    "to_cloud": "geometry.clouds",
    "to_points": "geometry.clouds",
}
_PUBLIC = ["InputError", *_HOMES]
if not TYPE_CHECKING:  # a type checker cannot read this list, and takes the imports above
    __all__ = _PUBLIC


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'depthloom' has no attribute {name!r}")
    return getattr(import_module(f"depthloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_PUBLIC)
