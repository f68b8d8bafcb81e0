"""The Recipe, which holds every setting of one training stage, and the reading of recipes from YAML files."""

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
    model: Name = None  # the architecture; None means that of the starting weights
    config: Keys = field(default_factory=dict)
    objective: str  # selects the samples and the loss: a key of `plan.OBJECTIVES`
    sources: dict[str, Amount] = field(default_factory=dict)  # the share of samples from each kind of scene
    sensors: dict[str, dict[str, Amount]] = field(default_factory=dict)  # source -> sensor -> share of its samples
    # The chance of applying each simulated sensor fault (see synthetic/spoilers.py) to a sample whose sensor has it.
    spoilers: dict[str, Share] = field(default_factory=lambda: {"band": 0.05, "outliers": 0.12, "displaced": 0.4})
    crop: tuple[PositiveInt, PositiveInt]
    batch: PositiveInt  # the batch size, summed over all processes
    steps: NonNegativeInt = 0
    epochs: NonNegativeInt = 0  # passes over the frames; used only if `steps` is 0
    seed: NonNegativeInt = 0
    start: Name = None  # the weights to start from, unless the command names others
    reshape: bool = False  # prune or grow the starting weights to fit `config`
    teacher: Name = None  # weights to distil from; for the `completion` objective only
    reuse: PositiveInt = 1  # `completion` reuses each rendered scene for this many steps, with new measurements
    echo: bool = False  # fill the second half of each `reuse` steps by mirroring the first half's batches
    full_scans: Share = 0.0  # the share of real LiDAR scans that `completion` gives the model almost unthinned
    see_through: bool = False  # in thinned real scans too, train to reject points that show through nearer objects
    phones: Share = 0.0  # the share of suitable `upsampling` samples whose input imitates a phone's depth map

    protocol: str = "sensor"  # the evaluation protocol with which the `dcga` objective makes its input depth
    frames: NonNegativeInt = 0  # train on a seeded random subset of this many frames; 0 for all
    top_crop: NonNegativeInt = 0  # the `dcga` objective drops this many rows from the top of each training frame
    max_depth: Amount = 0.0  # the `dcga` loss clamps depths to this value; 0 for no limit

    optimiser: Literal["muon", "whitened", "adamw", "sgd"] = "muon"
    rate: Annotated[Amount, Field(gt=0)]
    weight_decay: Amount = 0.0
    warmup: NonNegativeInt = 0  # steps over which the rate rises
    decay_share: Share = 1.0  # the learning rate falls linearly to 0 over this final share of the steps
    halve_at: tuple[Share, ...] = ()  # the shares of the steps at which the rate halves
    solver_from: Share = 0.0  # an upsampler's variational solver is used after this share of the steps
    clip: Amount = 1.0  # the largest norm of the gradient; 0 for no limit
    average: Share = 0.0  # if not 0, save an exponential moving average of the weights, with this decay
    anchor: Amount = 0.0  # `finetune`: the weight of the starting model's answers where the frames have no depth
    pooled: bool = False  # save the mean of the initial weights and the weights at every validation
    soften: Amount = 0.0  # if not 0, first scale saturated ReLU6 inputs down to this standard deviation
    freeze_norms: bool = False  # batch normalisation keeps the statistics that it starts with
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    validate_every: PositiveInt = 250  # steps between validations, each of which saves the run
    validation_samples: PositiveInt = 32
    validation_frames: PositiveInt = 1  # the fewest of the user's frames to hold out, if they have no such split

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
    """Read a shipped recipe by name, or a YAML file by path. Returns one Recipe for each training stage."""
    base, files = own_files(name)
    while base is not None:
        check_names("recipe, shipped or as a file", [base], _shipped())
        files.insert(0, _read(RECIPES / f"{base}.yaml"))
        base = files[0].get("extends")
    with located(f"recipe {name}"):
        return [as_recipe(keys) for keys in stage_keys(files)]


def own_files(name: str | Path) -> tuple[str | None, list[Keys]]:
    """Follow `extends` through user files. Returns the shipped recipe reached, and each file's keys, base first."""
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
    """Merge `files` into one dict per stage. Inherited `stages` are ignored: they'd override the last file's keys."""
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
    """Validate `keys`, which come from a YAML file, a saved run or a weights file, and build the Recipe."""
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
    """Convert each value to the type of its field in the dataclass `kind`, or raise an InputError naming the key."""
    check_names(f"{prefix}key", keys, kind.__dataclass_fields__)
    try:
        typed = vars(TypeAdapter(kind).validate_python(keys))
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:  # the error came from the dataclass's __post_init__
            raise first["ctx"]["error"] from None
        if (key := str(first["loc"][0])) not in keys:
            raise InputError(f"{key} is missing; add it, or start from another recipe with extends.") from None
        cause = first["msg"].lower().replace("field required", "too short").replace("tuple", "list")
        where = ": ".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{prefix}{where} cannot be {first['input']!r}: {cause}.") from None
    for key, value in keys.items():  # refuse "1.000": it may mean a thousand, and pydantic would read it as 1
        if isinstance(typed[key], int | tuple) and "." in str(value) and "." not in str(typed[key]):
            raise InputError(f"{prefix}{key} must be a whole number, as in 2000, not {value!r}.")
    return {key: typed[key] for key in keys}
