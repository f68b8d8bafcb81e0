"""A recipe: everything that decides a stage of training, and the YAML files that it is read from."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from depthloom.errors import InputError
from depthloom.io.documents import load_yaml
from depthloom.io.reading import located, small_file
from depthloom.models.checkpoint import classes

RECIPES = Path(__file__).parent / "recipes"
Keys = dict[str, Any]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[Amount, Field(le=1)]
Name = Annotated[str | None, BeforeValidator(lambda text: None if text in ("", "~", "null") else text)]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    model: Name = None  # the architecture; without one, that of the weights that the run starts from
    config: Keys = field(default_factory=dict)
    objective: str  # the samples and the loss: a key of `plan.OBJECTIVES`
    sources: dict[str, Amount] = field(default_factory=dict)  # the share of samples from each kind of scene
    sensors: dict[str, dict[str, Amount]] = field(default_factory=dict)  # for a source, each sensor's share of it
    # The chance of each fault, in a sample whose sensor can have it.
    spoilers: dict[str, Share] = field(default_factory=lambda: {"band": 0.05, "outliers": 0.12, "displaced": 0.4})
    crop: tuple[PositiveInt, PositiveInt]
    batch: PositiveInt  # over all processes together
    steps: NonNegativeInt = 0
    epochs: NonNegativeInt = 0  # passes over the frames, where `steps` is 0
    seed: NonNegativeInt = 0
    start: Name = None  # the weights to start from, unless the command names others
    reshape: bool = False  # those weights are pruned or grown to fit `config`
    teacher: Name = None  # weights whose answers the `completion` objective follows, beside the truth
    reuse: PositiveInt = 1  # the steps for which that objective keeps each rendered scene, measuring it anew each time
    echo: bool = False  # the second half of those steps are the first half mirrored, for a GPU that outruns the workers
    full_scans: Share = 0.0  # the share of its real scans that are shown nearly whole, and scored up to their edges
    see_through: bool = False  # in its other real scans too, points that show through nearer things count as wrong
    phones: Share = 0.0  # the share of the `upsampling` objective's suitable samples that are like a phone's depth

    protocol: str = "sensor"  # how the `dcga` objective makes its input
    frames: NonNegativeInt = 0  # the size of its seeded subset of the frames; 0 for all
    top_crop: NonNegativeInt = 0  # the rows that it drops from each training frame
    max_depth: Amount = 0.0  # where its loss caps depth; 0 for nowhere

    optimiser: Literal["muon", "whitened", "adamw", "sgd"] = "muon"
    rate: Annotated[Amount, Field(gt=0)]
    weight_decay: Amount = 0.0
    warmup: NonNegativeInt = 0  # steps over which the rate rises
    decay_share: Share = 1.0  # the last share of the steps, over which the rate falls linearly
    halve_at: tuple[Share, ...] = ()  # the shares of the steps at which the rate halves
    solver_from: Share = 0.0  # the share of the steps after which an upsampler's solver joins in
    clip: Amount = 1.0  # the largest norm of the gradient; 0 for no limit
    average: Share = 0.0  # the saved weights are a moving average that keeps this share each step
    pooled: bool = False  # the saved weights are the mean of the first ones and those at each validation
    soften: Amount = 0.0  # ReLU6 inputs are first scaled down to this deviation, so that they learn again; 0 for not
    freeze_norms: bool = False  # batch normalisation keeps the statistics that it starts with
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    validate_every: PositiveInt = 250  # steps between validations, each of which saves the run
    validation_samples: PositiveInt = 32

    def __post_init__(self) -> None:
        if self.echo and self.reuse % 2:
            raise InputError("echo repeats half of each `reuse` steps, so reuse must be even.")
        if not self.steps and not self.epochs:
            raise InputError("steps or epochs must be more than 0.")

    def validates_after(self, done: int) -> bool:
        return done % self.validate_every == 0 or done == self.steps

    def rate_at(self, step: int) -> float:
        falling = (self.steps - step) / max(1.0, self.decay_share * self.steps)
        halvings = sum(step >= share * self.steps for share in self.halve_at)
        return self.rate * min(1.0, (step + 1) / (self.warmup + 1), falling) / 2**halvings


def read_stages(name: str | Path) -> list[Recipe]:
    """A shipped recipe by name, or a YAML file by path. Each stage but the first starts from the one before."""
    base, files = own_files(name)
    while base is not None:
        check_names("recipe, shipped or as a file", [base], _shipped())
        files.insert(0, _read(RECIPES / f"{base}.yaml"))
        base = files[0].get("extends")
    with located(f"recipe {name}"):
        return [as_recipe(keys) for keys in stage_keys(files)]


def own_files(name: str | Path) -> tuple[str | None, list[Keys]]:
    """Follow `extends` through a user's files: the shipped recipe that they extend, and their keys, base first."""
    files: dict[Path, Keys] = {}
    folder = Path()
    while name not in _shipped() and (path := folder / name).is_file():
        if (real := path.resolve()) in files:
            raise InputError(f"{path} extends itself; extend a shipped recipe or another file.")
        files = {real: _read(path)} | files
        if "extends" not in files[real]:
            return None, list(files.values())
        name, folder = str(files[real]["extends"]), real.parent
    return str(name), list(files.values())


