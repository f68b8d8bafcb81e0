"""A recipe's stages, run in order. A saved run goes on by the recipe that it stored, whatever its name now means."""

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
    """The last stage is saved in `run`, and the others in folders of it. Returns the last.

    Weights to `start` from stand in for all stages but the last. `steps` is for all that are run, together.
    """
    check_folder(run, ())  # now, and not when the last stage begins
    base, own = own_files(name)
    first = str(Path(start.model).resolve()) if start.model and Path(start.model).is_file() else start.model
    command = {"recipe": base, "starting weights": first, "steps": steps, "seed": seed}
    done, saved = _latest(run)
    if saved:
        # Options may be left out, and not changed. The oldest runs stored no command, only its steps and seed.
        given = {key: value for key, value in command.items() if value is not None}
        stored = {key: saved.identity[key] for key in ("steps", "seed") if key in given}
        command = saved.origin.get("command") or command | stored
        refuse_changes(run, command, given)
        stages = _stored(saved, stage_keys(own), command)
        print(f"resuming {run} after step {saved.progress.step}, by the recipe that it stored.", file=sys.stderr)
    else:
        stages = _scheduled(read_stages(name)[-1 if start.model else 0 :], steps, seed)
    for recipe in stages:
        find_objective(recipe)  # a mistake in a late stage shows now, and not after hours
    for index, recipe in enumerate(stages):
        later = [asdict(stage) for stage in stages[index + 1 :]]
        folder = run / f"stage-{done + index + 1}" if later else run
        if later or done + index:
            print(f"stage {done + index + 1} of {done + len(stages)}", file=sys.stderr)
        progress = train(recipe, data, folder, start, {"command": command, "later": later}, **options)
        start = Start(str(folder / LAST))
    PartialState().destroy_process_group()  # only now, since Accelerate would not form it again for another stage
    return recipe, progress


def train(
    recipe: Recipe, data: Inputs | None, run: Path, start: Start, origin: Keys, cpu: bool = False, workers: int = 0
) -> Progress:
    """One stage, from its last save if it has one. `origin` is stored with its state."""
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
        _write_weights(learner, run, progress)  # the run may have been killed between its state and its weights

    steps, began, losses = range(progress.step, recipe.steps), time.monotonic(), list[float]()
    # TensorBoard forgets the steps that a killed run logged after its last save, which are about to be taken again.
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
    # Unless told that it is on CPUs, Accelerate leaves each of torchrun's processes to do the whole run alone.
    cpu = cpu or not (torch.cuda.is_available() or torch.backends.mps.is_available() or torch.xpu.is_available())
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # a solver has no gradient until it joins in
    return Accelerator(cpu=cpu, log_with="tensorboard", project_dir=str(run), kwargs_handlers=[unused])


def _scheduled(stages: list[Recipe], steps: int | None, seed: int | None) -> list[Recipe]:
    if steps:
        total = sum(stage.steps for stage in stages)
        earlier = [max(1, steps * stage.steps // max(total, 1)) for stage in stages[:-1]]
        counts = [*earlier, max(1, steps - sum(earlier))]
        stages = [replace(stage, steps=share) for stage, share in zip(stages, counts, strict=True)]
    if seed is not None:  # with one seed, each stage would see the same samples again
        stages = [replace(stage, seed=seed + len(stages) - 1 - index) for index, stage in enumerate(stages)]
    return stages


def _latest(run: Path) -> tuple[int, RunState | None]:
    """How many stages come before the last one that has been saved, and its state."""
    earlier = next(number for number in count() if not (run / f"stage-{number + 1}" / STATE).is_file())
    if (last := read_run(run)) or not earlier:
        return earlier, last
    return earlier - 1, read_run(run / f"stage-{earlier}")


def _stored(saved: RunState, own: list[Keys], command: Keys) -> list[Recipe]:
    """The stages still to run. The keys of the user's `own` files go on top, so that the loop sees a change to them."""
    stages = [{key: value for key, value in saved.identity.items() if key in Recipe.__dataclass_fields__}]
    stages += saved.origin.get("later", [])
    own = [{}] * len(stages) + [{key: each[key] for key in each if command.get(key) is None} for each in own]
    return [as_recipe(overridden(*each)) for each in zip(stages, own[-len(stages) :], strict=True)]


def _write_weights(learner: Learner, run: Path, progress: Progress) -> None:
    if learner.accelerator.is_main_process:
        plan, scores = learner.plan, {"step": progress.step, "validation_error": progress.error}
        plan.set_ranges(learner.kept, min(RANGE_SAMPLES, plan.validation.count))
        for name in (LAST, BEST) if progress.step == progress.best_step else (LAST,):
            save_model(learner.kept, run / name, scores=scores, recipe=asdict(plan.recipe), **plan.about)


def _report(learner: Learner, progress: Progress, losses: list[float], began: float) -> None:
    learner.accelerator.log({"validation/error": progress.error}, progress.step)
    loss = f"loss {fmean(losses):.4g}, " if losses else ""
    best = " (best)" if 0 < progress.step == progress.best_step else ""
    line = f"step {progress.step}/{learner.plan.recipe.steps}: {loss}validation error {progress.error:.4g}{best}"
    learner.accelerator.print(f"{line}, {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
