import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import batch_gradients
import narrow
import numpy as np
import pytest
import torch
import trees
from narrow import train
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from depthloom import InputError, complete, load_model
from depthloom.captures.inputs import Inputs
from depthloom.evaluation.benchmark import Benchmark, open_dataset
from depthloom.evaluation.methods import Method
from depthloom.evaluation.protocols import find_protocol
from depthloom.evaluation.scoring import evaluate
from depthloom.inference.predictor import Predictor
from depthloom.models.checkpoint import save_model
from depthloom.models.stored import read_card
from depthloom.training import loop
from depthloom.training.learner import Learner
from depthloom.training.plan import OBJECTIVES

TINY_ATGV = narrow.recipe("atgv-paper-cnn", steps=4, validate_every=2, crop=(16, 16), solver_from=0.75)


@pytest.fixture(scope="module")
def kitti(tmp_path_factory):
    return trees.kitti(tmp_path_factory.mktemp("kitti"))


def contents(run):
    return {path.name: path.read_bytes() for path in run.glob("*.safetensors")}


def stop_at(monkeypatch, owner, method, when):
    original = getattr(owner, method)

    def stopping(*arguments, **named):
        if when(*arguments):
            raise KeyboardInterrupt
        return original(*arguments, **named)

    monkeypatch.setattr(owner, method, stopping)


@pytest.mark.parametrize("name", ["dcga-kitti-4", "dcga-kitti-plain", "dcga-nyu"])
def test_a_paper_recipe_validates_as_the_evaluator_scores(name, kitti, tmp_path):
    root, recipe = trees.nyu(tmp_path / "nyu") if "nyu" in name else kitti, narrow.recipe(name, steps=1)
    progress = train(recipe, root, tmp_path)
    model, dataset = load_model(tmp_path / "model.safetensors"), open_dataset(Inputs(root))
    protocol = find_protocol(recipe.protocol, dataset.entries[0].load())
    (outcome,) = evaluate(
        Benchmark(dataset, protocol), [Method("trained", Predictor("complete", model).predict)]
    ).settings
    assert outcome.means()["trained"]["rmse"] == pytest.approx(progress.error, rel=1e-4)
    assert model.config.galerkin == ("plain" not in name)


def test_only_the_second_stage_of_atgv_trains_the_solver(tmp_path):
    first, second = (tmp_path / stage / "model.safetensors" for stage in ("first", "second"))
    train(narrow.recipe("atgv-paper-cnn"), None, first.parent)
    train(narrow.recipe("atgv-paper-joint", rate=0.1), None, second.parent, str(first))
    network, joint = load_model(first), load_model(second)
    untrained = type(network)(network.config)
    assert network.heads.weight.any()
    assert torch.equal(network.solver.log_step_sizes, untrained.solver.log_step_sizes)
    assert not torch.equal(joint.solver.log_step_sizes, untrained.solver.log_step_sizes)


def test_finetuning_without_truth_teaches_a_model_the_held_out_points(tmp_path):
    config = {"cell_width": 24, "widths": (16, 16), "down": (1, 1), "up": (1, 1)}
    recipe = narrow.recipe("finetune", model="dcga-lite", config=config, validation_samples=8)
    root = trees.plain(tmp_path / "data", frames=4, truth=False)
    before = train(replace(recipe, steps=1, rate=1e-9), root, tmp_path / "before")
    after = train(replace(recipe, steps=40, rate=0.01), root, tmp_path / "after")
    assert after.error < 0.9 * before.error


def test_finetuning_resumes_without_its_start_and_saves_no_bolder_an_uncertainty(tmp_path, monkeypatch):
    recipe = narrow.recipe("finetune", steps=2, validate_every=1, average=0.0)
    root, start, (image, truth) = tmp_path / "data", tmp_path / "start.safetensors", trees.scene(0)
    for number in range(4):  # so noisy that no short run can expect its errors
        trees.save(root / f"image/{number}.png", image)
        trees.save(
            root / f"depth/{number}.png", truth * np.random.default_rng(number).uniform(0.9, 1.1, truth.shape), 1000
        )
    bold = load_model("dcga-nano")
    bold.scale_uncertainty(0.02)
    save_model(bold, start)
    train(recipe, root, tmp_path / "whole", start)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, loop, "_write_weights", lambda _, __, progress: progress.step == 1)
        train(recipe, root, tmp_path / "broken", start)
    start.unlink()
    train(recipe, root, tmp_path / "broken", start)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")
    sparse, saved = trees.sparse(truth), tmp_path / "whole/model.safetensors"
    before, after = (np.median(complete(sparse, model=each).uncertainty) for each in (bold, saved))
    assert after > 1.2 * before


