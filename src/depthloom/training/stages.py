"""A recipe's stages, run in order. A saved run goes on by the recipe that it stored, whatever the name now means."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from accelerate import PartialState

from depthloom.captures.inputs import Inputs
from depthloom.training import loop
from depthloom.training.plan import Start
from depthloom.training.recipe import Keys, Recipe, as_recipe, overridden, own_files, read_stages, stage_keys
from depthloom.training.run_folder import LAST, STATE, Progress, RunState, check_run_folder, read_run, refuse_changes


def train_stages(
    name: str,
    data: Inputs | None,
    run: Path,
    start: Start,
    steps: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> tuple[Recipe, Progress]:
    """The last stage is saved in `run`, and the others in folders of it. Returns the last.

    Weights to `start` from stand in for all stages but the last. `steps` is for all that are run, together.
    """
    check_run_folder(run, ())  # now, and not when the last stage begins
    base, own = own_files(name)
    first = str(Path(start.model).resolve()) if start.model and Path(start.model).is_file() else start.model
    command = {"recipe": base, "starting weights": first, "steps": steps, "seed": seed}
    done, saved = _latest(run)
    if saved:
        # Options may be left out, and not changed. The oldest runs stored no command, but did store these two.
        given = {key: value for key, value in command.items() if value is not None}
        command = saved.origin.get("command") or command | {
            k: saved.identity[k] for k in ("steps", "seed") & given.keys()
        }
        refuse_changes(run, command, given)
        stages = _stored(saved, stage_keys(own), command)
        print(f"resuming {run} after step {saved.progress.step}, by the recipe that it stored.", file=sys.stderr)
    else:
        stages = _scheduled(read_stages(name)[-1 if start.model else 0 :], steps, seed)
    for index, recipe in enumerate(stages):
        later = [asdict(stage) for stage in stages[index + 1 :]]
        folder = run / f"stage-{done + index + 1}" if later else run
        if later or done + index:
            print(f"stage {done + index + 1} of {done + len(stages)}", file=sys.stderr)
        progress = loop.train(recipe, data, folder, start, origin={"command": command, "later": later}, **options)
        start = Start(str(folder / LAST))
    PartialState().destroy_process_group()  # only now, since Accelerate would not form it again for another stage
    return recipe, progress


def _scheduled(stages: list[Recipe], steps: int | None, seed: int | None) -> list[Recipe]:
    if steps:
        total = sum(stage.steps for stage in stages)
        earlier = [max(1, steps * stage.steps // max(total, 1)) for stage in stages[:-1]]
        counts = [*earlier, max(1, steps - sum(earlier))]
        stages = [replace(stage, steps=count) for stage, count in zip(stages, counts, strict=True)]
    if seed is not None:  # with one seed, each stage would see the same samples again
        stages = [replace(stage, seed=seed + len(stages) - 1 - index) for index, stage in enumerate(stages)]
    return stages


def _latest(run: Path) -> tuple[int, RunState | None]:
    """How many stages come before the last one that has been saved, and its state."""
    count = 0
    while (run / f"stage-{count + 1}" / STATE).is_file():
        count += 1
    return (count, last) if (last := read_run(run)) or not count else (count - 1, read_run(run / f"stage-{count}"))


def _stored(saved: RunState, own: list[Keys], command: Keys) -> list[Recipe]:
    """The stages still to run. The keys of the user's `own` files go on top, so that the loop sees a change to them."""
    stages = [{key: value for key, value in saved.identity.items() if key in Recipe.__dataclass_fields__}]
    stages += saved.origin.get("later", [])
    own = [{}] * len(stages) + [{key: each[key] for key in each if command.get(key) is None} for each in own]
    return [as_recipe(overridden(*each)) for each in zip(stages, own[-len(stages) :], strict=True)]
