"""Runs a recipe's stages in order. A resumed run uses its stored recipe, even if the shipped one has changed since."""

import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.utils import gather_object

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.io.atomic import remove_abandoned
from depthloom.models.checkpoint import save_model
from depthloom.pipeline import report
from depthloom.training.learner import Learner
from depthloom.training.plan import RANGE_SAMPLES, Start, find_objective, make_plan
from depthloom.training.recipe import Keys, Recipe, as_recipe, overridden, own_files, read_stages, stage_keys
from depthloom.training.run_folder import BEST, LAST, STATE, Progress, RunState, check_folder, read_run, refuse_changes


def train_stages(
    name: str, data: Inputs | None, run: Path, start: Start, steps: int | None, seed: int | None, **options: Any
) -> tuple[Recipe, Progress]:
    """Train each stage, saving the last in `run` and the others in `run`/stage-N. Returns the last stage's result.

    If `start` names trained weights, only the last stage runs. `steps` is the total for all the stages that run.
    """
    check_folder(run, ())  # refuse a bad output folder before any stage trains
    base, own = own_files(name)
    first = str(Path(start.model).resolve()) if start.model and Path(start.model).is_file() else start.model
    command = {"recipe": base, "starting weights": first, "steps": steps, "seed": seed}
    done, saved = _latest(run)
    if saved:
        # On resuming, an option may be omitted but not changed. Older state files store only `steps` and `seed`.
        given = {key: value for key, value in command.items() if value is not None}
        stored = {key: saved.identity[key] for key in ("steps", "seed") if key in given}
        command = saved.origin.get("command") or command | stored
        refuse_changes(run, command, given)
        stages = _stored(saved, stage_keys(own), command)
        saved.tensors.clear()  # `train` reads the state again, so free this copy
        print(f"resuming {run} after step {saved.progress.step}, by the recipe that it stored.", file=sys.stderr)
    else:
        stages = _scheduled(read_stages(name)[-1 if start.model else 0 :], steps, seed)
    for recipe in stages:
        find_objective(recipe)  # check every stage's recipe before hours of training
    for index, recipe in enumerate(stages):
        later = [asdict(stage) for stage in stages[index + 1 :]]
        folder = run / f"stage-{done + index + 1}" if later else run
        if later or done + index:
            print(f"stage {done + index + 1} of {done + len(stages)}", file=sys.stderr)
        progress = train(recipe, data, folder, start, {"command": command, "later": later}, **options)
        start = Start(str(folder / LAST))
    PartialState().destroy_process_group()  # after the last stage only: Accelerate cannot recreate the group
    return recipe, progress


def train(
    recipe: Recipe, data: Inputs | None, run: Path, start: Start, origin: Keys, cpu: bool = False, workers: int = 0
) -> Progress:
    """Train one stage, resuming from `run` if it was saved. `origin` (the command and later stages) is saved too."""
    accelerator, saved = make_accelerator(cpu, run), read_run(run)
    plan = make_plan(recipe, data, start, saved)
    weights = (start.model or recipe.start, start.resnet, start.pvt, recipe.teacher)
    check_folder(run, [*(Path(name) for name in weights if name and Path(name).is_file()), *plan.samples.paths])
    refuse_changes(run, saved.identity if saved else {}, plan.identity)
    recipe, learner, progress = plan.recipe, Learner(plan, accelerator), saved.progress if saved else Progress()
    if len(set(gather_object([progress.step]))) > 1:
        raise InputError(f"the machines see different states in {run}; put it on storage that they share.")
    if accelerator.is_main_process:
        remove_abandoned([run / name for name in (STATE, LAST, BEST)])
    if saved:
        learner.restore(saved.tensors)
        saved.tensors.clear()  # to free their memory
        _write_weights(learner, run, progress)  # a kill between saving the state and the weights leaves stale weights

    steps, began, losses = range(progress.step, recipe.steps), time.monotonic(), list[float]()
    # `purge_step` makes TensorBoard drop the steps logged after the last save, since they are about to be repeated.
    accelerator.init_trackers("tensorboard", init_kwargs={"tensorboard": {"purge_step": steps.start + bool(saved)}})
    with ExitStack() as stack, report.progress(len(steps)) as advance:
        for tracker in accelerator.trackers:
            stack.callback(tracker.finish)
        if not saved and (start.model or recipe.start):
            progress = Progress(error=(error := learner.validate(0)), first_error=error)
            _report(learner, progress, losses, began)
        for step, batch in zip(steps, learner.batches(steps, workers), strict=True):
            values, done = learner.step(batch, step) | {"rate": recipe.rate_at(step)}, step + 1
            accelerator.log({f"train/{name}": value for name, value in values.items()}, done)
            losses.append(values["loss"])
            advance()
            if recipe.validates_after(done):
                progress = progress.after(done, learner.validate(done))
                if accelerator.is_main_process:
                    RunState(plan.identity, progress, learner.state(), plan.about, origin).write(run)
                _write_weights(learner, run, progress)
                _report(learner, progress, losses, began)
                losses.clear()
    accelerator.wait_for_everyone()
    return progress


