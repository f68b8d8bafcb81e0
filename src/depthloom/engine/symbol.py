"""A symbolic tensor that records the PyTorch operations applied to it as an OpenVINO graph.

OpenVINO's own converter needs TorchScript, which is deprecated, or `torch.export`, which takes seconds to import and
to run. Tracing with `Symbol` takes milliseconds and patches nothing, so other threads may use PyTorch meanwhile.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from depthloom.engine.runtime import opset

Node = Any
# OpenVINO transposes an output to channels-first several times faster when its channel count is a multiple of this.
CHANNEL_GROUP = 4
# For a side n up to this, a nearest-neighbour resize to 2n − 1 equals doubling and cropping, despite float32 rounding.
MOST_HALF_SIDE = 1024
Convolve = Callable[["Symbol", Tensor, np.ndarray], tuple[Node, Node]]


class Symbol:
    """A float32 tensor of fixed shape. `convolve(input, weight, padded weight)` gives a convolution's input nodes."""

    dtype = torch.float32

    def __init__(self, node: Node, convolve: Convolve) -> None:
        self.node, self.convolve = node, convolve
        self.padded = node  # `node` with any padding channels that `conv2d` appended
        self.before_doubling: Symbol | None = None  # the source, if this is its 2× nearest-neighbour enlargement
        self.shape = torch.Size(node.get_output_shape(0))
        self.ndim = len(self.shape)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Sequence[Any] = (), options: Any = None) -> Any:
        first = arguments[0][0] if isinstance(arguments[0], tuple | list) else arguments[0]
        name = function.__name__
        if not isinstance(first, Symbol):  # a weight on the left of an operator
            return getattr(arguments[1], f"__r{name.strip('_')}__")(first)
        if name == "cat":
            return first._joined(*arguments, **options or {})
        return getattr(first, name)(*arguments[1:], **options or {})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the engine has no operation {name!r}")

    def __len__(self) -> int:
        return self.shape[0]

    def _of(self, node: Node) -> "Symbol":
        return Symbol(node, self.convolve)

    # Arithmetic

    def __add__(self, other: Any) -> "Symbol":
        return self._of(opset.add(self.node, as_node(other)))

    def __mul__(self, other: Any) -> "Symbol":
        return self._of(opset.multiply(self.node, as_node(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Symbol":
        return self._of(opset.subtract(self.node, as_node(other)))

    def __rsub__(self, other: Any) -> "Symbol":
        return self._of(opset.subtract(as_node(other), self.node))

    def __truediv__(self, other: Any) -> "Symbol":
        return self._of(opset.divide(self.node, as_node(other)))

    def __matmul__(self, other: Any) -> "Symbol":
        return self._of(opset.matmul(self.node, as_node(other), False, False))

    def reciprocal(self) -> "Symbol":
        return self._of(opset.divide(as_node(1), self.node))

    def mean(self, dim: int | Sequence[int], keepdim: bool = False) -> "Symbol":
        return self._of(opset.reduce_mean(self.node, _integers(dim), keepdim))

    def relu(self, inplace: bool = False) -> "Symbol":
        return self._of(opset.relu(self.node))

    def hardtanh(self, min_val: float, max_val: float, inplace: bool = False) -> "Symbol":
        return self._of(opset.clamp(self.node, min_val, max_val))

    def gelu(self, approximate: str = "none") -> "Symbol":
        return self._of(opset.gelu(self.node, "ERF" if approximate == "none" else "TANH"))

    def exp(self) -> "Symbol":
        return self._of(opset.exp(self.node))

    def sigmoid(self) -> "Symbol":
        return self._of(opset.sigmoid(self.node))

    # Layers

    def conv2d(self, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
        count = len(weight)
        extra = -count % CHANNEL_GROUP if groups == 1 else 0
        features, filters = self.convolve(self, weight, np.pad(_array(weight), ((0, extra), (0, 0), (0, 0), (0, 0))))
        if groups > 1:
            filters = opset.reshape(filters, _integers((groups, -1, *weight.shape[1:])), False)
        convolution = opset.group_convolution if groups > 1 else opset.convolution
        whole = self._of(convolution(features, filters, stride, padding, padding, dilation))
        if bias is not None:
            whole += np.pad(_array(bias), (0, extra))[None, :, None, None]
        result = whole[:, :count]
        result.padded = whole.node
        return result

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> "Symbol":
        result = self._of(opset.matmul(self.node, as_node(weight), False, True))
        return result if bias is None else result + bias

    def layer_norm(self, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5) -> "Symbol":
        result = self._of(opset.mvn(self.node, _integers(range(-len(shape), 0)), True, eps, "INSIDE_SQRT"))
        result = result if weight is None else result * weight
        return result if bias is None else result + bias

    def interpolate(self, size: Any, scale_factor: Any, mode: str, align_corners: Any, **_: Any) -> "Symbol":
        size = size or [math.floor(side * scale_factor) for side in self.shape[2:]]
        between = "align_corners" if align_corners else "half_pixel"
        kind, origin = {"nearest": ("nearest", "asymmetric"), "bilinear": ("linear_onnx", between)}[mode]
        options = {"coordinate_transformation_mode": origin, "nearest_mode": "floor", "axes": _integers((2, 3))}
        result = self._of(opset.interpolate(self.node, _integers(size), kind, "sizes", **options))
        result.before_doubling = (
            self if mode == "nearest" and list(size) == [2 * side for side in self.shape[2:]] else None
        )
        return result

    def pixel_shuffle(self, factor: int) -> "Symbol":
        return self._of(opset.depth_to_space(self.node, "depth_first", factor))

    # Shapes

    def _joined(self, parts: Sequence[Any], dim: int = 0) -> "Symbol":
        return self._of(opset.concat([as_node(part) for part in parts], dim))

    def __getitem__(self, index: Any) -> "Symbol":
        slices = list(index) if isinstance(index, tuple) else [index]
        if ... in slices:
            at = slices.index(...)
            slices[at : at + 1] = [slice(None)] * (self.ndim - len(slices) + 1)
        bounds = [each.indices(side) for each, side in zip(slices, self.shape, strict=False)]
        if all(bound == (0, side, 1) for bound, side in zip(bounds, self.shape, strict=False)):
            return self
        if self.before_doubling is not None and self._trims_a_pixel(bounds):  # resize directly, saving a copy
            return self.before_doubling.interpolate([stop for _, stop, _ in bounds[2:]], None, "nearest", None)
        return self._of(opset.slice(self.node, *map(_integers, zip(*bounds, strict=True))))

    def _trims_a_pixel(self, bounds: list[tuple[int, int, int]]) -> bool:
        """Whether the slice only drops the last row, the last column, or both."""
        allowed = [[(0, side - cut, 1) for cut in range(1 + (axis > 1))] for axis, side in enumerate(self.shape)]
        fits = len(bounds) == self.ndim and max(self.shape[2:]) <= 2 * MOST_HALF_SIDE
        return fits and all(bound in choices for bound, choices in zip(bounds, allowed, strict=True))

    def reshape(self, *shape: Any) -> "Symbol":
        return self._of(opset.reshape(self.node, _integers(shape), False))

    view = reshape

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "Symbol":
        return self.reshape(*self.shape[:start_dim], -1, *self.shape[end_dim % self.ndim + 1 :])

    def unflatten(self, dim: int, sizes: Sequence[int]) -> "Symbol":
        return self.reshape(*self.shape[:dim], *sizes, *self.shape[dim % self.ndim + 1 :])

    def permute(self, *order: Any) -> "Symbol":
        return self._of(opset.transpose(self.node, _integers(order) % self.ndim))

    def transpose(self, first: int, second: int) -> "Symbol":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def contiguous(self, *_: Any, **__: Any) -> "Symbol":
        """Do nothing, since OpenVINO chooses memory layouts and types itself."""
        return self

    to = contiguous


def as_node(value: Any) -> Node:
    return value.node if isinstance(value, Symbol) else opset.constant(_array(value))


def _array(value: Any) -> np.ndarray:
    return np.array(value.detach().numpy() if isinstance(value, Tensor) else value, np.float32, order="C")


def _integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64).ravel()
