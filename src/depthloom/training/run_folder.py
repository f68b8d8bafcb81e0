"""A run's folder. `state.safetensors` alone decides where a run stands; the weights files follow from it."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path, remove_abandoned
from depthloom.models.base import Network
from depthloom.models.checkpoint import save_model
from depthloom.training.recipe import default_config

FORMAT_VERSION = 1
METADATA_KEY = "depthloom-run"


@dataclass(frozen=True)
class Progress:
    step: int = 0  # how many are done
    error: float | None = None  # on validation, after that step
    best_step: int = 0
    best_error: float | None = None
    first_error: float | None = None  # of the weights that the run started from, if they were trained

    def after(self, step: int, error: float) -> "Progress":
        if self.best_error is None or error < self.best_error:
            return Progress(step, error, step, error, self.first_error)
        return Progress(step, error, self.best_step, self.best_error, self.first_error)


class RunFolder:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = path, identity
        self.state, self.last, self.best = (path / f"{name}.safetensors" for name in ("state", "model", "best"))
        self.curves = path / "tensorboard"

    def read_state(self) -> tuple[Progress, dict[str, Tensor]] | None:
        """None for a new run. A folder that holds anything of another run is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give -o a folder.")
        if not self.state.exists():
            if self.last.exists() or self.best.exists():
                raise InputError(
                    f"{self.path} already holds weights, and no state to resume from; give -o a new folder."
                )
            return None
        try:
            with safe_open(self.state, "pt") as stored:
                card = json.loads((stored.metadata() or {})[METADATA_KEY])
                newer = card["format"] > FORMAT_VERSION
                tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (not a dict)
            if not newer and card.pop("checksum") != _checksum(card, tensors):
                raise ValueError("its checksum does not match")
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.state} is damaged ({error}). Put back a copy of it, or go on in a new folder with "
                f"--from {self.last}."
            ) from error
        if newer:
            raise InputError(f"{self.state} has format {card['format']}, from a later release; upgrade depthloom.")
        # A model's config may have gained fields since.
        saved = card["identity"] | {"config": default_config(card["identity"]["model"]) | card["identity"]["config"]}
        if changed := [key for key, value in saved.items() if self.identity.get(key) != value]:
            raise InputError(
                f"{self.path} holds a run that differs in its {', '.join(changed)}. Repeat its command to resume it, "
                "or give -o a new folder."
            )
        return Progress(**card["progress"]), tensors

    def write_state(self, progress: Progress, tensors: dict[str, Tensor]) -> None:
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        card = {"format": FORMAT_VERSION, "identity": self.identity, "progress": asdict(progress)}
        with atomic_path(self.state) as partial:
            partial.write_bytes(
                save(tensors, {METADATA_KEY: json.dumps(card | {"checksum": _checksum(card, tensors)})})
            )

    def write_weights(self, progress: Progress, model: Network, **about: Any) -> None:
        scores = {"step": progress.step, "validation_error": progress.error}
        for path in (self.last, self.best) if progress.step == progress.best_step else (self.last,):
            save_model(model, path, scores=scores, **about)

    def remove_partial_files(self) -> None:
        remove_abandoned((self.state, self.last, self.best))


def saved_identity(path: Path) -> dict[str, Any] | None:
    """That of the run in a folder, if it can be read. `read_state` says what is wrong with one that cannot."""
    try:
        with safe_open(path / "state.safetensors", "pt") as stored:
            return dict(json.loads((stored.metadata() or {})[METADATA_KEY])["identity"])
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        return None


def _checksum(card: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    """safetensors notices a truncated file, but not a changed byte."""
    checksum = zlib.crc32(json.dumps(card).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode() + tensors[name].numpy().tobytes(), checksum)
    return checksum
