"""Convert a trunk (a network's convolutional part) to an OpenVINO model for one frame of fixed size."""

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
    """An input's B×C×H×W shape and memory layout. The OpenVINO model takes a channels-last input as B×H×W×C."""

    shape: tuple[int, ...]
    channels_last: bool


def build_graph(trunk: Trunk, ports: Sequence[Port], *, int8: bool) -> tuple[Any, list[int]]:
    """Return the OpenVINO model, and each output's number of channels before `Symbol.conv2d` padded it."""
    layers = convolutions(trunk)
    ranges = {id(layers[name].weight): each for name, each in trunk.ranges.items() if int8}
    rounded: dict[tuple[Symbol, Range], Node] = {}
    stored_last: dict[Symbol, Node] = {}

    def convolve(features: Symbol, weight: Tensor, padded: np.ndarray) -> tuple[Node, Node]:
        if (span := ranges.get(id(weight))) is None:
            return features.node, as_node(padded)
        if (features, span) not in rounded:
            # Quantise a channels-last input before transposing it, so that OpenVINO can optimise the transpose away.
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
    """Quantise `features` to integers without rescaling: `Range.round_weight` folds `steps` into the filters."""
    low, high = span.integers
    return opset.fake_quantize(features, *map(as_node, (low * steps, high * steps, low, high)), high - low + 1)
