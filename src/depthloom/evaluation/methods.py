"""The rows of a table that are computed here: classical methods and models, behind one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import depthloom
from depthloom.captures.capture import UNKNOWN_STEPS
from depthloom.errors import InputError
from depthloom.evaluation.classical import CLASSICAL
from depthloom.evaluation.protocols import Case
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
    return [Method(name, lambda *given, run=run: Result(run(*given))) for name, run in CLASSICAL[job].items()]


def load_method(name: str, job: str, unit: str, runtime: Runtime) -> Method:
    """`name` is a shipped model or a weights file. An upsampler's may end in `:no-solver` or `:untrained-solver`."""
    from depthloom.evaluation.ablation import ABLATIONS
    from depthloom.inference.predictor import Predictor

    source, _, ablation = name.rpartition(":")
    model = depthloom.load_model(source if ablation in ABLATIONS else name)
    if model.job != job:
        raise InputError(f"{name} is a model to {model.job} depth, and this protocol needs one to {job} it.")
    check_unit(model, unit)
    model = ABLATIONS[ablation](model) if ablation in ABLATIONS else model
    return Method(name, Predictor(model.job, model, runtime.device, threads=runtime.threads).predict, is_model=True)


def check_unit(model: "Network", unit: str) -> None:
    if model.architecture == "dcga" and unit == UNKNOWN_STEPS:
        raise InputError("dcga works in metres, and these files are integers of an unknown unit; give --unit.")
