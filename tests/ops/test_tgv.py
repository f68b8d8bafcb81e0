import pytest
import torch
from torch.testing import assert_close

from depthloom.ops.tgv import Edges, apply_tensor, divergence, gradient, nagel_enkelmann, tgv

BETA, GAMMA = torch.tensor(9.0), torch.tensor(0.85)


def problem(height, width, steps, dtype=torch.float32, batch=2):
    """Sized so that both duals lie inside their unit balls in some pixels, and on them in others."""
    torch.manual_seed(0)
    g, weight = 4 * torch.rand(2, batch, 1, height, width, dtype=dtype)
    h, k = nagel_enkelmann(0.1 * torch.randn(batch, 2, height, width, dtype=dtype), BETA, GAMMA)
    rates = (0.5 + torch.rand(steps, 7, dtype=dtype)) * torch.tensor([0.4, 2, 0.25, 0.1, 0.2, 0.2, 0.7])
    return g, h, k, rates, weight * (weight > 1)


def value_and_gradients(solve, *inputs):
    g, h, k, *rest = inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    u = solve(g, Edges(h, k), *rest)
    direction = torch.randn(u.shape, generator=torch.Generator().manual_seed(1))
    return u, *torch.autograd.grad(u, inputs, direction)


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (4, 1), (6, 7)])
@pytest.mark.parametrize("channels", [1, 2])
def test_divergence_is_minus_the_adjoint_of_the_gradient(size, channels):
    torch.manual_seed(0)
    maps, field = torch.randn(2, channels, *size).double(), torch.randn(2, 2 * channels, *size).double()
    assert_close((gradient(maps) * field).sum(), -(maps * divergence(field)).sum())


def test_a_plane_costs_nothing_away_from_the_border_once_v_is_its_slope():
    plane = (0.5 * torch.arange(7) - 2 * torch.arange(6)[:, None]).expand(2, 1, 6, 7)
    slope = torch.tensor([0.5, -2]).view(1, 2, 1, 1).expand(2, 2, 6, 7)
    first_order = apply_tensor(Edges(*problem(6, 7, 1)[1:3]), gradient(plane) - slope).norm(dim=1)
    assert not first_order[:, :-1, :-1].any()
    assert first_order[:, -1].all()
    assert not gradient(slope).any()


def test_the_tensor_damps_across_an_edge_and_not_along_it():
    h = problem(6, 7, 1, torch.float64)[1]
    edges, along = nagel_enkelmann(h, BETA, GAMMA), torch.stack((-h[:, 1], h[:, 0]), 1)
    assert_close(apply_tensor(edges, h), h * torch.exp(-BETA * h.norm(dim=1, keepdim=True) ** GAMMA))
    assert_close(apply_tensor(edges, along), along)


@pytest.mark.parametrize("length", [0, 1e-30, 1e-7])
def test_the_tensor_goes_to_the_identity_with_h(length):
    field = problem(6, 7, 1)[1]
    assert_close(apply_tensor(nagel_enkelmann(torch.full_like(field, length), BETA, GAMMA), field), field)


@pytest.mark.parametrize("size", [(1, 1), (1, 16), (9, 1), (3, 17), (21, 32), (14, 47)])
@pytest.mark.parametrize("steps", [1, 6])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fused_solver_gives_the_plain_values_and_gradients(size, steps, weighted):
    inputs = problem(*size, steps)[: 4 + weighted]
    fused = value_and_gradients(tgv, *inputs)
    assert fused[0].grad_fn.name() == "_SolveBackward"
    assert_close(fused, value_and_gradients(tgv.__wrapped__, *inputs), atol=1e-4, rtol=1e-4)


def test_mismatched_shapes_are_refused():
    g, h, k, rates, weight = problem(6, 7, 1)
    with pytest.raises(ValueError, match="weight has shape"):
        tgv(g, Edges(h, k), rates, weight[:1])
