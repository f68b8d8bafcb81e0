"""Finding a model, and running it on NumPy arrays at the right precision: on the engine, or else in PyTorch."""

import functools
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeAlias, get_args

import numpy as np

from depthloom.engine.frozen import Frozen, frozen
from depthloom.engine.runtime import Numbers
from depthloom.errors import InputError, require
from depthloom.geometry.maps import Size
from depthloom.inference import ModelJob, Precision
from depthloom.inference.splitting import in_layers
from depthloom.models import weights_path
from depthloom.models.forward import Forward, Prediction
from depthloom.models.stored import holding_its_model, read_weights
from depthloom.ops.dispatch import has_bfloat16

Model: TypeAlias = str | Path | Forward
Device: TypeAlias = Any  # a name such as "cuda", a `torch.device`, or None

# Below this size, "auto" uses float32: such frames are quick, and compiling for each size would not pay.
LARGE_FROM_PIXELS = 320 * 240


class Runner:
    """A model for `job`, as a function of (depth, image, size). `network` says what the model is and can do.

    With no `device`, a module stays on its own, and a model given by name or path loads on `default_device`.
    """

    def __init__(
        self, model: Model, job: ModelJob, device: Device, default_device: Device, precision: Precision, **options: Any
    ) -> None:
        if precision not in get_args(Precision):
            raise InputError(f"precision is {precision!r}; choose auto, float32, bfloat16 or int8.")
        self.precision, self._options = precision, options
        found: Any = model
        if isinstance(model, str | Path):
            status = (path := weights_path(model, job)).stat()
            version = (path.resolve(), status.st_ino, status.st_mtime_ns, status.st_size)
            found = _loaded(path, version, str(default_device if device is None else device))
        elif isinstance(model, Forward):
            found = _modules().placed(model, device)
        else:
            raise InputError(f"model is a {type(model).__name__}; give a name, a path, or what load_model returned.")
        self._file = found if isinstance(found, Frozen) else None
        self.network: Forward = found.forward if self._file else found
        if (own := self.network.job) != job and (own, job) != ("upsample", "denoise"):  # an upsampler may denoise
            raise InputError(
                f"{self.network.architecture} is a model for {own}, not {job}; leave model at its default."
            )

    def __call__(self, depth: np.ndarray, image: np.ndarray | None, size: Size) -> Prediction:
        """For a denoiser, `depth` must have no holes, and filled pixels must be negated."""
        self.network.check_input(depth, image, size)
        if self.network.scale_free:
            return in_layers(self._forward, self.network.job, depth, image, size)
        return self._forward(depth, image, size)

    def _forward(self, depth: np.ndarray, image: np.ndarray | None, size: Size) -> Prediction:
        large, precision = size[0] * size[1] >= LARGE_FROM_PIXELS, self.precision
        int8 = precision == "int8" or (precision == "auto" and large)
        # PyTorch can emulate bfloat16, and needs no compiling, so a module keeps to it where the engine gains nothing.
        gains = (int8 or large) and (precision != "bfloat16" or has_bfloat16())

        def call(network: Any, depth: Any, image: Any) -> Prediction:
            if network.job == "denoise":
                return network.clean(abs(depth), depth > 0, image, **self._options)
            forward = network if callable(network) else network.forward
            return forward(depth, image) if network.job == "complete" else forward(depth, image, size)

        def wants_bfloat16(device: Device = None) -> bool:
            return precision == "bfloat16" or (precision == "auto" and large and has_bfloat16(device))

        if (model := self._file or (self._frozen_module if gains else None)) is None:
            return _modules().run_module(call, self.network, depth, image, wants_bfloat16)
        floats: Numbers = "bf16" if wants_bfloat16() and has_bfloat16() else "f32"
        with np.errstate(all="ignore"):
            return call(
                model.at("int8" if int8 else floats, floats, not (int8 or large or floats == "bf16")), depth, image
            )

    @functools.cached_property
    def _frozen_module(self) -> Frozen | None:
        return _modules().frozen_module(self.network)


@functools.lru_cache(4)
def _loaded(path: Path, version: Hashable, device: str) -> Frozen | Forward:
    """`version` is part of the cache's key, so that a rewritten file loads afresh."""
    # glibc keeps freed memory up to twice the largest block that it has seen, if that is under 32 MB. A small frame's
    # blocks are too small, so every call would pay for page faults again. This block is never touched.
    np.empty(31 * 2**20, np.uint8)
    if device == "cpu":
        stored = read_weights(path)
        with holding_its_model(path):
            if found := frozen(stored, version):
                return found
    why = "these weights have no shipped model's shape" if device == "cpu" else f"the device is {device}"
    return _modules(f"{why}, so this").load_on(path, device)


def _modules(what: str = "this") -> Any:
    require("torch", "torch", what)
    from depthloom.inference import modules

    return modules
