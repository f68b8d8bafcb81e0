"""From arrays to a `Result`. This file imports no PyTorch, so that the commands can show the defaults quickly."""

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:  # ALIAS
    from depthloom.inference.calls import complete as complete
    from depthloom.inference.calls import upsample as upsample

ModelJob = Literal["complete", "denoise", "upsample"]
Precision = Literal["auto", "float32", "bfloat16", "int8"]

DEFAULT_MODELS = {"complete": "dcga-lite", "denoise": "atgv-lite", "upsample": "atgv-lite"}
DEFAULT_FILLER = "dcga-nano"  # the completion model that fills holes for `denoise`


def __getattr__(name: str) -> Any:  # ALIAS
    if name not in DEFAULT_MODELS:
        raise AttributeError(name)
    from depthloom.inference import calls

    return getattr(calls, name)
