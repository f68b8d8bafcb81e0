"""The rows of a table that are computed here: classical methods and models, behind one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import depthloom
from depthloom.captures.capture import UNKNOWN_STEPS
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case
from depthloom.evaluation.classical import CLASSICAL, Classical
from depthloom.geometry.maps import Size
from depthloom.pipeline.settings import Runtime
from depthloom.result import Result

if TYPE_CHECKING:
    from depthloom.models.base import Network


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[np.ndarray, np.ndarray | None, Size], Result]
    is_model: bool = False

    @property
    def label(self) -> str:
        return self.name

    def estimate(self, case: Case) -> Result:
        return self.run(case.depth, case.image, case.size)


def classical_methods(job: str) -> list[Method]:
    def method(name: str, function: Classical) -> Method:
        return Method(name, lambda *arrays: Result(function(*arrays)))

    return [method(*each) for each in CLASSICAL[job].items()]


def load_method(name: str, job: str, unit: str, runtime: Runtime) -> Method:
    """`name` is a shipped model or a weights file. An upsampler's may end in `:no-solver` or `:untrained-solver`."""
    import torch

    from depthloom.evaluation.ablation import ABLATIONS

    if runtime.threads:
        torch.set_num_threads(runtime.threads)
    source, _, ablation = name.rpartition(":")
    model = depthloom.load_model(source if ablation in ABLATIONS else name)
    if model.job != job:
        raise InputError(f"{name} is a model to {model.job} depth, and this protocol needs one to {job} it.")
    check_unit(model, unit)
    return model_method(name, ABLATIONS[ablation](model) if ablation in ABLATIONS else model, runtime.device)


def check_unit(model: "Network", unit: str) -> None:
    if model.architecture == "dcga" and unit == UNKNOWN_STEPS:
        raise InputError("dcga works in metres, and these files are integers of an unknown unit; give --unit.")


def model_method(name: str, model: "Network", device: str | None = None) -> Method:
    def run(depth: np.ndarray, image: np.ndarray | None, size: Size) -> Result:
        if model.job == "complete":
            return depthloom.complete(depth, image, model=model, device=device)
        return depthloom.upsample(depth, image, size=size, model=model, device=device)

    return Method(name, run, is_model=True)
