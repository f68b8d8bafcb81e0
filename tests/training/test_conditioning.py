import copy

import narrow
import pytest
import torch
import trees
from torch import nn

from depthloom.captures.inputs import Inputs
from depthloom.nn.unet import Residual
from depthloom.training import loop
from depthloom.training.learner import Learner
from depthloom.training.muon import Muon
from depthloom.training.plan import Start, make_plan
from depthloom.training.reshaping import record_activations, soften


def test_softening_revives_saturated_units_and_changes_the_answer_little():
    torch.manual_seed(0)
    block, given = Residual(8, bounded=True), torch.randn(8, 8, 12, 12)
    block.first.weight.data *= 50
    before = block(given) - given

    def live():
        return ((block.first(given) - 3).abs() < 3).float().mean()

    assert live() < 0.05
    soften(block, record_activations(block, block, [given]), 4)
    assert live() > 0.4
    assert (block(given) - given - before).std() < 0.45 * before.std()


@pytest.mark.parametrize(("bounded", "gain"), [(True, 1), (False, 50)])
def test_softening_leaves_healthy_and_uncapped_units_alone(bounded, gain):
    torch.manual_seed(0)
    block, given = Residual(8, bounded), torch.randn(8, 8, 12, 12)
    block.first.weight.data *= gain
    before = block(given)
    soften(block, record_activations(block, block, [given]), 4)
    torch.testing.assert_close(block(given), before, atol=1e-4, rtol=0)


def test_whitened_steps_learn_the_same_whatever_the_inputs_offset_and_scale():
    torch.manual_seed(0)
    given, plain = torch.randn(8, 8, 12, 12), nn.Conv2d(8, 4, 3)
    wanted, moved = nn.Conv2d(8, 4, 3)(given).detach(), copy.deepcopy(plain)
    moved.weight.data /= 10
    moved.bias.data -= 20 * moved.weight.data.sum((1, 2, 3))

    def error_after_training(layer, inputs):
        optimiser = Muon(layer, 0.02, 0, record_activations(layer, layer, [inputs]), 0.1)
        for _ in range(30):
            optimiser.zero_grad()
            (error := (layer(inputs) - wanted).square().mean()).backward()
            optimiser.step()
        return error.item()

    before, after = (plain(given) - wanted).square().mean(), error_after_training(plain, given)
    assert after < 0.6 * before
    assert error_after_training(moved, 10 * given + 20) == pytest.approx(after, rel=0.02)


def test_whitened_steps_train_layers_with_one_input_channel_or_no_bias():
    torch.manual_seed(0)
    given, model = torch.randn(8, 1, 12, 12), nn.Sequential(nn.Conv2d(1, 4, 3), nn.Conv2d(4, 2, 1, bias=False))
    optimiser = Muon(model, 0.02, 0, record_activations(model, model, [given]), 0.1)
    before = copy.deepcopy(model)
    model(given).square().mean().backward()
    optimiser.step()
    assert model(given).square().mean() < before(given).square().mean()
    assert not any(map(torch.equal, model.parameters(), before.parameters()))


def test_a_softened_whitened_and_pooled_run_resumes_to_the_same_bytes(tmp_path, monkeypatch):
    options = {"sources": {"middlebury": 1}, "optimiser": "whitened", "soften": 4, "pooled": True, "validate_every": 1}
    recipe = narrow.recipe("dcga-nano", -1, teacher=None, reshape=False, **options)
    data = trees.sources(tmp_path / "data")
    narrow.train(recipe, data, tmp_path / "whole", "dcga-nano")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        step = Learner.step
        patch.setattr(Learner, "step", lambda self, batch, index: 1 / 0 if index else step(self, batch, index))
        narrow.train(recipe, data, tmp_path / "broken", "dcga-nano")
    narrow.train(recipe, data, tmp_path / "broken", "dcga-nano")
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "broken")}) == 1


def test_pooled_weights_are_the_mean_of_the_first_and_those_at_each_validation(tmp_path):
    options = {"sources": {"middlebury": 1}, "steps": 3, "validate_every": 2, "average": 0, "warmup": 0}
    data = Inputs(trees.sources(tmp_path))
    plan = make_plan(narrow.recipe("dcga-nano", teacher=None, pooled=True, **options), data, Start())
    learner = Learner(plan, loop.make_accelerator(True, tmp_path))
    weights = [learner.model.trunk.grow.weight.clone()]
    for step, batch in enumerate(learner.batches(range(3))):
        learner.step(batch, step)
        weights.append(learner.model.trunk.grow.weight.clone())
    assert (weights[3] - weights[0]).abs().max() > 1e-3
    torch.testing.assert_close(learner.kept.trunk.grow.weight, (weights[0] + weights[2] + weights[3]) / 3)
