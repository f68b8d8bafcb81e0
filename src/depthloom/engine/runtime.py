"""OpenVINO, imported without its usage statistics.

`import openvino` also imports its model converter, which reports the import to Google Analytics and keeps an identity
under `~/intel`. The rest of OpenVINO reports nothing, and still works if the converter cannot be imported.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

CONVERTER = "openvino.tools.ovc"


def _import_without_converter() -> ModuleType:
    if "openvino" in sys.modules:
        return import_module("openvino")
    modules: dict[str, Any] = sys.modules
    modules[CONVERTER] = None  # importing it now raises ImportError
    try:
        package = import_module("openvino")
    finally:
        del modules[CONVERTER]
    vars(package).setdefault("__getattr__", _converter_on_demand)
    return package


def _converter_on_demand(name: str) -> Any:
    """Import the converter late, for a calling program that uses `openvino.convert_model` itself."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return import_module(CONVERTER).convert_model


openvino: Any = _import_without_converter()
opset: Any = openvino.opset13
