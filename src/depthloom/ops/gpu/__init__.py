"""Triton twins of the operations, for inference, and CUDA graphs. All are opt-in."""

from depthloom.ops.dispatch import triton_kernels
from depthloom.ops.gpu.graph import Graphed

__all__ = ["Graphed", "triton_kernels"]