def make_accelerator(cpu: bool, run: Path) -> Accelerator:
    # Without cpu=True on a CPU-only machine, Accelerate makes each torchrun process do the whole run by itself.
    cpu = cpu or not (torch.cuda.is_available() or torch.backends.mps.is_available() or torch.xpu.is_available())
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # the solver is unused before `solver_from`
    return Accelerator(cpu=cpu, log_with="tensorboard", project_dir=str(run), kwargs_handlers=[unused])


def _scheduled(stages: list[Recipe], steps: int | None, seed: int | None) -> list[Recipe]:
    if steps:
        total = sum(stage.steps for stage in stages)
        earlier = [max(1, steps * stage.steps // max(total, 1)) for stage in stages[:-1]]
        counts = [*earlier, max(1, steps - sum(earlier))]
        stages = [replace(stage, steps=share) for stage, share in zip(stages, counts, strict=True)]
    if seed is not None:  # give each stage its own seed, or all stages would see the same samples
        stages = [replace(stage, seed=seed + len(stages) - 1 - index) for index, stage in enumerate(stages)]
    return stages


def _latest(run: Path) -> tuple[int, RunState | None]:
    """Find the latest saved stage. Returns the number of stages before it, and its state (None for a new run)."""
    earlier = next(number for number in count() if not (run / f"stage-{number + 1}" / STATE).is_file())
    if (last := read_run(run)) or not earlier:
        return earlier, last
    return earlier - 1, read_run(run / f"stage-{earlier}")


def _stored(saved: RunState, own: list[Keys], command: Keys) -> list[Recipe]:
    """Rebuild the remaining stages from `saved`, applying the user's recipe files (`own`) so that edits are noticed."""
    stages = [{key: value for key, value in saved.identity.items() if key in Recipe.__dataclass_fields__}]
    stages += saved.origin.get("later", [])
    own = [{}] * len(stages) + [{key: each[key] for key in each if command.get(key) is None} for each in own]
    return [as_recipe(overridden(*each)) for each in zip(stages, own[-len(stages) :], strict=True)]


def _write_weights(learner: Learner, run: Path, progress: Progress) -> None:
    if learner.accelerator.is_main_process:
        plan, scores = learner.plan, {"step": progress.step, "validation_error": progress.error}
        plan.set_ranges(model := learner.calibrated(), min(RANGE_SAMPLES, plan.validation.count))
        for name in (LAST, BEST) if progress.step == progress.best_step else (LAST,):
            save_model(model, run / name, scores=scores, recipe=asdict(plan.recipe), **plan.about)


def _report(learner: Learner, progress: Progress, losses: list[float], began: float) -> None:
    learner.accelerator.log({"validation/error": progress.error}, progress.step)
    loss = f"loss {fmean(losses):.4g}, " if losses else ""
    best = " (best)" if 0 < progress.step == progress.best_step else ""
    line = f"step {progress.step}/{learner.plan.recipe.steps}: {loss}validation error {progress.error:.4g}{best}"
    learner.accelerator.print(f"{line}, {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