def test_a_killed_run_resumes_to_the_same_bytes(kitti, tmp_path, monkeypatch):
    """With batch statistics, dropped paths, AdamW and a moving average, and killed halfway through a save."""
    changes = {"steps": 4, "validate_every": 2, "average": 0.9, "config": narrow.DCGA | {"drop_path": 0.5}}
    write = Path.write_bytes

    def write_or_die(path, content):
        """A copy of the folder is what a kill would leave, since nothing in it is cleaned up."""
        dies = (tmp_path / "killed/best.safetensors").exists()
        write(path, content[:100] if dies else content)
        if dies:
            shutil.copytree(tmp_path / "killed", tmp_path / "broken")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "write_bytes", write_or_die)
        train(narrow.recipe("dcga-kitti-16", **changes), kitti, tmp_path / "killed")
    assert read_card(tmp_path / "broken/model.safetensors")["scores"]["step"] == 2
    assert len(list((tmp_path / "broken").glob(".*"))) == 1
    for run in ("broken", "whole"):
        train(narrow.recipe("dcga-kitti-16", **changes), kitti, tmp_path / run)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")
    assert len(contents(tmp_path / "whole")) == 3

    curves = EventAccumulator(str(tmp_path / "broken/tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("train/loss")] == [1, 2, 3, 4]
    assert [event.step for event in curves.Scalars("validation/error")] == [2, 4]


@pytest.mark.parametrize("optimiser", ["muon", "sgd", "whitened"])
def test_a_run_stopped_between_its_state_and_its_weights_resumes_exactly(optimiser, tmp_path, monkeypatch):
    recipe = replace(TINY_ATGV, optimiser=optimiser)
    train(recipe, None, tmp_path / "whole")
    for step in (2, 4):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            stop_at(patch, loop, "_write_weights", lambda _, __, progress, step=step: progress.step == step)
            train(recipe, None, tmp_path / "broken")
    train(recipe, None, tmp_path / "broken")
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_workers_change_nothing(kitti, tmp_path):
    for workers in (0, 1):
        train(narrow.recipe("dcga-kitti-64"), kitti, tmp_path / str(workers), workers=workers)
    assert contents(tmp_path / "0") == contents(tmp_path / "1")


def test_two_processes_give_the_gradients_and_the_score_of_one_through_two_stages(kitti, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", batch_gradients.__file__, kitti, tmp_path]
    finished = subprocess.run(launch, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert finished.returncode == 0, finished.stderr
    alone, own_samples = batch_gradients.gradients(kitti, tmp_path)
    assert own_samples == 4
    torch.testing.assert_close(load_file(tmp_path / "gradients.safetensors"), alone, rtol=1e-3, atol=1e-5)
    error = batch_gradients.two_stages(kitti, tmp_path / "alone").error
    assert read_card(tmp_path / "run/model.safetensors")["scores"]["validation_error"] == pytest.approx(error, rel=1e-4)


def test_the_best_weights_outlast_a_worse_validation(tmp_path, monkeypatch):
    errors = iter((3.0, 1.0, 2.0))
    monkeypatch.setattr(Learner, "validate", lambda self, step: next(errors))
    train(replace(TINY_ATGV, steps=3, validate_every=1), None, tmp_path)
    assert read_card(tmp_path / "best.safetensors")["scores"] == {"step": 2, "validation_error": 1.0}
    assert read_card(tmp_path / "model.safetensors")["scores"] == {"step": 3, "validation_error": 2.0}


@pytest.mark.parametrize(
    ("what", "spoil"), [("loss", lambda loss: loss * torch.nan), ("gradient", lambda loss: (0 * loss).sqrt())]
)
def test_what_is_not_finite_stops_the_run_and_spares_its_last_save(what, spoil, tmp_path, monkeypatch):
    objective, saved = OBJECTIVES["atgv"], {}

    def loss(model, batch, options):
        losses = objective.loss(model, batch, options)
        if options.with_solver and model.training:  # the last step
            saved.update(contents(tmp_path))
            losses["loss"] = spoil(losses["loss"])
        return losses

    monkeypatch.setitem(OBJECTIVES, "atgv", objective._replace(loss=loss))
    with pytest.raises(InputError, match=f"the {what} is not finite at step 4"):
        train(TINY_ATGV, None, tmp_path)
    assert len(saved) == 3 and contents(tmp_path) == saved


def later_format(path):
    with safe_open(path, "pt") as stored:
        card = json.loads(stored.metadata()["depthloom-run"])
    save_file({"later": torch.zeros(1)}, path, {"depthloom-run": json.dumps(card | {"format": 2})})


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: os.truncate(path, path.stat().st_size // 2), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3] + b"bad"), "checksum"),
        (lambda path: torch.save({}, path), "is damaged"),
        (later_format, "later release"),
        (Path.unlink, "model.safetensors exists.*Write somewhere else"),
    ],
)
def test_a_damaged_state_is_named_and_nothing_is_written(harm, cause, tmp_path):
    train(TINY_ATGV, None, tmp_path)
    harm(tmp_path / "state.safetensors")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=cause):
        train(TINY_ATGV, None, tmp_path)
    assert contents(tmp_path) == before


def test_another_run_may_not_take_over_a_folder(tmp_path):
    train(TINY_ATGV, None, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="differs in its rate"):
        train(replace(TINY_ATGV, rate=0.5), None, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_run_never_replaces_the_weights_that_it_starts_from(link, tmp_path):
    train(replace(TINY_ATGV, steps=1), None, tmp_path / "run")
    link(start := tmp_path / "start.safetensors", tmp_path / "run/best.safetensors")
    before = contents(tmp_path / "run")
    with pytest.raises(InputError, match=r"best\.safetensors is also an input"):
        train(replace(TINY_ATGV, steps=1), None, tmp_path / "run", start)
    assert contents(tmp_path / "run") == before
