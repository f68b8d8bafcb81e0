"""Which twin of an operation suits its inputs."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

import torch
from torch import Tensor

from depthloom.errors import InputError

_triton_is_wanted = ContextVar("triton_is_wanted", default=False)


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


def is_traced() -> bool:
    """Export and compilation must see the plain definition: they cannot look inside a kernel."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and "avx512bf16" in processor_features()


@functools.cache
def processor_features() -> frozenset[str]:
    """By LLVM's names."""
    from llvmlite import binding

    return frozenset(name for name, present in binding.get_host_cpu_features().items() if present)


def may_branch(tensor: Tensor) -> bool:
    """Whether Python may skip work by this tensor's values. A trace or a CUDA graph would freeze the choice."""
    return tensor.is_cpu and not is_traced()


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def suits_numba(*tensors: Tensor | None) -> bool:
    """Whether all are float32 on the CPU, outside export and compilation."""
    return not is_traced() and all(
        tensor is None or (tensor.is_cpu and tensor.dtype == torch.float32) for tensor in tensors
    )


def suits_triton(*tensors: Tensor | None) -> bool:
    """Whether Triton was asked for, and all are float32 on a GPU (or in its interpreter) and need no gradient."""
    if is_traced() or not _triton_is_wanted.get() or needs_gradient(*tensors):
        return False
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    return all(
        tensor is None or ((tensor.is_cuda or interpreted) and tensor.dtype == torch.float32) for tensor in tensors
    )


def require_shape(shape: tuple[int, ...], **tensors: Tensor | None) -> None:
    """Kernels do not check their indices, so a wrong shape must stop here."""
    for name, tensor in tensors.items():
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but the other inputs call for {tuple(shape)}")
