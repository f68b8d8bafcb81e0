"""Every shipped recipe runs, and the shipped weights say which ones made them."""

import dataclasses
import json
import shutil
from dataclasses import replace

import narrow
import pytest
import torch
import trees

from depthloom import InputError
from depthloom.captures.inputs import Inputs
from depthloom.models import shipped_names, weights_path
from depthloom.models.checkpoint import classes
from depthloom.models.stored import read_card
from depthloom.training import loop
from depthloom.training.learner import Learner
from depthloom.training.plan import Start, make_plan
from depthloom.training.recipe import RECIPES, read_stages

FROM = {"finetune": "dcga-lite", "atgv-paper-joint": "atgv-cnn"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    makers = {"sources": trees.sources, "kitti": trees.kitti, "nyu": trees.nyu, "finetune": trees.plain}
    return {name: make(tmp_path_factory.mktemp(name)) for name, make in makers.items()}


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.yaml")))
def test_a_recipe_draws_from_each_of_its_sources_and_takes_a_step(name, data, random_dinov2, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    recipe = narrow.recipe(name)
    root = Inputs(data[next((kind for kind in data if kind in name), "nyu" if "narrow" in name else "sources")])
    start = Start(FROM.get(name))
    planned = make_plan(recipe, root, start)
    for source in recipe.sources:
        samples = planned.objective.samples(replace(planned.recipe, sources={source: 1}), root, False)
        assert samples(1, 1)["depth"].any()
    assert planned.recipe.sources == recipe.sources
    before = [weight.clone() for weight in planned.model.parameters()]
    learner = Learner(planned, loop.make_accelerator(True, tmp_path))
    (batch,) = learner.batches(range(1))
    learner.step(batch, 0)
    assert not all(map(torch.equal, before, planned.model.parameters()))


@pytest.mark.parametrize("model", [*shipped_names(), "dcga-street"])
def test_a_models_recipe_makes_its_shape_and_ends_with_the_run_that_made_its_weights(model):
    card, stages = read_card(weights_path(model)), read_stages(model)
    shipped, recorded = json.loads(json.dumps(dataclasses.asdict(stages[-1]))), card["recipe"]
    start = read_card(weights_path(stages[0].start))["config"] if stages[0].start else {}
    defaults = json.loads(json.dumps(dataclasses.asdict(classes(card["architecture"])[1]())))
    assert defaults | start | shipped["config"] == defaults | card["config"]
    assert all(recorded[key] == shipped[key] for key in recorded if key not in ("config", "start"))
    assert any("Non-commercial" in text for text in card["terms"]) == (model == "dcga-street")


def test_a_file_inherits_the_runs_and_terms_of_its_start_and_its_teacher(data, tmp_path):
    first, second, third = (tmp_path / name / "model.safetensors" for name in "abc")
    recipe = narrow.recipe("dcga-lite", steps=1)
    narrow.train(replace(recipe, sources={"kitti": 1}), data["sources"], first.parent)
    narrow.train(replace(recipe, sources={"rooms": 1}, teacher=str(first)), None, second.parent)
    narrow.train(narrow.recipe("finetune", steps=1), data["finetune"], third.parent, str(second))
    card = read_card(third)
    assert [run["recipe"]["sources"] for run in card["runs"]] == [{"kitti": 1}, {"rooms": 1}, {}]
    assert "KITTI" in card["terms"][0] and "their own terms" in card["terms"][1]


def test_a_recipe_says_which_optional_sources_it_goes_without(data, tmp_path, capsys):
    root = shutil.copytree(data["sources"], tmp_path / "data", ignore=shutil.ignore_patterns("photos", "camvid"))
    assert "photos" not in make_plan(narrow.recipe("dcga-lite"), Inputs(root), Start()).recipe.sources
    assert "no photos/train" in capsys.readouterr().err
    with pytest.raises(InputError, match="camvid/train"):
        make_plan(narrow.recipe("dcga-lite", sources={"camvid": 1}), Inputs(root), Start())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"spoilers": {"ghost": 0.1}}, "did you mean 'ghosts'"),
        ({"sensors": {"nyu": {"lidar": 1}}}, "'lidar' is no sensor for nyu"),
        ({"sensors": {"kitti": {"points": 1}}}, "'kitti' is no source that takes sensors"),
        ({"sensors": {"nyu": {"points": 0}}}, "all have the share 0"),
    ],
)
def test_a_mistaken_share_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(narrow.recipe("dcga-lite", sources={"rooms": 1}, **changes), None, Start())
