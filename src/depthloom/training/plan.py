"""Turns a recipe and command options into a TrainingPlan: the model, its samples and the fully resolved recipe."""

import copy
import hashlib
import json
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from depthloom.captures.inputs import Inputs
from depthloom.errors import InputError
from depthloom.evaluation.methods import check_unit
from depthloom.models import load_model, weights_path
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model, classes
from depthloom.models.dcga import Dcga
from depthloom.models.dcga_lite import DcgaLite
from depthloom.models.imagenet import load_pvt, load_resnet
from depthloom.models.stored import read_card
from depthloom.nn.ranges import observing
from depthloom.synthetic.spoilers import SPOILERS
from depthloom.training import losses
from depthloom.training.recipe import Recipe, check_names, read_stages
from depthloom.training.reshaping import reshaped
from depthloom.training.run_folder import RunState
from depthloom.training.samples import Batch, Samples, captured, completion, dense
from depthloom.training.samples.sources import REAL

OWN_DATA_TERMS = "The frames that it was trained or fine-tuned on keep their own terms."
RANGE_SAMPLES = 128  # the number of samples used to calibrate a model's int8 activation ranges


class TrainingObjective(NamedTuple):
    samples: type[Samples]
    loss: Callable[[Any, Batch, losses.LossOptions], Batch]
    architectures: tuple[str, ...]
    replayable: bool = False  # whether every step runs the same kernels, so that a CUDA graph can replay it


OBJECTIVES = {  # by a recipe's `objective`
    "completion": TrainingObjective(
        completion.CompletionSamples, losses.completion_loss, ("dcga-lite", "dcga-nano", "dcga-vit"), replayable=True
    ),
    "upsampling": TrainingObjective(dense.UpsamplingSamples, losses.upsampling_loss, ("atgv-lite",)),
    "denoising": TrainingObjective(dense.DenoisingSamples, losses.denoising_loss, ("atgv-denoise",)),
    "atgv": TrainingObjective(dense.AtgvSamples, losses.atgv_loss, ("atgv",)),
    "dcga": TrainingObjective(captured.DcgaSamples, losses.dcga_loss, ("dcga", "dcga-lite", "dcga-nano")),
    "finetune": TrainingObjective(
        captured.FinetuneSamples, losses.finetune_loss, ("dcga", "dcga-lite", "dcga-nano", "dcga-vit")
    ),
}


class Start(NamedTuple):
    """The initial weights: a trained model, or ImageNet weights for the encoder. With none, they are random."""

    model: str | None = None
    resnet: Path | None = None
    pvt: Path | None = None


class TrainingPlan(NamedTuple):
    recipe: Recipe
    model: Network
    teacher: DcgaLite | None
    objective: TrainingObjective
    samples: Samples
    validation: Samples
    identity: dict[str, Any]  # what must not change between a run and its resumption
    about: dict[str, Any]  # metadata for saved weights: the training data, earlier runs and the data's licence terms

    def loss(self, model: Network, batch: Batch, step: float = math.inf) -> Batch:
        """Compute the loss on the model's device. `step` decides if the solver is used, and defaults to the last."""
        recipe, device = self.recipe, next(model.parameters()).device
        with_solver = min(step, recipe.steps - 1) >= recipe.solver_from * recipe.steps
        batch = {name: layer.to(device) for name, layer in batch.items()}
        options = losses.LossOptions(with_solver, recipe.max_depth, self.teacher, recipe.anchor)
        return self.objective.loss(model, batch, options)

    @torch.no_grad()
    def set_ranges(self, model: Network, count: int) -> None:
        """Calibrate the int8 activation ranges of each quantisable trunk, on `count` training samples."""
        trunks, batch_size = [trunk for trunk in model.trunks().values() if trunk.quantisable], self.recipe.batch
        # Take each sample from a different batch, since a whole batch may share one upsampling factor.
        indices = (step * batch_size + step % batch_size for step in range(count if trunks else 0))
        with ExitStack() as stack:
            found = [stack.enter_context(observing(trunk)) for trunk in trunks]
            for batch in self.samples.one_by_one(indices):
                self.loss(model.eval(), batch)
        for trunk, ranges in zip(trunks, found, strict=True):
            trunk.ranges = ranges


def find_objective(recipe: Recipe) -> TrainingObjective:
    """Return the recipe's objective, after checking that it supports the recipe's sources, sensors and spoilers."""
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


