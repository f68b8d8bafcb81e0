"""Rewrite a trunk's convolutions in ONNX's quantise-dequantise form, with the same int8 values as `engine/` uses."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.models.base import Network
from depthloom.nn.ranges import Range, convolutions


def quantised(network: Network) -> Network:
    """Return a copy of `network` with int8 convolutions. The copy can be exported, but not run in PyTorch."""
    network = copy.deepcopy(network)
    for trunk in network.trunks().values():
        layers = convolutions(trunk)
        for name, span in trunk.ranges.items():
            trunk.set_submodule(name, _Int8Convolution(layers[name], span))
    return network


class _Int8Convolution(nn.Module):
    steps: Tensor
    zeros: Tensor
    filters: Tensor
    scale: Tensor

    def __init__(self, layer: nn.Conv2d, span: Range) -> None:
        super().__init__()
        self.bias, self.stride, self.padding, self.dilation = layer.bias, layer.stride, layer.padding, layer.dilation
        filters, scale = span.round_weight(layer.weight.detach().numpy())
        self.register_buffer("steps", torch.from_numpy(span.steps))
        self.register_buffer("zeros", torch.zeros(layer.in_channels, dtype=torch.int8 if span.signed else torch.uint8))
        self.register_buffer("filters", torch.from_numpy(filters))
        self.register_buffer("scale", torch.from_numpy(scale).flatten())

    def forward(self, features: Tensor) -> Tensor:
        integers = _operator("QuantizeLinear", (features, self.steps, self.zeros), 1, self.zeros.dtype)
        # The input's scales are folded into the filters, so it is dequantised with a scale of 1.
        rounded = _operator("DequantizeLinear", (integers, features.new_ones(()), self.zeros.new_zeros(())), 1)
        weight = _operator("DequantizeLinear", (self.filters, self.scale), 0)
        return functional.conv2d(rounded, weight, self.bias, self.stride, self.padding, self.dilation)


def _operator(name: str, inputs: tuple[Tensor, ...], axis: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.onnx.ops.symbolic(name, inputs, {"axis": axis}, dtype=dtype, shape=inputs[0].shape)
