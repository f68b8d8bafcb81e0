"""Dense, sharp, metric depth from what a depth sensor gives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from depthloom.errors import InputError

if TYPE_CHECKING:
    from depthloom.captures.opening import open_capture
    from depthloom.geometry import project
    from depthloom.geometry.clouds import to_cloud, to_points
    from depthloom.inference.calls import Stream, complete, denoise, upsample
    from depthloom.io.calibration import read_calibration
    from depthloom.io.cloud import read_points
    from depthloom.models.checkpoint import load_model
    from depthloom.result import Result

__all__ = [
    "InputError",
    "Result",
    "Stream",
    "complete",
    "denoise",
    "load_model",
    "open_capture",
    "project",
    "read_calibration",
    "read_points",
    "to_cloud",
    "to_points",
    "upsample",
]

# Loaded on first use, so that the readers and `--help` do not pay for PyTorch.
_HOMES = {
    "Result": "result",
    "Stream": "inference.calls",
    "complete": "inference.calls",
    "denoise": "inference.calls",
    "upsample": "inference.calls",
    "load_model": "models.checkpoint",
    "open_capture": "captures.opening",
    "project": "geometry",
    "read_calibration": "io.calibration",
    "read_points": "io.cloud",
    "to_cloud": "geometry.clouds",
    "to_points": "geometry.clouds",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'depthloom' has no attribute {name!r}")
    return getattr(import_module(f"depthloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
