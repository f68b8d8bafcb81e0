"""Weights files: one safetensors file, with one JSON metadata entry that says how to rebuild the model."""

import dataclasses
import json
import math
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from depthloom.errors import InputError
from depthloom.io.atomic import atomic_path
from depthloom.models import weights_path
from depthloom.models.base import Network
from depthloom.nn.ranges import Range, convolutions

FORMAT_VERSION = 1
METADATA_KEY = "depthloom"
# Each architecture's class. It is in the module named after the architecture, with a dataclass named <Class>Config.
ARCHITECTURES = {
    "dcga": "Dcga",
    "dcga-lite": "DcgaLite",
    "dcga-vit": "DcgaVit",
    "atgv": "Atgv",
    "atgv-lite": "AtgvLite",
    "atgv-denoise": "AtgvDenoise",
}


def load_model(model: str | Path) -> Network:
    """A shipped model by name, or a weights file by path: a `torch.nn.Module` on the CPU, in evaluation mode."""
    path = weights_path(model)
    card = read_card(path)
    try:
        with safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (not a dict)
        # Building the model draws random initial weights, which must not advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            network = build_model(card["architecture"], card["config"])
        network.load_state_dict(tensors)
        _restore_ranges(network, card.get("ranges", {}))
    except (SafetensorError, RuntimeError, InputError) as error:
        raise InputError(
            f"{path} does not hold the model that it describes; train or copy it again. {error}"
        ) from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite; use an earlier checkpoint.")
    return network.eval()


def classes(architecture: str) -> tuple[Any, Any]:
    """The architecture's network, and the dataclass that configures it."""
    if architecture not in ARCHITECTURES:
        raise InputError(f"there is no architecture {architecture!r}; choose from {', '.join(ARCHITECTURES)}.")
    module, name = import_module(f"depthloom.models.{architecture.replace('-', '_')}"), ARCHITECTURES[architecture]
    return getattr(module, name), getattr(module, f"{name}Config")


def build_model(architecture: str, config: dict[str, Any]) -> Network:
    """An untrained model. `config` overrides the defaults of the architecture's dataclass."""
    network_class, config_class = classes(architecture)
    settings = {key: tuple(value) if isinstance(value, list) else value for key, value in config.items()}
    try:
        network = network_class(config_class(**settings)).float()
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"the config does not suit {architecture}: {error}") from error
    return network.to(memory_format=torch.channels_last) if network.mixed_precision else network


def save_model(model: Network, path: str | Path, *, half: bool = False, **about: Any) -> None:
    """Write a weights file, with `about` (`recipe`, `training_data`, `scores`) as metadata. `half` stores float16."""
    card = {"format": FORMAT_VERSION, "architecture": model.architecture, "config": dataclasses.asdict(model.config)}
    stored = model.stored_names()
    tensors = {
        stored[name]: (tensor.half() if half and tensor.ndim > 1 else tensor).detach().cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    _write(path, tensors, card | about, model)


def save_ranges(model: Network, path: Path) -> None:
    """Add the int8 ranges of `model` to its weights file at `path`, leaving the stored tensors unchanged."""
    _write(path, load_file(path), read_card(path), model)


def read_card(path: Path) -> dict[str, Any]:
    """The metadata of a weights file."""
    try:
        with safe_open(path, "pt") as stored:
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


def _write(path: str | Path, tensors: dict[str, torch.Tensor], card: dict[str, Any], model: Network) -> None:
    # Ranges go in the metadata, since a release without int8 would refuse a file with unknown tensors.
    ranges = {
        name: {layer: each._asdict() for layer, each in trunk.ranges.items()}
        for name, trunk in model.trunks().items()
        if trunk.ranges
    }
    card = {key: value for key, value in card.items() if key != "ranges"} | ({"ranges": ranges} if ranges else {})
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(tensors, {METADATA_KEY: json.dumps(card)}))


def _restore_ranges(network: Network, stored: Any) -> None:
    try:
        for name, ranges in stored.items():
            trunk = network.trunks()[name]
            layers = convolutions(trunk)
            for layer, each in ranges.items():
                limits = tuple(map(float, each["limits"]))
                if len(limits) != layers[layer].in_channels or not all(0 < limit < math.inf for limit in limits):
                    raise ValueError(f"{layer} needs a positive limit for each channel")
                trunk.ranges[layer] = Range(bool(each["signed"]), limits)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Its int8 ranges do not fit its layers: {error}") from error
