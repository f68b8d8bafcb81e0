import pytest
import torch

from depthloom import load_model
from depthloom.models.checkpoint import build_model
from depthloom.ops import dispatch
from depthloom.training.losses import LossOptions, completion_loss, upsampling_loss
from depthloom.training.muon import orthogonalised


def frame():
    torch.manual_seed(0)
    truth = 2 + (torch.arange(70) > 30) + 0.01 * torch.arange(66.0)[:, None] + 0.02 * torch.rand(2, 1, 66, 70)
    return truth, torch.rand(2, 3, 66, 70)


def test_dcga_lite_is_under_three_million_parameters():
    assert sum(parameter.numel() for parameter in load_model("dcga-lite").parameters()) < 3e6


@pytest.mark.parametrize("galerkin", [True, False])
def test_the_completion_loss_reaches_every_weight(galerkin):
    truth, image = frame()
    model = build_model("dcga-lite", {"galerkin": galerkin})
    batch = {"depth": truth * (torch.rand_like(truth) < 0.05), "truth": truth, "image": image}
    batch |= {"weight": torch.ones_like(truth), "sky": torch.zeros_like(truth), "metric": torch.full((2, 2), 0.3)}
    completion_loss(model, batch, LossOptions())["loss"].backward()
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.abs().sum() > 0] == []


def test_the_upsampling_loss_reaches_every_weight_and_the_solver():
    truth, image = frame()
    model = build_model("atgv-lite", {})
    upsampling_loss(model, {"depth": truth[..., ::3, ::3], "truth": truth, "image": image}, LossOptions())[
        "loss"
    ].backward()
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
def test_the_fused_path_is_the_plain_one(name, monkeypatch):
    truth, image = frame()
    model, holed = load_model(name), truth * (torch.rand_like(truth) < 0.4)
    inputs = (holed, image) if model.job == "complete" else (holed[..., ::2, ::3], image, (66, 70))
    with torch.no_grad():
        fused = model(*inputs)
        monkeypatch.setattr(dispatch, "is_traced", lambda: True)  # keeps Numba out, as on a GPU
        torch.testing.assert_close(fused[:2], model(*inputs)[:2], rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("shape", [(16, 70), (40, 9)])
def test_muon_evens_out_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert (left.T @ orthogonalised(matrix) @ right.T - torch.eye(min(shape))).abs().max() < 0.35
