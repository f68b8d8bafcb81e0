"""A trunk as an OpenVINO model, for one frame of fixed size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from depthloom.engine.runtime import openvino, opset
from depthloom.engine.symbol import Node, Symbol, as_node
from depthloom.nn.ranges import Range, convolutions
from depthloom.nn.trunk import Trunk


class Port(NamedTuple):
    """An input's shape, and whether its channels lie last in memory. If so, the model takes it as B×H×W×C."""

    shape: tuple[int, ...]
    channels_last: bool


def build_graph(trunk: Trunk, ports: Sequence[Port], *, int8: bool) -> tuple[Any, list[int]]:
    """The model, and each output's true number of channels: some are padded."""
    layers = convolutions(trunk)
    ranges = {id(layers[name].weight): each for name, each in trunk.ranges.items() if int8}
    rounded: dict[tuple[Symbol, Range], Node] = {}
    stored_last: dict[Symbol, Node] = {}

    def convolve(features: Symbol, weight: Tensor, padded: np.ndarray) -> tuple[Node, Node]:
        if (span := ranges.get(id(weight))) is None:
            return features.node, as_node(padded)
        if (features, span) not in rounded:
            # Rounding before the transposition lets the engine drop it.
            rounded[features, span] = (
                opset.transpose(_round(stored_last[features], span, span.steps), np.array((0, 3, 1, 2)))
                if features in stored_last
                else _round(features.node, span, span.steps[None, :, None, None])
            )
        filters, scale = span.round_weight(padded)
        return rounded[features, span], opset.multiply(opset.convert(opset.constant(filters), "f32"), as_node(scale))

    parameters, inputs = [], []
    for shape, channels_last in ports:
        parameters.append(opset.parameter([shape[0], *shape[2:], shape[1]] if channels_last else shape, np.float32))
        given = Symbol(parameters[-1], convolve)
        inputs.append(given.permute(0, 3, 1, 2) if channels_last else given)
        if channels_last:
            stored_last[inputs[-1]] = parameters[-1]
    with torch.no_grad():
        outputs = trunk.forward(*inputs)
    return openvino.Model([each.padded for each in outputs], parameters), [each.shape[1] for each in outputs]


def _round(features: Node, span: Range, steps: np.ndarray) -> Node:
    """Quantise to plain integers. The scales are folded into the filters, so each channel has its own at no cost."""
    low, high = span.integers
    return opset.fake_quantize(features, *map(as_node, (low * steps, high * steps, low, high)), high - low + 1)
