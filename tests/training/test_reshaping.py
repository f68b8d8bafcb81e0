from dataclasses import replace

import narrow
import pytest
import torch
import trees
from torch.utils.data import default_collate

from depthloom import InputError, load_model
from depthloom.captures.inputs import Inputs
from depthloom.models.checkpoint import build_model, save_model
from depthloom.models.stored import read_card
from depthloom.training.losses import LossOptions, completion_loss
from depthloom.training.plan import Start, make_plan

SMALL = {"galerkin": False, "widths": (16, 16, 16), "down": (1, 1, 1), "up": (1, 1, 1), "sky": False}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return trees.sources(tmp_path_factory.mktemp("sources"))


def wasteful(folder):
    """Its finest block has each of 24 units twice, and its last coarse one adds only a constant."""
    torch.manual_seed(0)
    model = build_model("dcga-lite", SMALL).requires_grad_(False)
    fine, coarse = model.trunk.refine, model.trunk.backbone.decoders[0][0]
    fine.first.weight[24:], fine.first.bias[:] = fine.first.weight[:24], 1
    fine.second.weight *= 5
    coarse.first.bias[:], coarse.second.bias[:] = -1000, 2
    save_model(model, path := folder / "wasteful.safetensors")
    return path


def recipe(**config):
    return narrow.recipe("dcga-lite-short", reshape=True, config=config, sources={"middlebury": 1, "photos": 1})


def first_batch(plan):
    return default_collate([plan.samples(*divmod(index, 2)) for index in range(8)])


def output_of(layer, model, batch):
    outputs = []
    with layer.register_forward_hook(lambda *call: outputs.append(call[2].detach())):
        completion_loss(model, batch, LossOptions())
    return outputs[0]


@pytest.mark.parametrize(
    ("config", "is_lossless"),
    [
        ({"cell_hidden": 24}, True),
        ({"cell_hidden": 64}, True),
        ({"up": (0, 1, 1)}, True),
        ({"down": (1, 2, 1), "hidden": (24, 24, 24)}, True),
        ({"cell_hidden": 4}, False),
    ],
)
def test_another_shape_answers_alike_unless_it_lacks_the_room(config, is_lossless, data, tmp_path):
    old = load_model(path := wasteful(tmp_path))
    plan = make_plan(recipe(**config), Inputs(data), Start(str(path)))
    assert plan.model.config == replace(old.config, **config)
    was, now = (output_of(model.trunk.refine, model, first_batch(plan)) for model in (old, plan.model))
    assert ((now - was).square().mean() < 0.01 * was.var((0, 2, 3)).mean()) == is_lossless


def test_dead_units_come_back_to_life_unread(data, tmp_path):
    plan = make_plan(recipe(), Inputs(data), Start(str(wasteful(tmp_path))))
    block = plan.model.trunk.backbone.decoders[0][0]
    on = (output_of(block.first, plan.model, first_batch(plan)) > 0).float().mean((0, 2, 3))
    assert on.min() > 0.15 and on.max() < 0.85 and not block.second.weight.any()


def test_a_new_sky_head_starts_from_the_labels(data, tmp_path):
    plan = make_plan(recipe(sky=True), Inputs(data), Start(str(wasteful(tmp_path))))
    logits = output_of(plan.model.trunk.sky_head, plan.model, batch := first_batch(plan))[:, :1]
    is_sky = batch["sky"][..., ::2, ::2] == 1
    assert logits[is_sky].mean() > logits[~is_sky].mean() + 0.5


def test_a_reshaped_run_records_its_shape_and_can_be_repeated(data, tmp_path):
    wanted, path = replace(recipe(hidden=(8, 8, 8), sky=True), optimiser="whitened"), str(wasteful(tmp_path))
    first, second = (narrow.train(wanted, data, tmp_path / name, path) for name in "ab")
    assert first == second == narrow.train(wanted, data, tmp_path / "a", path)
    assert load_model(tmp_path / "a/model.safetensors").config.hidden == (8, 8, 8)
    assert read_card(tmp_path / "a/model.safetensors")["runs"][-1]["recipe"]["config"]["hidden"] == [8, 8, 8]


def test_what_cannot_be_reshaped_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="reshape changes only"):
        make_plan(recipe(cell_width=32), Inputs(data), Start(str(wasteful(tmp_path))))
    with pytest.raises(InputError, match="--from"):
        make_plan(recipe(), Inputs(data), Start())
