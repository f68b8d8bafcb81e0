"""Rewrites a graph's convolutions in int8, in the form that ONNX Runtime fuses and TensorRT's parser asks for.

Activations are signed and symmetric, with one step for each tensor. A convolution's output is rounded too, as ONNX
Runtime otherwise runs it in floats. Sums stay floats, as do the layers whose outputs have no known range: the heads,
which direct the depth, and the attention.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from depthloom.export.graph import Graph
from depthloom.nn.ranges import Range

LARGEST = 127
RECTIFIERS = ("Relu", "Clip")
PASSING = (*RECTIFIERS, "Add", "Concat", "Resize", "Slice")  # an input of these is about as large as their output


def quantise(graph: Graph, ranges: Mapping[str, Range]) -> None:
    """`ranges` has each convolution's input range, by the name of its weight less ".weight"."""
    nodes, graph.nodes, readers = graph.nodes, [], defaultdict(list)
    spans = {f"{name}.weight": np.array(span.limits) for name, span in ranges.items()}
    for node in nodes:
        for name in _operands(node):
            readers[name].append(node)
    limits = _limits(nodes, spans)
    spans = {
        node.input[1]: spans[node.input[1]] for node in nodes if _weight(node) in spans and node.output[0] in limits
    }
    _equalise(graph, nodes, readers, spans)
    rounded: dict[str, str] = {}
    joined = {node.output[0] for node in nodes if node.op_type == "Concat"}

    def round_off(name: str, reader: int = 0) -> str:
        # ONNX Runtime converts a signed pair only if it has one reader, and merges equal pairs, so the steps differ.
        step = graph.constant(np.float32(limits[name] / LARGEST * (1 + 1e-6 * reader))), graph.constant(np.int8(0))
        if name in joined:  # or OpenVINO would round the parts before it joins them, and to whole numbers
            name = graph.add("Min", name, graph.constant(np.float32(limits[name])))
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", name, *step), *step)

    for node in nodes:
        given = node.input[0] if node.input else ""
        if _weight(node) in spans:
            weight = graph.rounded_weight(node.input[1], Range(True, (LARGEST,) * len(spans[node.input[1]])))
            node.input[:2] = round_off(rounded.get(given, given), readers[given].index(node)), weight
        elif node.op_type in RECTIFIERS and given in rounded and _is_private(node, readers, spans):
            # ONNX Runtime has an int8 kernel for this spelling alone. Rounding saturates, which does a Clip's job.
            node.CopyFrom(helper.make_node("LeakyRelu", [given], node.output, alpha=0.0))
        node.input[:] = [rounded.get(name, name) for name in node.input]
        graph.nodes.append(node)
        if node.op_type == "Conv" and node.input[1] not in graph.constants:
            made = node.output[0]
            rounded[made] = round_off(made)
            if len(readers[made]) > 1 or _weight(readers[made][0]):  # add the bias last, to give the pair one reader
                rounded[made] = graph.add(
                    "Add", rounded[made], graph.constant(graph.constants[node.input.pop()][:, None, None])
                )
            limits[rounded[made]] = limits[made]


def _weight(node: Any) -> str | None:
    return node.input[1] if node.op_type == "Conv" else None


def _is_private(node: Any, readers: Mapping[str, list[Any]], spans: Mapping[str, np.ndarray]) -> bool:
    """Whether one int8 convolution alone reads the output of `node`."""
    return [_weight(each) in spans for each in readers[node.output[0]]] == [True]


def _operands(node: Any) -> list[str]:
    return list(node.input if node.op_type in ("Add", "Concat") or node.op_type not in PASSING else node.input[:1])


def _equalise(graph: Graph, nodes: list[Any], readers: Mapping[str, list[Any]], spans: dict[str, np.ndarray]) -> None:
    """Scale the channels between a block's two convolutions to one range, so that one step suits them all."""
    for node in nodes:
        if _weight(node) not in spans or [each.op_type in RECTIFIERS for each in readers[node.output[0]]] != [True]:
            continue
        if _is_private(rectifier := readers[node.output[0]][0], readers, spans):
            (_, first, bias), second = node.input, readers[rectifier.output[0]][0].input[1]
            gain, weights = (spans[second].max() / spans[second]).astype(np.float32), graph.constants
            weights[first], weights[bias] = weights[first] * gain[:, None, None, None], weights[bias] * gain
            weights[second] = weights[second] / gain[:, None, None]


def _limits(nodes: list[Any], spans: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Each tensor's largest magnitude: that of the convolutions' inputs which it becomes."""
    limits: dict[str, float] = {}
    for node in reversed(nodes):
        if _weight(node) in spans:
            found = {node.input[0]: float(spans[node.input[1]].max())}
        else:
            is_known = node.op_type in PASSING and node.output[0] in limits
            found = {name: limits[node.output[0]] for name in _operands(node) if is_known}
        limits |= {name: max(limit, limits.get(name, 0)) for name, limit in found.items()}
    return limits
