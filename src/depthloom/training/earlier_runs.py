"""Resuming a run that began when a shipped name stood for other weights or another recipe."""

import dataclasses
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from depthloom.models.checkpoint import read_card, weights_path
from depthloom.training.plan import Start
from depthloom.training.recipe import Recipe, read_recipe
from depthloom.training.run_folder import RunFolder, saved_identity

# The digest of the weights that were first shipped as dcga-lite. Their recipe is now dcga-lite-cpu.
FIRST_DCGA_LITE = "da11b523918df0a0bf74ada62934bb62e0f70d322aa86b25f331b6171dde0341"
# The digests of weights that a name has stood for.
SUPERSEDED = {
    ("atgv-lite", "38c77e507cb2e94d066dc000f2deec5b1c3f3339a2e5d70ad569ff23276a453f"),
    ("dcga-lite", "fc0f6785fbf7b8e1ce25a50bb022fd241994c35fe4d10c90e338711357f20ba8"),
    ("dcga-nano", "c906ca69f98bea94d44b06db6f49b1cdc3b74a952d1b5d3949792cd9bd3bf74c"),
    ("dcga-street", "146197088aa230b765bbaca44a4489250ab4bfdbd7a6b2f4b898308956574e39"),
    ("dcga-street", "b8aa9a0c804970667df02eb51bac9e8dc97b4bc19be473d69e7b9fb0aab66d78"),
}


def as_it_began(run: Path, recipe: Recipe, start: Start) -> tuple[Recipe, Start]:
    """What the same command meant when this run was saved."""
    if (identity := saved_identity(run)) is None:
        return recipe, start
    if (recipe.teacher, taught_by := identity.get("teacher's weights")) in SUPERSEDED:
        print(f"{recipe.teacher} has new weights, and they teach the rest of this run.", file=sys.stderr)
        start = replace(start, lost_teacher=taught_by)
    name = start.model or recipe.start
    if (name, identity["starting weights"]) in SUPERSEDED or _grew_from_superseded(name, identity):
        config = identity["config"] | recipe.config
        if identity["model"] == "atgv-lite":  # the name now stands for weights that work on local scale
            config["local"] = identity["config"].get("local", False)
        last = RunFolder(run, identity).last
        start = replace(start, lost=identity["starting weights"], stand_in=last if last.exists() else None)
        return replace(recipe, model=recipe.model or identity["model"], config=config), start
    if "reuse" in identity:  # only the first release's runs lack that key
        return recipe, start
    if start.model == "dcga-lite" and identity["starting weights"] == FIRST_DCGA_LITE:
        return replace(recipe, model="dcga-lite", config=identity["config"]), Start(lost=FIRST_DCGA_LITE)
    now, then = (dataclasses.asdict(read_recipe(name)) for name in ("dcga-lite", "dcga-lite-cpu"))
    if (recipe.model, recipe.objective) != (now["model"], now["objective"]):
        return recipe, start
    inherited = {
        key: then[key]
        for key, value in now.items()
        if getattr(recipe, key) == value and identity.get(key, then[key]) == json.loads(json.dumps(then[key]))
    }
    inherited["config"] = {key: value for key, value in recipe.config.items() if now["config"].get(key) != value}
    return replace(recipe, **inherited), start


def _grew_from_superseded(name: str | None, identity: dict[str, Any]) -> bool:
    """A dcga-vit run's digest covers its new layers too, so the weights that it grew from are known by their shape."""
    if (name, identity["model"]) != ("dcga-lite", "dcga-vit"):
        return False
    shape = read_card(weights_path("dcga-lite"))["config"]
    return any(identity["config"].get(key, value) != value for key, value in shape.items())
