"""Weights files, read without PyTorch: safetensors, with one JSON metadata entry that says how to rebuild the model."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from depthloom.errors import InputError
from depthloom.nn.ranges import Range

FORMAT_VERSION = 1
METADATA_KEY = "depthloom"


class Architecture(NamedTuple):
    """Classes are named as MODULE:CLASS under `depthloom.models`, so that each is imported only when it is needed."""

    job: Any
    network: str
    config: str
    forward: str | None = None  # the forward pass without PyTorch, for weights of the shape of the model `shipped`
    shipped: str | None = None


ARCHITECTURES = {
    "dcga": Architecture("complete", "dcga:Dcga", "dcga:DcgaConfig"),
    "atgv": Architecture("upsample", "atgv:Atgv", "atgv:AtgvConfig"),
} | {
    name: Architecture(job, f"{name.replace('-', '_')}:{stem}", f"{home}:{config}Config", f"{home}:{stem}Forward", file)
    for name, job, home, stem, config, file in (
        ("dcga-lite", "complete", "forward.completion", "DcgaLite", "DcgaLite", "dcga-lite"),
        ("dcga-nano", "complete", "forward.completion", "DcgaNano", "DcgaLite", "dcga-nano"),
        ("dcga-vit", "complete", "forward.completion", "DcgaVit", "DcgaVit", "dcga-vit"),
        ("atgv-lite", "upsample", "forward.upsampling", "AtgvLite", "AtgvLite", "atgv-lite"),
        ("atgv-denoise", "denoise", "forward.denoising", "AtgvDenoise", "AtgvDenoise", "atgv-lite-denoise"),
    )
}


class StoredModel(NamedTuple):
    card: dict[str, Any]
    tensors: dict[str, np.ndarray]


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise InputError(f"there is no architecture {name!r}; choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def imported(name: str) -> Any:
    return resolve_name(f"depthloom.models.{name}")


def as_config(kind: Any, stored: Mapping[str, Any]) -> Any:
    return kind(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})


def read_card(path: Path) -> dict[str, Any]:
    """The metadata of a weights file."""
    try:
        with safe_open(path, "np") as stored:
            card = json.loads((stored.metadata() or {})[METADATA_KEY])
        newer = card["format"] > FORMAT_VERSION
        card = card | {"architecture": str(card["architecture"]), "config": dict(card["config"])}
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a depthloom weights file; use a model.safetensors that depthloom train wrote."
        ) from error
    if newer:
        raise InputError(f"{path} has format {card['format']}, from a later release; upgrade depthloom.")
    return card


def read_weights(path: Path) -> StoredModel:
    card = read_card(path)
    with holding_its_model(path):
        tensors = load_file(path)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite; use an earlier checkpoint.")
    return StoredModel(card, tensors)


@contextmanager
def holding_its_model(path: Path) -> Iterator[None]:
    """Blame the file for an error while its model is rebuilt."""
    try:
        yield
    except (SafetensorError, RuntimeError, TypeError, InputError) as error:
        raise InputError(
            f"{path} does not hold the model that it describes; train or copy it again. {error}"
        ) from error


def stored_ranges(card: dict[str, Any], trunks: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, dict[str, Range]]]:
    """Each trunk's int8 ranges by layer, checked against its weights in `trunks`."""
    found = []
    try:
        for name, layers in card.get("ranges", {}).items():
            ranges = {
                key: Range(bool(each["signed"]), tuple(map(float, each["limits"]))) for key, each in layers.items()
            }
            for layer, (_, limits) in ranges.items():
                if len(limits) != trunks[name][f"{layer}.weight"].shape[1] or not all(0 < x < math.inf for x in limits):
                    raise ValueError(f"{layer} needs a positive limit for each channel")
            found.append((name, ranges))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Its int8 ranges do not fit its layers: {error}") from error
    return found
