"""The loop of one stage. Run again with the same arguments, it carries on from its last save."""

import sys
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, gather_object

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.io.atomic import remove_abandoned
from depthloom.models.checkpoint import save_model
from depthloom.pipeline import report
from depthloom.training.batches import Batches
from depthloom.training.learner import Learner
from depthloom.training.plan import RANGE_SAMPLES, Start, make_plan
from depthloom.training.recipe import Recipe
from depthloom.training.run_folder import (
    BEST,
    FILES,
    LAST,
    Progress,
    RunState,
    check_run_folder,
    read_run,
    refuse_changes,
)


def train(
    recipe: Recipe,
    data: Inputs | None,
    run: Path,
    start: Start,
    cpu: bool = False,
    workers: int = 0,
    origin: dict[str, Any] | None = None,
) -> Progress:
    """`origin` is stored with the run's state."""
    accelerator, saved = make_accelerator(cpu, run), read_run(run)
    plan = make_plan(recipe, data, start, saved)
    weights = (start.model or recipe.start, start.resnet, start.pvt, recipe.teacher)
    check_run_folder(run, [*(Path(name) for name in weights if name and Path(name).is_file()), *plan.samples.paths])
    refuse_changes(run, saved.identity if saved else {}, plan.identity)
    recipe, batches = plan.recipe, Batches(plan.samples, accelerator)
    learner, progress = Learner(plan, accelerator), saved.progress if saved else Progress()
    if len(set(gather_object([progress.step]))) > 1:
        raise InputError(f"the machines see different states in {run}; put it on storage that they share.")
    if accelerator.is_main_process:
        remove_abandoned([run / name for name in FILES])
    if saved:
        learner.restore(saved.tensors)
        saved.tensors.clear()  # to free their memory
        _write_weights(learner, run, progress)  # the run may have been killed between its state and its weights
        accelerator.print(f"resuming after step {progress.step} of {recipe.steps}", file=sys.stderr)

    steps, began, losses = range(progress.step, recipe.steps), time.monotonic(), list[float]()
    # TensorBoard forgets the steps that a killed run logged after its last save, which are about to be taken again.
    accelerator.init_trackers("tensorboard", init_kwargs={"tensorboard": {"purge_step": steps.start + bool(saved)}})
    with ExitStack() as stack:
        for tracker in accelerator.trackers:
            stack.callback(tracker.finish)
        advance = stack.enter_context(report.progress(len(steps)))
        if not saved and (start.model or recipe.start):
            progress = Progress(error=(error := learner.validate(0)), first_error=error)
            _report(learner, progress, losses, began)
        for step, batch in zip(steps, batches.over(steps, workers), strict=True):
            values, done = learner.step(batch, step) | {"rate": recipe.rate_at(step)}, step + 1
            accelerator.log({f"train/{name}": value for name, value in values.items()}, done)
            losses.append(values["loss"])
            advance()
            if recipe.validates_after(done):
                progress = progress.after(done, learner.validate(done))
                if accelerator.is_main_process:
                    RunState(plan.identity, progress, learner.state(), plan.about, origin or {}).write(run)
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
