"""What a recipe's `objective` names: its samples, the loss on them, and the models that it suits."""

from collections.abc import Callable
from typing import Any, NamedTuple

from depthloom.errors import InputError
from depthloom.synthetic.spoilers import SPOILERS
from depthloom.training import losses
from depthloom.training.recipe import Recipe, check_names
from depthloom.training.samples import Batch, Samples, captured, completion, dense


class TrainingObjective(NamedTuple):
    samples: type[Samples]
    loss: Callable[[Any, Batch, losses.LossOptions], Batch]
    architectures: tuple[str, ...]
    replayable: bool = False  # whether every step does the same work, so that a GPU may record one and replay it


OBJECTIVES = {
    "completion": TrainingObjective(
        completion.CompletionSamples, losses.completion_loss, ("dcga-lite", "dcga-vit"), replayable=True
    ),
    "upsampling": TrainingObjective(dense.UpsamplingSamples, losses.upsampling_loss, ("atgv-lite",)),
    "denoising": TrainingObjective(dense.DenoisingSamples, losses.denoising_loss, ("atgv-denoise",)),
    "atgv": TrainingObjective(dense.AtgvSamples, losses.atgv_loss, ("atgv",)),
    "dcga": TrainingObjective(captured.DcgaSamples, losses.dcga_loss, ("dcga", "dcga-lite")),
    "finetune": TrainingObjective(captured.FinetuneSamples, losses.finetune_loss, ("dcga", "dcga-lite", "dcga-vit")),
}


def find_objective(recipe: Recipe) -> TrainingObjective:
    """Refuses sources, sensors and spoilers that it does not have."""
    check_names("objective", [recipe.objective], OBJECTIVES)
    known = OBJECTIVES[recipe.objective].samples.sensors
    if not known and recipe.sources:
        raise InputError(f"objective {recipe.objective} trains on --data alone; drop the recipe's sources.")
    if known and not any(recipe.sources.values()):
        raise InputError(f"the recipe needs sources: shares for some of {', '.join(known)}.")
    if known and not recipe.steps:
        raise InputError(f"objective {recipe.objective} draws endless samples and has no epochs; give steps.")
    check_names("source", recipe.sources, known)
    check_names("spoiler", recipe.spoilers, SPOILERS)
    check_names("source that takes sensors", recipe.sensors, [source for source in known if known[source]])
    for source, shares in recipe.sensors.items():
        check_names(f"sensor for {source}", shares, known[source])
        if not any(shares.values()):
            raise InputError(f"the sensors of {source} all have the share 0; give one of them more.")
    return OBJECTIVES[recipe.objective]
