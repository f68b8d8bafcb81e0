"""Stages run in order, and a saved run resumes by its own recipe whatever its names have come to mean."""

import itertools
import json
import shutil

import narrow
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from depthloom import InputError, load_model
from depthloom.models.checkpoint import build_model, save_model
from depthloom.models.stored import read_card
from depthloom.training import loop, recipe, run_folder
from depthloom.training.learner import Learner
from depthloom.training.plan import Start, make_plan

TWO_STAGES = """
model: atgv
config: {layers: 3, width: 8}
objective: atgv
sources: {blocks: 1}
crop: [16, 16]
batch: 2
steps: 2
rate: 0.01
validate_every: 1
validation_samples: 2
stages: [{solver_from: 1}, {seed: 1, optimiser: whitened}]
"""


@pytest.fixture(autouse=True)
def shipped(tmp_path, monkeypatch):
    """The file of the shipped recipe `two`."""
    folder = shutil.copytree(recipe.RECIPES, tmp_path / "recipes")
    monkeypatch.setattr(recipe, "RECIPES", folder)
    monkeypatch.chdir(tmp_path)
    (path := folder / "two.yaml").write_text(TWO_STAGES)
    return path


def train(name, run, start=None, steps=None, seed=None):
    return loop.train_stages(str(name), None, run, Start(start and str(start)), steps, seed, cpu=True)[1]


def interrupt():
    raise KeyboardInterrupt


def stopped(name, run, steps_done, *arguments, **options):
    step, count = Learner.step, itertools.count()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", lambda *given: step(*given) if next(count) < steps_done else interrupt())
        train(name, run, *arguments, **options)


def steps_of(run):
    return [each["recipe"]["steps"] for each in read_card(run / "model.safetensors")["runs"]]


def test_each_stage_starts_from_the_one_before_and_they_share_the_steps(tmp_path):
    last = train("two", tmp_path / "run", steps=5)
    first = read_card(tmp_path / "run/stage-1/model.safetensors")
    assert steps_of(tmp_path / "run") == [2, 3] and last.first_error is not None
    assert read_card(tmp_path / "run/model.safetensors")["runs"][0]["recipe"] == first["recipe"]


def test_a_mistake_in_the_last_stage_is_refused_before_the_first_is_run(shipped, tmp_path):
    shipped.write_text(TWO_STAGES.replace("seed: 1", "sources: {block: 1}"))
    with pytest.raises(InputError, match="did you mean 'blocks'"):
        train("two", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_given_weights_stand_in_for_the_earlier_stages(tmp_path):
    save_model(build_model("atgv", {"layers": 3, "width": 8}), start := tmp_path / "start.safetensors")
    last = train("two", tmp_path / "run", start, steps=3)
    assert last.step == 3 and not (tmp_path / "run/stage-1").exists()


@pytest.mark.parametrize("steps_done", [1, 2, 3])
def test_a_run_ends_on_the_same_weights_after_its_recipe_has_changed_or_gone(steps_done, shipped, tmp_path):
    train("two", tmp_path / "whole")
    stopped("two", tmp_path / "broken", steps_done)
    shipped.write_text(TWO_STAGES.replace("0.01", "0.5")) if steps_done % 2 else shipped.unlink()
    train("two", tmp_path / "broken")
    whole, broken = ((tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "broken"))
    assert whole == broken


def test_a_run_ends_on_the_same_weights_after_its_start_has_changed(tmp_path):
    save_model(build_model("atgv", {"layers": 3, "width": 8}), start := tmp_path / "start.safetensors")
    train("two", tmp_path / "whole", start)
    stopped("two", tmp_path / "broken", 1, start)
    save_model(build_model("atgv", {"layers": 4, "width": 16}), start)
    train("two", tmp_path / "broken", start)
    torch.testing.assert_close(
        *(load_file(tmp_path / run / "model.safetensors") for run in ("whole", "broken")), rtol=0, atol=0
    )


def test_another_command_or_a_change_to_the_users_own_file_is_refused(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("extends: two\nrate: 0.02\nsteps: 9\n")
    run = tmp_path / "run"
    saved = train(mine, run, steps=1)
    assert train(mine, run) == train(mine, run, steps=1) == saved
    for name, options, cause in (
        ("atgv", {}, "recipe"),
        (mine, {"steps": 2}, "steps"),
        (mine, {"seed": 4}, "seed"),
        (mine, {"start": "atgv"}, "starting weights"),
    ):
        with pytest.raises(InputError, match=f"differs in its {cause}"):
            train(name, run, **options)
    for line, cause in (("rate: 0.03", "rate"), ("config: {width: 16}", "config")):
        mine.write_text(f"extends: two\n{line}\n")
        with pytest.raises(InputError, match=f"differs in its {cause}"):
            train(mine, run)


def as_first_released(state):
    """Rewrite a saved run as format 1 began: with a digest of its start, and without all that has been added."""
    with safe_open(state, "pt") as stored:
        card, tensors = json.loads(stored.metadata()[run_folder.METADATA_KEY]), load_file(state)
    card = {key: card[key] for key in ("format", "identity", "progress")}
    for key in ("start", "teacher", "reuse", "echo", "reshape", "sensors", "spoilers"):
        del card["identity"][key]
    for key in ("sky", "propagation", "cell_hidden", "quarter_hidden", "hidden"):
        del card["identity"]["config"][key]
    card["identity"]["starting weights"] = 64 * "0"
    tensors = {key: value for key, value in tensors.items() if not key.startswith("whitening")}
    metadata = json.dumps(card | {"checksum": run_folder._checksum(card, tensors)})
    save_file(tensors, state, {run_folder.METADATA_KEY: metadata})


@pytest.mark.parametrize(("name", "start"), [("dcga-lite", "dcga-lite"), ("a-retired-name", None)])
def test_a_run_of_the_first_release_resumes_with_its_own_shape(name, start, tmp_path, monkeypatch):
    earlier = narrow.recipe("dcga-lite-short", sources={"rooms": 1}, optimiser="whitened", validate_every=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_report", lambda *_: interrupt())
        narrow.train(earlier, None, tmp_path / "run")
    as_first_released(tmp_path / "run/state.safetensors")
    with pytest.raises(InputError, match="differs in its steps"):
        train(name, tmp_path / "run", start, steps=7)
    assert train(name, tmp_path / "run", start, steps=2).step == 2
    assert not load_model(tmp_path / "run/model.safetensors").config.sky


def test_the_dcga_lite_recipe_carries_on_from_weights_of_another_shape(tmp_path, capsys):
    earlier, last = build_model("dcga-lite", {}), narrow.recipe("dcga-lite", -1, sources={"rooms": 1})
    save_model(earlier, path := tmp_path / "earlier.safetensors")
    assert make_plan(last, None, Start(str(path))).model.config == earlier.config
    assert "keep their own shape" in capsys.readouterr().err
    with pytest.raises(InputError, match="has steps 5"):
        make_plan(
            narrow.recipe("dcga-lite", sources={"rooms": 1}, config=last.config | {"steps": 5}), None, Start(str(path))
        )
