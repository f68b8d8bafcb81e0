"""Choosing between an operation's plain PyTorch definition and its twins: faster kernels that give the same result."""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import numpy as np

from depthloom.errors import InputError
from depthloom.ops.arrays import Array, is_traced, torch

MAP = "B×1×H×W"
Operation = TypeVar("Operation", bound=Callable[..., Any])
Shape = str | tuple[str, ...]
_triton_is_wanted = ContextVar("triton_is_wanted", default=False)


def twinned(*, gradients: Collection[str] = (), gpu: bool = False, **shapes: Shape) -> Callable[[Operation], Operation]:
    """Decorate an operation NAME to run NAME_fused (in `cpu/`) or NAME_triton (in `gpu/`) when the inputs allow.

    The plain definition takes tensors, and NAME_fused takes NumPy arrays, so arrays always go to it. `gradients` names
    the arguments that NAME_differentiable (in `cpu/gradients.py`) can differentiate. Kernels do not check indices,
    so the `shapes` of the arguments are checked first. The plain definition stays reachable as `__wrapped__`.
    """

    def decorate(plain: Operation) -> Operation:
        signature, module = inspect.signature(plain), plain.__module__.rpartition(".")[2]

        @functools.cache
        def twin(home: str, suffix: str) -> Callable[..., Any]:
            return getattr(import_module(f"depthloom.ops.{home}"), f"{plain.__name__}_{suffix}")

        @functools.wraps(plain)
        def run(*arguments: Any, **keywords: Any) -> Any:
            if is_traced() and not isinstance(_flattened(arguments)[0], np.ndarray):
                return plain(*arguments, **keywords)
            call = signature.bind(*arguments, **keywords)
            call.apply_defaults()
            check_shapes(call.arguments, shapes)
            if isinstance(_flattened(call.args)[0], np.ndarray):
                return twin(f"cpu.{module}", "fused")(*call.args)
            floats = _floats(call.args)
            if gpu and suits_triton(*floats):
                return twin(f"gpu.{module}", "triton")(*_flattened(call.args))  # a custom op takes no tuples of tensors
            constant = _floats(value for name, value in call.arguments.items() if name not in gradients)
            if not suits_numba(*floats) or needs_gradient(*constant):
                return plain(*call.args)
            if needs_gradient(*floats):
                return twin("cpu.gradients", "differentiable")(*call.args)
            return as_tensors(twin(f"cpu.{module}", "fused")(*as_arrays(call.args)))

        return cast(Operation, run)

    return decorate


def check_shapes(arguments: dict[str, Any], shapes: dict[str, Shape]) -> None:
    """Check `arguments` against patterns such as "B×1×H×W". A letter is one size; h and w are ⌈H/2⌉ and ⌈W/2⌉.

    A tuple of patterns describes the first fields of an argument that is a named tuple.
    """
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        value = arguments[name]
        for part, pattern in zip(value, shape, strict=False) if isinstance(shape, tuple) else [(value, shape)]:
            if part is None:
                continue
            found, axes = tuple(getattr(part, "shape", part)), pattern.split("×")
            bound = (int(a) if a.isdigit() else sizes.setdefault(a, n) for a, n in zip(axes, found, strict=False))
            if found != tuple(bound) or len(found) != len(axes):
                raise ValueError(f"{name} has shape {found}, but the other inputs call for {pattern} with {sizes}")
            sizes |= {axis.lower(): (sizes[axis] + 1) // 2 for axis in "HW" if axis in sizes}


def mapped(convert: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """`value` with `convert` applied to each part of that `kind`, inside tuples and named tuples too."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([mapped(convert, kind, each) for each in value])
    return convert(value) if isinstance(value, kind) else value


def as_arrays(value: Any) -> Any:
    return mapped(lambda tensor: tensor.numpy(force=True), torch.Tensor, value)


def as_tensors(value: Any) -> Any:
    return mapped(torch.from_numpy, np.ndarray, value)


def _flattened(values: Iterable[Any]) -> list[Any]:
    return [part for value in values for part in (value if isinstance(value, tuple) else (value,))]


def _floats(values: Iterable[Any]) -> list[Array]:
    return [each for each in _flattened(values) if isinstance(each, torch.Tensor) and each.is_floating_point()]


@contextmanager
def triton_kernels() -> Iterator[None]:
    """Within this block and this thread, use the Triton kernels for GPU tensors that need no gradient."""
    if find_spec("triton") is None:
        raise InputError("the GPU kernels need Triton; install a CUDA build of PyTorch, which brings it on Linux.")
    token = _triton_is_wanted.set(True)
    try:
        yield
    finally:
        _triton_is_wanted.reset(token)


def has_bfloat16(device: Any = None) -> bool:
    """Whether `device`, by default the CPU, has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device is not None and device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (device is None or device.type == "cpu") and "avx512bf16" in processor_features()


@functools.cache
def processor_features() -> frozenset[str]:
    """The instruction sets of this processor, as LLVM names them."""
    from llvmlite import binding

    return frozenset(name for name, present in binding.get_host_cpu_features().items() if present)


def needs_gradient(*tensors: Array) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def suits_numba(*tensors: Array) -> bool:
    return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def suits_triton(*tensors: Array) -> bool:
    """Whether `triton_kernels` is active and all `tensors` are float32, on a GPU or interpreted, with no gradient."""
    if not _triton_is_wanted.get() or needs_gradient(*tensors):
        return False
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    return all((tensor.is_cuda or interpreted) and tensor.dtype == torch.float32 for tensor in tensors)
