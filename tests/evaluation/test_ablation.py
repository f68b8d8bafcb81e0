import pytest
import torch

from depthloom import InputError
from depthloom.evaluation.methods import ablated
from depthloom.models.atgv import Atgv, AtgvConfig
from depthloom.models.checkpoint import build_model


@torch.no_grad()
def test_only_the_solver_changes_and_only_in_the_copy():
    torch.manual_seed(0)
    model, depth, size = Atgv(AtgvConfig(layers=2, width=2)).eval(), 100 + 20 * torch.rand(1, 1, 6, 6), (24, 24)
    untrained = model(depth, None, size).depth
    model.solver.log_step_sizes += 0.5
    trained = model(depth, None, size).depth

    assert torch.equal(ablated(model, "no-solver")(depth, None, size).depth, model.estimate(depth, size)[0])
    assert torch.equal(ablated(model, "untrained-solver")(depth, None, size).depth, untrained)
    assert torch.equal(model(depth, None, size).depth, trained) and not torch.equal(trained, untrained)


def test_a_completer_has_no_solver():
    with pytest.raises(InputError, match="no solver"):
        ablated(build_model("dcga-lite", {}), "no-solver")
