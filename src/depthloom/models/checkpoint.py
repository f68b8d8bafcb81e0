"""Builds, loads and saves models as PyTorch modules."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from depthloom.errors import InputError
from depthloom.io.atomic import write_file
from depthloom.models.base import Network
from depthloom.models.stored import (
    FORMAT_VERSION,
    METADATA_KEY,
    as_config,
    find_architecture,
    holding_its_model,
    imported,
    read_card,
    read_weights,
    stored_ranges,
)


def read_model(path: Path) -> Network:
    stored = read_weights(path)
    with holding_its_model(path), torch.random.fork_rng(devices=[]):  # building draws from the caller's generator
        network = build_model(stored.card["architecture"], stored.card["config"])
        network.load_state_dict({name: torch.from_numpy(array) for name, array in stored.tensors.items()})
        trunks = network.trunks()
        for name, ranges in stored_ranges(stored.card, {name: trunk.state_dict() for name, trunk in trunks.items()}):
            trunks[name].ranges = ranges
    return network.eval()


def classes(architecture: str) -> tuple[Any, Any]:
    """The architecture's network, and the dataclass that configures it."""
    entry = find_architecture(architecture)
    return imported(entry.network), imported(entry.config)


def build_model(architecture: str, config: dict[str, Any]) -> Network:
    """An untrained model. `config` overrides the defaults of the architecture's dataclass."""
    network_class, config_class = classes(architecture)
    try:
        network = network_class(as_config(config_class, config)).float()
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


def ranges_card(model: Network) -> dict[str, Any]:
    """Ranges go in the metadata, since a release without int8 would refuse a file with unknown tensors."""
    ranges = {
        name: {layer: each._asdict() for layer, each in trunk.ranges.items()}
        for name, trunk in model.trunks().items()
        if trunk.ranges
    }
    return {"ranges": ranges} if ranges else {}


def _write(path: str | Path, tensors: dict[str, torch.Tensor], card: dict[str, Any], model: Network) -> None:
    card = {key: value for key, value in card.items() if key != "ranges"} | ranges_card(model)
    write_file(path, save(tensors, {METADATA_KEY: json.dumps(card)}))
