"""The networks. This module, `stored` and `forward` work without PyTorch."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from depthloom.errors import InputError, require

if TYPE_CHECKING:
    from depthloom.models.base import Network

WEIGHTS = Path(__file__).parent / "weights"
GRAPHS = Path(__file__).parent / "graphs"  # the shipped models' trunks, as MODEL.TRUNK.onnx with no weights
# The CHECKOUT_ONLY models are for non-commercial use only, so they are in the repository but not in the package.
CHECKOUT_WEIGHTS, CHECKOUT_ONLY = Path(__file__).parents[3] / "weights", ("dcga-street",)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in WEIGHTS.glob("*.safetensors"))


def weights_path(model: str | Path, job: str | None = None) -> Path:
    """The weights file of `model`. With a `job`, a shipped NAME-JOB file is preferred to NAME."""
    if job and isinstance(model, str) and f"{model}-{job}" in shipped_names():
        model = f"{model}-{job}"
    if not isinstance(model, str | PathLike):
        raise InputError(f"model is a {type(model).__name__}; give a shipped name or the path of a weights file.")
    if isinstance(model, str) and model in shipped_names():
        return WEIGHTS / f"{model}.safetensors"
    if Path(model).is_file():
        return Path(model)
    if model in CHECKOUT_ONLY:
        if (path := CHECKOUT_WEIGHTS / f"{model}.safetensors").is_file():
            return path
        raise InputError(
            f"{model} is for non-commercial use, so it is not installed; give the path of weights/{path.name} in "
            "depthloom's repository."
        )
    if model == "dcga":
        raise InputError("dcga has no shipped weights; train it (depthloom train) and give the path of its weights.")
    raise InputError(
        f"there is no model {str(model)!r}; give a .safetensors file, or one of {', '.join(shipped_names())}."
    )


def load_model(model: str | Path) -> "Network":
    """A shipped model by name, or a weights file by path: a `torch.nn.Module` on the CPU, in evaluation mode."""
    require("torch", "torch", "load_model")
    from depthloom.models.checkpoint import read_model

    return read_model(weights_path(model))
