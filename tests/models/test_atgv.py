import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from depthloom.errors import InputError
from depthloom.models.atgv import Atgv, AtgvConfig
from depthloom.ops.tgv import gradient


@pytest.fixture
def narrow():
    torch.manual_seed(0)
    return Atgv(AtgvConfig(width=16, steps=3))


@pytest.fixture
def step_edge():
    truth = torch.full((1, 1, 16, 24), 80.0)
    truth[..., 5:, 10:] = 140
    return functional.avg_pool2d(truth, 4), truth


def test_the_default_is_the_papers_network():
    model = Atgv(AtgvConfig())
    assert [layer.kernel_size for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)] == [(3, 3)] * 10
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(0.3e6, rel=0.02)


def test_the_untrained_network_upsamples_bilinearly(narrow, step_edge):
    low, _ = step_edge
    g, h = narrow.estimate(low, (16, 24))
    assert_close(g, functional.interpolate(low, scale_factor=4, mode="bilinear"))
    assert_close(h, torch.zeros(1, 2, 16, 24))


def test_both_training_stages_sharpen_an_edge_and_reach_every_weight(narrow, step_edge):
    low, truth = step_edge
    start = functional.mse_loss(narrow(low, None, (16, 24)).depth, truth)
    optimiser = torch.optim.Adam(narrow.parameters(), 2e-3)
    for _ in range(40):
        g, h = narrow.estimate(low, (16, 24))
        (functional.mse_loss(g, truth) + functional.mse_loss(h, gradient(truth))).backward()
        optimiser.step()
        optimiser.zero_grad()
    error = functional.mse_loss(narrow(low, None, (16, 24)).depth, truth)
    error.backward()
    assert error < start / 2
    assert [name for name, parameter in narrow.named_parameters() if not parameter.grad.any()] == []


def test_one_pixel_gives_positive_depth_and_no_uncertainty(narrow):
    pixel = torch.full((1, 1, 1, 1), 5.0)
    narrow.check_input(pixel, None, (4, 4))
    narrow.heads.bias.data.fill_(-1)
    prediction = narrow(pixel, None, (4, 4))
    assert prediction.depth.shape == (1, 1, 4, 4)
    assert (prediction.depth > 0).all()
    assert prediction.uncertainty is None


@pytest.mark.parametrize(
    ("value", "size", "cause"), [(90, (8, 12), "×4, to 24×16"), (3000, (16, 24), "3000"), (0, (16, 24), "holes")]
)
def test_input_beyond_the_papers_limits_is_refused(narrow, step_edge, value, size, cause):
    low, _ = step_edge
    low[..., 0, 0] = value
    with pytest.raises(InputError, match=f"{cause}.*atgv-lite"):
        narrow.check_input(low, None, size)


@pytest.mark.parametrize("change", [{"factor": 0}, {"steps": 0}, {"layers": 1}, {"width": 7}])
def test_an_impossible_config_is_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        AtgvConfig(**change)
