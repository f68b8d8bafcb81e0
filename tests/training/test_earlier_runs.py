"""Saved runs resume, and recipes still start, after a shipped name has come to stand for something else."""

import json
from dataclasses import replace

import narrow
import pytest
import trees
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from depthloom import InputError, load_model
from depthloom.models.checkpoint import build_model, read_card, save_model
from depthloom.training import earlier_runs, loop, plan, run_folder
from depthloom.training.plan import Start, make_plan
from depthloom.training.recipe import read_recipe


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    makers = {"sources": trees.sources, "finetune": trees.plain}
    return {name: make(tmp_path_factory.mktemp(name)) for name, make in makers.items()}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Weights of the shape that the dcga-lite recipe makes."""
    path = tmp_path_factory.mktemp("weights") / "earlier.safetensors"
    save_model(build_model("dcga-lite", read_recipe("dcga-lite").config), path)
    return path


def as_first_released(state):
    """Rewrite a saved run without the keys that recipes and configs have gained since."""
    with safe_open(state, "pt") as stored:
        card, tensors = json.loads(stored.metadata()[run_folder.METADATA_KEY]), load_file(state)
    del card["checksum"]
    for key in ("start", "teacher", "reuse", "echo", "reshape"):
        del card["identity"][key]
    for key in ("sky", "propagation", "cell_hidden", "quarter_hidden", "hidden"):
        del card["identity"]["config"][key]
    save_file(
        tensors, state, {run_folder.METADATA_KEY: json.dumps(card | {"checksum": run_folder._checksum(card, tensors)})}
    )


def test_a_run_of_the_earlier_dcga_lite_recipe_resumes_under_its_old_name(data, tmp_path):
    saved = loop.train(narrow.recipe("dcga-lite-cpu"), data["sources"], tmp_path, cpu=True)
    as_first_released(tmp_path / "state.safetensors")
    assert loop.train(narrow.recipe("dcga-lite"), data["sources"], tmp_path, cpu=True) == saved
    with pytest.raises(InputError, match="differs in its rate"):
        loop.train(narrow.recipe("dcga-lite", rate=0.5), data["sources"], tmp_path, cpu=True)


def test_fine_tuning_from_the_earlier_dcga_lite_weights_resumes(data, tmp_path, monkeypatch):
    earlier = tmp_path / "earlier.safetensors"
    save_model(build_model("dcga-lite", {}), earlier)
    monkeypatch.setattr(earlier_runs, "FIRST_DCGA_LITE", plan._digest(load_model(earlier)))
    saved = loop.train(narrow.recipe("finetune"), data["finetune"], tmp_path / "run", str(earlier), cpu=True)
    as_first_released(tmp_path / "run/state.safetensors")
    assert loop.train(narrow.recipe("finetune"), data["finetune"], tmp_path / "run", "dcga-lite", cpu=True) == saved


@pytest.mark.parametrize(("name", "keeps_weights"), [("finetune", True), ("finetune", False), ("dcga-street", True)])
def test_a_run_from_a_name_resumes_after_that_name_gets_weights_of_another_shape(
    name, keeps_weights, earlier, data, tmp_path, monkeypatch
):
    recipe, root = narrow.recipe(name, steps=1), data["finetune" if name == "finetune" else "sources"]
    saved = loop.train(recipe, root, tmp_path, str(earlier), cpu=True)
    runs = read_card(tmp_path / "model.safetensors")["runs"]
    with pytest.raises(InputError, match="starting weights"):
        loop.train(recipe, root, tmp_path, "dcga-nano", cpu=True)
    monkeypatch.setattr(earlier_runs, "SUPERSEDED", {("dcga-nano", plan._digest(load_model(earlier)))})
    if not keeps_weights:
        (tmp_path / "model.safetensors").unlink()
    assert loop.train(recipe, root, tmp_path, "dcga-nano", cpu=True) == saved
    assert not keeps_weights or read_card(tmp_path / "model.safetensors")["runs"] == runs


def test_a_dcga_vit_run_resumes_after_dcga_lite_gets_another_shape(random_dinov2, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    recipe, run = narrow.recipe("dcga-vit", steps=1, sources={"rooms": 1}), tmp_path / "run"
    save_model(earlier := build_model("dcga-lite", {}), path := tmp_path / "earlier.safetensors")
    saved = loop.train(recipe, None, run, str(path), cpu=True)
    monkeypatch.setattr(
        earlier_runs, "SUPERSEDED", {(name, plan._digest(earlier)) for name in ("dcga-lite", "dcga-nano")}
    )
    assert loop.train(recipe, None, run, cpu=True) == saved
    with pytest.raises(InputError, match="starting weights"):
        loop.train(recipe, None, run, "dcga-nano", cpu=True)


def test_a_run_resumes_after_its_teacher_gets_new_weights(earlier, tmp_path, monkeypatch, capsys):
    recipe = narrow.recipe("dcga-nano", steps=1, sources={"rooms": 1})
    with monkeypatch.context() as then:
        then.setattr(plan, "_teacher", lambda _: load_model(earlier))
        saved = loop.train(recipe, None, tmp_path, cpu=True)
    with pytest.raises(InputError, match="differs in its teacher's weights"):
        loop.train(recipe, None, tmp_path, cpu=True)
    monkeypatch.setattr(earlier_runs, "SUPERSEDED", {("dcga-lite", plan._digest(load_model(earlier)))})
    assert loop.train(recipe, None, tmp_path, cpu=True) == saved
    assert "they teach the rest" in capsys.readouterr().err


def test_a_run_from_the_earlier_upsampler_resumes_on_the_whole_frames_scale(tmp_path, monkeypatch):
    earlier, recipe = build_model("atgv-lite", {}), narrow.recipe("atgv-lite", sources={"blocks": 1}, steps=1)
    save_model(earlier, path := tmp_path / "earlier.safetensors")
    saved = loop.train(recipe, None, tmp_path / "run", str(path), cpu=True)
    monkeypatch.setattr(earlier_runs, "SUPERSEDED", {("atgv-lite", plan._digest(earlier))})
    assert loop.train(recipe, None, tmp_path / "run", "atgv-lite", cpu=True) == saved
    assert not load_model(tmp_path / "run/model.safetensors").config.local


def test_the_dcga_lite_recipe_still_carries_on_from_weights_of_the_earlier_shape(tmp_path, capsys):
    earlier, recipe = build_model("dcga-lite", {}), narrow.recipe("dcga-lite", sources={"rooms": 1})
    save_model(earlier, path := tmp_path / "earlier.safetensors")
    assert make_plan(recipe, None, Start(str(path))).model.config == earlier.config
    assert "keep their own shape" in capsys.readouterr().err
    with pytest.raises(InputError, match="has steps 5"):
        make_plan(replace(recipe, config=recipe.config | {"steps": 5}), None, Start(str(path)))
