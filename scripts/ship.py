"""Make a run's last weights a shipped file: `python scripts/ship.py RUN DATA OUTPUT "One line on what it is for."`

They are rounded to float16, and then get their int8 ranges from the run's own samples.
"""

import sys
from dataclasses import replace
from pathlib import Path

from depthloom.captures.inputs import Inputs
from depthloom.models import load_model
from depthloom.models.checkpoint import save_model, save_ranges
from depthloom.models.stored import read_card
from depthloom.training.plan import RANGE_SAMPLES, Start, make_plan
from depthloom.training.recipe import as_recipe

if __name__ == "__main__":
    run, data, output = map(Path, sys.argv[1:4])
    card = read_card(run / "model.safetensors")
    about = {key: card[key] for key in ("recipe", "training_data", "scores", "runs", "terms")}
    save_model(load_model(run / "model.safetensors"), output, half=True, summary=sys.argv[4], **about)
    recipe = replace(as_recipe(card["recipe"]), model=None, config={}, teacher=None, reshape=False)
    plan = make_plan(recipe, Inputs(data), Start(str(output)))
    plan.set_ranges(plan.model, RANGE_SAMPLES)
    save_ranges(plan.model, output)
