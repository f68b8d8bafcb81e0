"""A training run's folder. Resuming depends on `state.safetensors`; the weights files are rewritten from that state."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from depthloom.errors import InputError
from depthloom.io.atomic import write_file
from depthloom.io.guard import Guard
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model, classes
from depthloom.models.stored import read_card

FORMAT_VERSION = 1
METADATA_KEY = "depthloom-run"
STATE, LAST, BEST = ("state.safetensors", "model.safetensors", "best.safetensors")


class Progress(NamedTuple):
    step: int = 0  # the number of steps completed
    error: float | None = None  # the validation error after that step
    best_step: int = 0
    best_error: float | None = None
    first_error: float | None = None  # the validation error of the starting weights, if they were pretrained

    def after(self, step: int, error: float) -> "Progress":
        if self.best_error is None or error < self.best_error:
            return Progress(step, error, step, error, self.first_error)
        return self._replace(step=step, error=error)


class RunState(NamedTuple):
    identity: dict[str, Any]  # what a resumed run must keep: the recipe's keys, and a digest of the frames
    progress: Progress
    tensors: dict[str, Tensor]
    about: dict[str, Any]  # metadata for saved weights: training data, earlier runs, licence terms; may be empty
    origin: dict[str, Any]  # the options of the command that began the run, and the stages still to come

    def model(self) -> Network:
        model = build_model(self.identity["model"], self.identity["config"])
        model.load_state_dict({name: self.tensors[f"model/{name}"] for name in model.state_dict()})
        return model

    def write(self, run: Path) -> None:
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in self.tensors.items()}
        card = {"format": FORMAT_VERSION, "identity": self.identity, "progress": self.progress._asdict()}
        card |= {"about": self.about, "origin": self.origin}
        card["checksum"] = _checksum(card, tensors)
        write_file(run / STATE, save(tensors, {METADATA_KEY: json.dumps(card)}))


def check_folder(run: Path, inputs: Iterable[Path]) -> None:
    """Refuse a `run` folder where saving would overwrite an input, or weights that have no state file beside them."""
    guard = Guard(inputs)
    guard.check_folder("-o", run)
    for name in (STATE, LAST, BEST):
        guard.check("-o", run / name, is_ours=lambda _: (run / STATE).exists())


def read_run(run: Path) -> RunState | None:
    if not (state := run / STATE).is_file():
        return None
    try:
        with safe_open(state, "pt") as stored:
            card, tensors = json.loads((stored.metadata() or {})[METADATA_KEY]), load_file(state)
        newer = card["format"] > FORMAT_VERSION
        if not newer and card.pop("checksum") != _checksum(card, tensors):
            raise ValueError("its checksum does not match")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{state} is damaged ({error}). Put back a copy of it, or go on in a new folder with --from {run / LAST}."
        ) from error
    if newer:
        raise InputError(f"{state} has format {card['format']}, from a later release; upgrade depthloom.")
    # Fill in defaults for any config fields that were added to the model since the run began.
    defaults = json.loads(json.dumps(asdict(classes(card["identity"]["model"])[1]())))
    identity = card["identity"] | {"config": defaults | card["identity"]["config"]}
    about = card.get("about") or (read_card(run / LAST) if (run / LAST).exists() else {})
    about = {key: about[key] for key in ("training_data", "runs", "terms") if key in about}
    return RunState(identity, Progress(**card["progress"]), tensors, about, card.get("origin", {}))


def refuse_changes(run: Path, stored: dict[str, Any], given: dict[str, Any]) -> None:
    """Raise if a `given` value differs from the `stored` one. Keys missing from `stored` are accepted."""
    if changed := [key for key, value in given.items() if stored.get(key, value) != value]:
        what = ", ".join(changed)
        raise InputError(f"{run} holds a run that differs in its {what}. Repeat its command, or give -o a new folder.")


def _checksum(card: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    """A CRC-32 of the metadata and tensors, since safetensors detects a truncated file but not a changed byte."""
    checksum = zlib.crc32(json.dumps(card).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode() + tensors[name].numpy().tobytes(), checksum)
    return checksum
