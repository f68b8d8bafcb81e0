"""Finding a network, and running it on its device at the right precision."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from depthloom.errors import InputError
from depthloom.geometry.maps import Size
from depthloom.inference import ModelJob, Precision
from depthloom.inference.arrays import as_floats
from depthloom.inference.splitting import in_layers
from depthloom.models import weights_path
from depthloom.models.base import Network, Prediction
from depthloom.models.checkpoint import load_model
from depthloom.nn.trunk import Trunk, standing_in
from depthloom.ops.dispatch import has_bfloat16

Model = str | Path | torch.nn.Module
Device = str | torch.device | None

# Below this size, "auto" uses float32 in PyTorch: such frames are quick, and compiling for OpenVINO would not pay.
LARGE_FROM_PIXELS = 200_000
# PyTorch's private attributes for a layer's hooks. If they are ever renamed, `_run_trunk` falls back to PyTorch.
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


class Runner:
    """Wraps a network as a function of (depth, image, size). The `Prediction` is on the same device as the depth."""

    def __init__(self, network: Network, precision: Precision) -> None:
        if precision not in get_args(Precision):
            raise InputError(f"precision is {precision!r}; choose auto, float32, bfloat16 or int8.")
        self.network, self.precision = network, precision

    def __call__(self, depth: Tensor, image: Tensor | None, size: Size) -> Prediction:
        """For a denoiser, `depth` must have no holes, and filled pixels must be negated."""
        self.network.check_input(depth, image, size)
        if self.network.scale_free:
            return in_layers(self._forward, self.network.job, depth, as_floats(image), size)
        return self._forward(depth, as_floats(image), size)

    def _forward(self, depth: Tensor, image: Tensor | None, size: Size) -> Prediction:
        network: Any = self.network
        device = _device_of(network)
        given, image = depth.to(device), None if image is None else image.to(device)
        with torch.no_grad(), running_at(self.precision, network, device, size):
            if network.job == "denoise":
                prediction = network.clean(given.abs(), given > 0, image)
            else:
                prediction = network(given, image) if network.job == "complete" else network(given, image, size)
        return Prediction._make(None if maps is None else maps.to(depth.device) for maps in prediction)


def find_network(model: Model, job: ModelJob, device: Device, default_device: Device) -> Network:
    """Load or check the model for `job`. An upsampler may denoise."""
    if isinstance(model, str | Path):
        path = weights_path(model, job)
        status = path.stat()
        version = (status.st_ino, status.st_mtime_ns, status.st_size)
        network = _loaded(path.resolve(), version, _checked(default_device if device is None else device))
    elif isinstance(model, Network):
        network, target = model, _checked(_device_of(model) if device is None else device)
        if model.training or _device_of(model) != target:
            network = copy.deepcopy(model).to(target).eval()
    else:
        raise InputError(f"model is a {type(model).__name__}; give a name, a path, or what load_model returned.")
    if network.job != job and (network.job, job) != ("upsample", "denoise"):
        raise InputError(f"{network.architecture} is a model for {network.job}, not {job}; leave model at its default.")
    return network


@contextmanager
def running_at(precision: Precision, network: Network, device: torch.device, size: Size) -> Iterator[None]:
    """Run `network` at `precision` in this block and thread. Where int8 is unavailable, floats are used."""
    large = size[0] * size[1] >= LARGE_FROM_PIXELS
    int8 = precision == "int8" or (precision == "auto" and large)
    bfloat16 = precision == "bfloat16" or (precision == "auto" and large and has_bfloat16(device))
    # OpenVINO needs hardware support for bfloat16, whereas PyTorch can emulate it.
    on_engine = (int8 or large) and device.type == "cpu" and (not bfloat16 or has_bfloat16(device))
    with (
        torch.autocast(device.type, torch.bfloat16, enabled=bfloat16 and network.mixed_precision),
        standing_in(functools.partial(_run_trunk, int8=int8, bfloat16=bfloat16) if on_engine else None),
    ):
        yield


def _run_trunk(trunk: Trunk, inputs: tuple[Tensor, ...], *, int8: bool, bfloat16: bool) -> tuple[Tensor, ...]:
    """Run on OpenVINO if possible. Use PyTorch if the trunk has hooks or non-float32 weights."""
    if (
        find_spec("openvino") is not None
        and all(weight.dtype == torch.float32 for weight in trunk.parameters())
        and not any(getattr(layer, hooks, True) for layer in trunk.modules() for hooks in _HOOKS)
    ):
        from depthloom.engine.running import is_inherited, run_trunk

        if not is_inherited():
            return run_trunk(trunk, inputs, "int8" if int8 and trunk.ranges else "bf16" if bfloat16 else "f32")
    return trunk.run_layers(*inputs)


@functools.lru_cache(4)
def _loaded(path: Path, version: tuple[int, ...], device: torch.device) -> Network:
    """`version` is only part of the cache's key, so that a rewritten file loads afresh."""
    return load_model(path).to(device)


def _device_of(network: Network) -> torch.device:
    return next(network.parameters()).device


def _checked(device: Device) -> torch.device:
    try:
        probe = torch.zeros(1, device=device)
        probe.cpu()
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"device {str(device)!r} is not available to this PyTorch; use cpu.") from error
