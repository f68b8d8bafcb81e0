"""Recipes and models small enough for a test."""

from dataclasses import replace

from depthloom.captures.inputs import Inputs
from depthloom.training.recipe import read_stages

DCGA = {
    "stem_width": 16,
    "widths": (8, 8, 8, 8, 10, 16),
    "depths": (1,) * 6,
    "decoder_widths": (8,) * 5,
    "propagation_steps": 2,
}


def recipe(name, stage=0, **changes):
    shipped = read_stages(name)[stage]
    shapes = {} if shipped.start else {"dcga": DCGA, "atgv": {"layers": 3, "width": 8}}
    config = shipped.config | shapes.get(shipped.model, {})
    small = {"crop": (32, 48), "batch": 2, "steps": 2, "validation_samples": 2, "top_crop": min(shipped.top_crop, 8)}
    return replace(shipped, **small | {"config": config} | changes)


def train(recipe, data, run, start=None, **options):
    """One stage, on the CPU. `data` and `start` are paths, names or None."""
    from depthloom.training import loop, plan

    return loop.train(recipe, data and Inputs(data), run, plan.Start(start and str(start)), {}, cpu=True, **options)