def make_plan(recipe: Recipe, data: Inputs | None, start: Start, saved: RunState | None = None) -> TrainingPlan:
    """When resuming a `saved` run, the weights come from its state and `start` is ignored."""
    objective = find_objective(recipe)
    recipe, first = _with_data_at_hand(recipe, data), None if saved else start.model or recipe.start
    model = saved.model() if saved else _first_model(recipe, start._replace(model=first))
    if model.architecture not in objective.architectures:
        suited = " or ".join(objective.architectures)
        raise InputError(f"objective {recipe.objective} trains {suited}, not {model.architecture}; change one.")
    teacher: Any = load_model(recipe.teacher).requires_grad_(False) if recipe.teacher else None
    if teacher and (recipe.objective != "completion" or not isinstance(teacher, DcgaLite)):
        raise InputError("a teacher is a model like dcga-lite, for the completion objective; change or drop it.")
    if recipe.anchor and recipe.objective != "finetune":
        raise InputError("anchor is for the finetune objective; drop it, or name a teacher.")
    if recipe.anchor and isinstance(model, DcgaLite):  # the run's state holds it, so resuming needs no starting file
        teacher = copy.deepcopy(model).eval().requires_grad_(False)
    config = asdict(model.config) | (recipe.config if recipe.reshape or saved else {})
    recipe = replace(recipe, model=recipe.model or model.architecture, config=config)
    samples, validation = (objective.samples(recipe, data, held_out) for held_out in (False, True))
    for part in (samples, validation):
        part(0, 0)  # make one sample, so that unsuitable data is refused before training starts
    if recipe.reshape and not saved:
        model = reshaped(model, samples)

    frames, training_data = {}, ", ".join(recipe.sources)
    if isinstance(samples, captured.CaptureSamples) and isinstance(validation, captured.CaptureSamples) and data:
        capture = samples.capture
        print(capture.summary, file=sys.stderr)
        check_unit(model.architecture, capture.unit)
        recipe = replace(recipe, steps=recipe.steps or math.ceil(recipe.epochs * len(capture) / recipe.batch))
        names = json.dumps([[entry.name for entry in part.capture.entries] for part in (samples, validation)])
        digest = hashlib.sha256(names.encode()).hexdigest()
        frames = {"list of frames": digest, "unit": data.unit, "camera": data.camera and " ".join(data.camera)}
        training_data = f"{len(capture)} frames in the {capture.layout} layout"
    about = _provenance(recipe, training_data, first) | (saved.about if saved else {})
    identity = json.loads(json.dumps(asdict(recipe) | frames))  # turns tuples into lists, to match the stored JSON
    return TrainingPlan(recipe, model, teacher, objective, samples, validation, identity, about)


def _with_data_at_hand(recipe: Recipe, data: Inputs | None) -> Recipe:
    missing = [name for name in REAL if recipe.sources.get(name) and REAL[name].optional and not REAL[name].files(data)]
    sources = {name: share for name, share in recipe.sources.items() if name not in missing}
    if not missing or not any(sources.values()):
        return recipe
    patterns = " or ".join(REAL[name].pattern for name in missing)
    print(f"--data has no {patterns}; training without them.", file=sys.stderr)
    return replace(recipe, sources=sources)


def _first_model(recipe: Recipe, start: Start) -> Network:
    torch.manual_seed(recipe.seed)
    if not start.model and (not recipe.model or recipe.reshape):
        raise InputError("this recipe carries on from trained weights; name them with --from.")
    model = _trained_model(recipe, start.model) if start.model else build_model(str(recipe.model), recipe.config)
    for path, load in ((start.resnet, load_resnet), (start.pvt, load_pvt)):
        if path:
            if start.model or not isinstance(model, Dcga):
                raise InputError("--resnet and --pvt start the encoder of a new dcga; drop them, or train one.")
            load(model.backbone, path)
    return model


def _trained_model(recipe: Recipe, name: str) -> Network:
    """Load weights `name`, into the recipe's architecture if that extends theirs, with its `adjustable` settings."""
    model = trained = load_model(name)
    architecture, stored = recipe.model or trained.architecture, asdict(trained.config)
    network_class, _ = classes(architecture)
    if not issubclass(network_class, type(trained)):
        raise InputError(f"the recipe is for {architecture}, and {name} is {trained.architecture}; change one.")
    adjusted = {key: value for key, value in recipe.config.items() if key in network_class.adjustable}
    config = recipe.config | stored | adjusted
    if architecture != trained.architecture or config != stored:
        model = build_model(architecture, config)
        model.load_state_dict(model.state_dict() | trained.state_dict())
    wanted = {} if recipe.reshape else recipe.config
    # The layer sizes in the dcga-lite recipe apply only to new models, so don't require them of trained weights.
    if isinstance(model, DcgaLite) and (shape := read_stages("dcga-lite")[0].config).items() <= wanted.items():
        wanted = {key: value for key, value in wanted.items() if key not in shape}
        if not shape.items() <= config.items():
            no_sky = "" if config["sky"] else ", and find no sky"
            print(f"the starting weights keep their own shape{no_sky}.", file=sys.stderr)
    for key, value in wanted.items():
        if value != config[key]:
            raise InputError(f"the recipe's config has {key} {value}, and {name} has {config[key]}; change one.")
    return model


def _provenance(recipe: Recipe, training_data: str, start: str | None) -> dict[str, Any]:
    """Build a weights file's history: every run that led to it, oldest first, and the licence terms of their data."""
    runs: list[dict[str, Any]] = []
    for card in (read_card(weights_path(name)) for name in (start, recipe.teacher) if name):
        last = {key: card.get(key) for key in ("recipe", "training_data")}  # older weights files have no "runs" list
        runs += [run for run in card.get("runs") or [last] if run not in runs]
    runs.append({"recipe": asdict(recipe), "training_data": training_data, "start": start and Path(start).name})
    mixtures = [run["recipe"].get("sources", {}) for run in runs if isinstance(run["recipe"], dict)]
    terms = [source.terms for name, source in REAL.items() if any(shares.get(name) for shares in mixtures)]
    terms += [] if all(mixtures) else [OWN_DATA_TERMS]
    after = f", after those of {Path(start).name}" if start else ""
    return {"runs": runs, "terms": list(dict.fromkeys(terms)), "training_data": training_data + after}
