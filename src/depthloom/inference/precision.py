"""What a `precision` means for a model, a device and a frame: which numbers, and whether the engine does the work."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Literal, get_args

import torch
from torch import Tensor

from depthloom.errors import InputError
from depthloom.inference.arrays import Size
from depthloom.models.base import Network
from depthloom.nn.trunk import Trunk, standing_in
from depthloom.ops.dispatch import has_bfloat16

Precision = Literal["auto", "float32", "bfloat16", "int8"]
# Smaller frames are quick anyway, so they get float32's exactness and wait for no compiler.
LARGE_FROM_PIXELS = 200_000
# PyTorch has no public way to ask for a layer's hooks. Should these names go, it runs every layer itself.
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


@contextmanager
def running_at(precision: Precision, network: Network, place: torch.device, size: Size) -> Iterator[None]:
    """Within this block and this thread, `network` runs at `precision`, or in floats where int8 is not to be had."""
    if precision not in get_args(Precision):
        raise InputError(f"precision is {precision!r}; choose auto, float32, bfloat16 or int8.")
    large = size[0] * size[1] >= LARGE_FROM_PIXELS
    int8 = precision == "int8" or (precision == "auto" and large)
    halved = precision == "bfloat16" or (precision == "auto" and large and has_bfloat16(place))
    # Only PyTorch emulates bfloat16.
    on_engine = (int8 or large) and place.type == "cpu" and (not halved or has_bfloat16(place))
    with (
        torch.autocast(place.type, torch.bfloat16, enabled=halved and network.mixed_precision),
        standing_in(functools.partial(_run, int8=int8, halved=halved) if on_engine else None),
    ):
        yield


def _run(trunk: Trunk, inputs: tuple[Tensor, ...], *, int8: bool, halved: bool) -> tuple[Tensor, ...]:
    if _suits_engine(trunk):
        from depthloom.engine.running import is_inherited, run_trunk

        if not is_inherited():
            return run_trunk(trunk, inputs, "int8" if int8 and trunk.ranges else "bf16" if halved else "f32")
    return trunk.run_layers(*inputs)


def _suits_engine(trunk: Trunk) -> bool:
    """A caller who has converted a trunk's weights, or put hooks on its layers, means PyTorch to run them."""
    return (
        find_spec("openvino") is not None
        and all(weight.dtype == torch.float32 for weight in trunk.parameters())
        and not any(getattr(layer, hooks, True) for layer in trunk.modules() for hooks in _HOOKS)
    )
