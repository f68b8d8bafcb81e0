"""Copies of an upsampler or denoiser that show what its solver, and training the solver, are worth."""

from copy import deepcopy

from torch import Tensor, nn

from depthloom.errors import InputError
from depthloom.models.base import Network


class _NoSolver(nn.Module):
    def forward(self, estimate: Tensor, *_: object) -> Tensor:
        return estimate


def without_solver(model: Network) -> Network:
    if not hasattr(model, "solver"):
        raise InputError(f"{model.architecture} has no solver to take out; name the model without a suffix.")
    copy = deepcopy(model)
    copy.solver = _NoSolver()
    return copy


def with_untrained_solver(model: Network) -> Network:
    copy = without_solver(model)
    copy.solver = type(model)(model.config).solver
    return copy.to(next(model.parameters()).device).train(model.training)


ABLATIONS = {"no-solver": without_solver, "untrained-solver": with_untrained_solver}
