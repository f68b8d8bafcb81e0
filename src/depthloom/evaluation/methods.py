"""The rows of a table: classical methods and models, behind one call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import depthloom
from depthloom.captures.capture import UNKNOWN_STEPS
from depthloom.errors import InputError
from depthloom.evaluation.cases import Case
from depthloom.evaluation.classical import CLASSICAL, Classical, Size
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
    return [Method(name, partial(_run_classical, function)) for name, function in CLASSICAL[job].items()]


def load_method(name: str, job: str, unit: str, device: str | None = None) -> Method:
    """`name` is a shipped model or a weights file. An upsampler's may end in `:no-solver` or `:untrained-solver`."""
    from depthloom.evaluation.ablation import ABLATIONS

    source, _, ablation = name.rpartition(":")
    model = depthloom.load_model(source if ablation in ABLATIONS else name)
    if model.job != job:
        raise InputError(f"{name} is a model to {model.job} depth, and this protocol needs one to {job} it.")
    check_unit(model, unit)
    if ablation in ABLATIONS:
        model = ABLATIONS[ablation](model)
    return model_method(name, model, device)


def check_unit(model: "Network", unit: str) -> None:
    if model.architecture == "dcga" and unit == UNKNOWN_STEPS:
        raise InputError("dcga works in metres, and these files are integers of an unknown unit; give --unit.")


def model_method(name: str, model: "Network", device: str | None = None) -> Method:
    def run(depth: np.ndarray, image: np.ndarray | None, size: Size) -> Result:
        if model.job == "complete":
            return depthloom.complete(depth, image, model=model, device=device)
        return depthloom.upsample(depth, image, size=size, model=model, device=device)

    return Method(name, run, is_model=True)


def _run_classical(function: Classical, depth: np.ndarray, image: np.ndarray | None, size: Size) -> Result:
    return Result(function(depth, image, size))
