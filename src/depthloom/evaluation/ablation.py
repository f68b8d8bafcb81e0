"""Copies of an upsampler or denoiser that show what its solver, and training the solver, are worth."""

from copy import deepcopy

from torch import Tensor, nn

from depthloom.errors import InputError
from depthloom.models.base import Network


class _NoSolver(nn.Module):
    def forward(self, g: Tensor, *_: object) -> Tensor:
        return g


def without_solver(model: Network) -> Network:
    return _with_solver(model, _NoSolver())


def with_untrained_solver(model: Network) -> Network:
    return _with_solver(model, getattr(type(model)(model.config), "solver", _NoSolver()))


def _with_solver(model: Network, solver: nn.Module) -> Network:
    if not hasattr(model, "solver"):
        raise InputError(f"{model.architecture} has no solver to take out; name the model without a suffix.")
    copy = deepcopy(model)
    copy.solver = solver.to(next(model.parameters()).device).train(model.training)
    return copy


ABLATIONS = {"no-solver": without_solver, "untrained-solver": with_untrained_solver}
