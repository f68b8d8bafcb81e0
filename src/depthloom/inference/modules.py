"""Runs models that are PyTorch modules: a caller's own, one on a GPU, or one of a shape that has no shipped graph."""

import copy
import functools
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from depthloom.engine.frozen import Frozen, frozen
from depthloom.errors import InputError
from depthloom.models.base import Network
from depthloom.models.checkpoint import ranges_card, read_model
from depthloom.models.forward import Prediction
from depthloom.models.stored import ARCHITECTURES, StoredModel, imported
from depthloom.ops.dispatch import as_arrays
from depthloom.ops.inputs import as_floats

# PyTorch's private attributes for a layer's hooks. If they are ever renamed, modules stay off the engine.
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def load_on(path: Path, device: Any) -> Network:
    return read_model(path).to(_checked(device))


def placed(network: Network, device: Any) -> Network:
    """`network` in evaluation mode on `device`. It is copied if that would change the caller's."""
    target = _checked(_device_of(network) if device is None else device)
    return copy.deepcopy(network).to(target).eval() if network.training or _device_of(network) != target else network


def run_module(
    call: Callable[..., Prediction],
    network: Network,
    depth: np.ndarray,
    image: Any,
    wants_bfloat16: Callable[..., bool],
) -> Prediction:
    device = _device_of(network)
    maps = (x if x is None else torch.from_numpy(np.array(x, order="K")).to(device) for x in (depth, as_floats(image)))
    with (
        torch.no_grad(),
        torch.autocast(device.type, torch.bfloat16, network.mixed_precision and wants_bfloat16(device)),
    ):
        return as_arrays(call(network, *maps))


def frozen_module(network: Network) -> Frozen | None:
    """A snapshot for the engine, if it differs from a shipped model only in its weights and has no hooks."""
    state, names = network.state_dict(), network.stored_names()
    if (
        any(not weight.is_cpu or weight.dtype != torch.float32 for weight in state.values())
        or any(
            getattr(layer, hooks, True) or "forward" in vars(layer) for layer in network.modules() for hooks in _HOOKS
        )
        or network.architecture not in ARCHITECTURES
        or _layers(network) != _built_layers(network.architecture, network.config)
    ):
        return None
    tensors = {names[name]: weight.numpy() for name, weight in state.items()}
    card = {"architecture": network.architecture, "config": asdict(network.config)} | ranges_card(network)
    checksum = functools.reduce(lambda total, array: zlib.crc32(array.ravel("K"), total), tensors.values(), 0)
    ranges = tuple(tuple(trunk.ranges.items()) for trunk in network.trunks().values())
    return frozen(StoredModel(card, tensors), (checksum, ranges))


def _layers(network: Network) -> list[Any]:
    return [(type(layer), layer.extra_repr()) for layer in network.modules()]


@functools.lru_cache(8)
def _built_layers(architecture: str, config: Any) -> list[Any]:
    with torch.random.fork_rng(devices=[]):
        return _layers(imported(ARCHITECTURES[architecture].network)(config))


def _device_of(network: Network) -> torch.device:
    return next(network.parameters()).device


def _checked(device: Any) -> torch.device:
    try:
        probe = torch.zeros(1, device=device)
        probe.cpu()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"device {str(device)!r} is not available to this PyTorch; use cpu.") from error
