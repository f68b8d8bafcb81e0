import json
from dataclasses import asdict, replace

import pytest
import torch

from depthloom import InputError
from depthloom.models.dcga import Dcga, DcgaConfig

NARROW = DcgaConfig(
    stem_width=16, widths=(8, 8, 8, 8, 10, 16), depths=(1,) * 6, decoder_widths=(8,) * 5, propagation_steps=2
)


def frame(height, width, batch=1):
    """A bright box before a sloping wall, with a twentieth of its depth measured."""
    truth = torch.linspace(3, 4, width).repeat(batch, 1, height, 1)
    truth[..., height // 4 : height // 2, width // 3 : width // 2] = 1.5
    image = (1.2 / truth).repeat(1, 3, 1, 1) + 0.05 * torch.rand(batch, 3, height, width)
    return truth * (torch.rand_like(truth) < 0.05), image, truth


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("galerkin", [True, False])
def test_has_the_published_size(galerkin):
    with torch.device("meta"):
        model = Dcga(DcgaConfig(galerkin=galerkin))
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(83.5e6, rel=0.02)
    assert galerkin == any("cross_attention" in name for name in model.state_dict())


@pytest.mark.parametrize("galerkin", [True, False])
def test_gradients_reach_every_weight_after_one_step(galerkin):
    # Wide enough that no channel gate's bottleneck is a single ReLU, which could start dead.
    wide = {"widths": (8, 8, 64, 64, 80, 64), "decoder_widths": (64, 32, 16, 16, 16)}
    model = Dcga(replace(NARROW, galerkin=galerkin, drop_path=0, **wide))
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    sparse, image, truth = frame(64, 64, batch=2)
    unreached = []
    for _ in range(2):
        optimiser.zero_grad()
        (model(sparse, image).depth - truth).square().mean().backward()
        unreached.append([name for name, weight in model.named_parameters() if not weight.grad.any()])
        optimiser.step()
    assert "guidance_head.output.weight" in unreached[0]  # behind the zero-initialised convolution
    assert unreached[1] == []


def test_a_narrow_network_overfits_one_frame():
    model = Dcga(NARROW)
    sparse, image, truth = frame(64, 64)
    optimiser = torch.optim.Adam(model.parameters(), 2e-2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-2, total_steps=70)
    for _ in range(70):
        optimiser.zero_grad()
        error = model(sparse, image).depth - truth
        (error.abs() + error.square()).mean().backward()
        optimiser.step()
        schedule.step()
    best_constant = (truth - truth.median()).abs().mean()
    assert error.abs().mean() < 0.2 * best_constant


@pytest.mark.parametrize("size", [(1, 1), (5, 70), (67, 93)])
def test_any_frame_size_gives_positive_depth(size):
    sparse, image, _ = frame(*size)
    with torch.no_grad():
        prediction = Dcga(NARROW).eval()(sparse, image)
    assert prediction.depth.shape == sparse.shape
    assert prediction.depth.isfinite().all() and (prediction.depth > 0).all()
    assert prediction.uncertainty is None


def test_depth_keeps_its_precision_under_autocast():
    model = Dcga(replace(NARROW, restore_measured=True)).eval()
    sparse, image, _ = frame(64, 64)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        depth = model(sparse, image).depth
    assert torch.equal(depth[sparse > 0], sparse[sparse > 0])


@torch.no_grad()
def test_it_runs_in_double():
    model, (sparse, image, _) = Dcga(NARROW).eval(), frame(32, 32)
    expected = model(sparse, image).depth.double()
    torch.testing.assert_close(model.double()(sparse.double(), image.double()).depth, expected, atol=1e-4, rtol=0)


def test_config_survives_json():
    assert DcgaConfig(**json.loads(json.dumps(asdict(NARROW)))) == NARROW


@pytest.mark.parametrize("change", [{"stem_width": 12}, {"depths": (1, 1)}, {"widths": (8,) * 6}, {"drop_path": 1}])
def test_an_impossible_config_names_its_field(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(NARROW, **change)


def test_a_missing_image_is_refused():
    with pytest.raises(InputError, match="needs an image"):
        Dcga(NARROW).check_input(torch.ones(1, 1, 4, 4), None, (4, 4))