def stage_keys(files: list[Keys]) -> list[Keys]:
    """Only the last file's stages count: inherited ones would override the very keys that it changes."""
    shared: Keys = {}
    for keys in files:
        shared = overridden(shared, {key: keys[key] for key in keys if key not in ("extends", "stages")})
    return [overridden(shared, stage) for stage in (files[-1] if files else {}).get("stages", [{}])]


def overridden(inherited: Keys, keys: Keys) -> Keys:
    if "epochs" in keys:
        inherited = {key: value for key, value in inherited.items() if key != "steps"}
    if isinstance(keys.get("config"), dict) and keys.get("model") in (None, inherited.get("model")):
        keys = keys | {"config": dict(inherited.get("config") or {}) | keys["config"]}
    return inherited | keys


def as_recipe(keys: Keys) -> Recipe:
    """From YAML's text, or from what a run or a weights file has stored."""
    typed = _validated(Recipe, keys)
    if typed.get("config"):
        if not typed.get("model"):
            raise InputError("config describes a new model, so the recipe needs a model too.")
        typed["config"] = _validated(classes(typed["model"])[1], typed["config"], "config ")
    return Recipe(**typed)


def check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1, 0.7) or [k for k in known if k in name.lower()]
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known) or 'none'}."
            raise InputError(f"{name!r} is no {what}; {hint}")


def _shipped() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def _read(path: Path) -> Keys:
    text = small_file(path, "a recipe").read_bytes()
    with located(path):
        documents = load_yaml(text)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{path} is not a recipe; write one `key: value` a line.")
    stages = documents[0].get("stages", [{}])
    if not (isinstance(stages, list) and stages and all(isinstance(stage, dict) for stage in stages)):
        raise InputError(f"{path}: stages must be a list of the keys that each changes, as in [{{}}, {{rate: 1e-4}}].")
    return documents[0]


def _validated(kind: Any, keys: Keys, prefix: str = "") -> Keys:
    """Each value as the type of its field in the dataclass `kind`, never as what it looks like."""
    check_names(f"{prefix}key", keys, kind.__dataclass_fields__)
    try:
        typed = vars(TypeAdapter(kind).validate_python(keys))
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:  # the dataclass's own check
            raise first["ctx"]["error"] from None
        if (key := str(first["loc"][0])) not in keys:
            raise InputError(f"{key} is missing; add it, or start from another recipe with extends.") from None
        cause = first["msg"].lower().replace("field required", "too short").replace("tuple", "list")
        where = ": ".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{prefix}{where} cannot be {first['input']!r}: {cause}.") from None
    for key, value in keys.items():  # pydantic would read 1.000, a thousand to many people, as 1
        if isinstance(typed[key], int | tuple) and "." in str(value) and "." not in str(typed[key]):
            raise InputError(f"{prefix}{key} must be a whole number, as in 2000, not {value!r}.")
    return {key: typed[key] for key in keys}
