"""Finding a network, and running it on the right device at the right precision."""

import copy
import functools
from pathlib import Path

import torch
from torch import Tensor

from depthloom.errors import InputError
from depthloom.inference.arrays import Size, as_shares
from depthloom.inference.layers import in_layers
from depthloom.inference.precision import Precision, running_at
from depthloom.models.base import Job, Network, Prediction
from depthloom.models.checkpoint import load_model, shipped_names, weights_path

Model = str | Path | torch.nn.Module
Device = str | torch.device | None


def find_network(model: Model, job: Job, device: Device, depth: Tensor) -> Network:
    """Without a `device`, a module runs where it is, and a named model where `depth` is.

    A shipped model may have a second file, NAME-JOB, for another job. An upsampler also denoises, at a factor of 1.
    """
    if isinstance(model, str | Path):
        path = weights_path(
            f"{model}-{job}" if isinstance(model, str) and f"{model}-{job}" in shipped_names() else model
        )
        status = path.stat()
        version = (status.st_ino, status.st_mtime_ns, status.st_size)
        network = _loaded(path.resolve(), version, _device(depth.device if device is None else device))
    elif isinstance(model, Network):
        network, place = model, _device(place_of(model) if device is None else device)
        if model.training or place_of(model) != place:
            network = copy.deepcopy(model).to(place).eval()
    else:
        raise InputError(f"model is a {type(model).__name__}; give a name, a path, or what load_model returned.")
    if network.job != job and (network.job, job) != ("upsample", "denoise"):
        raise InputError(f"{network.architecture} is a model for {network.job}, not {job}; leave model at its default.")
    return network


def predict(network: Network, depth: Tensor, image: Tensor | None, size: Size, precision: Precision) -> Prediction:
    network.check_input(depth, image, size)
    place, image = place_of(network), as_shares(image)

    def run(depth: Tensor, image: Tensor | None) -> Prediction:
        inputs = (depth.to(place), None if image is None else image.to(place))
        with torch.no_grad(), running_at(precision, network, place, size):
            return network(*inputs) if network.job == "complete" else network(*inputs, size)

    return in_layers(run, network.job, depth, image) if network.scale_free else run(depth, image)


@functools.lru_cache(4)
def _loaded(path: Path, version: tuple[int, ...], device: torch.device) -> Network:
    """`version` makes a rewritten file load afresh."""
    return load_model(path).to(device)


def place_of(network: Network) -> torch.device:
    return next(network.parameters()).device


def _device(name: str | torch.device) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.cpu()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"device {str(name)!r} is not available to this PyTorch; use cpu.") from error
