"""A shipped trunk's ONNX graph, which takes its weights as inputs, and the edits that make it quick to run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from depthloom.nn.ranges import Range

# OpenVINO moves an output to channels-first several times faster if its channel count is a multiple of this.
CHANNEL_GROUP = 4


class Graph:
    """An ONNX model under edit. `constants` are its initialisers, and `nodes` are in the order in which they run."""

    def __init__(self, model: Any) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        self.constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        self._names = 0

    def constant(self, value: Any) -> str:
        self.constants[name := self._new_name()] = np.asarray(value)
        return name

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        self.nodes.append(helper.make_node(operator, inputs, [output or self._new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def rounded_weight(self, name: str, span: Range) -> str:
        """The convolution's weight as int8, for an input that is counted in the steps of `span`."""
        filters, scale = span.round_weight(self.constants[name])
        return self.add("DequantizeLinear", self.constant(filters), self.constant(scale.ravel()), axis=0)

    def serialised(self) -> bytes:
        graph, used = self.model.graph, {name for node in self.nodes for name in node.input}
        inputs = [each for each in graph.input if each.name not in self.constants]
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used]
        edited = helper.make_graph(self.nodes, graph.name, inputs, graph.output, constants)
        model = helper.make_model(edited, ir_version=self.model.ir_version, opset_imports=self.model.opset_import)
        return bytes(model.SerializeToString())

    def _new_name(self) -> str:
        self._names += 1
        return f"edit{self._names}"


def trunk_graph(
    path: Path, weights: Mapping[str, np.ndarray], ranges: Mapping[str, Range], channels_last: Sequence[bool]
) -> tuple[bytes, list[int | None]]:
    """The graph at `path` with these `weights`, in int8 where there are `ranges`. Some inputs are B×H×W×C.

    Also returns the true channel count of each output that was padded.
    """
    graph = Graph(onnx.load(path))
    graph.constants |= weights
    nodes, graph.nodes = graph.nodes, []
    stored_last = {}
    for given, is_last in zip(graph.model.graph.input, channels_last, strict=False):
        if is_last:
            name, given.name = given.name, f"{given.name} stored"
            given.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None] * 4))
            stored_last[graph.add("Transpose", given.name, output=name, perm=(0, 3, 1, 2))] = given.name
    counts = [_pad_output(graph, nodes, output) for output in graph.model.graph.output]
    rounded: dict[tuple[str, Range], str] = {}
    for node in nodes:
        if node.op_type == "Conv" and (span := ranges.get(node.input[1].removesuffix(".weight"))):
            if (key := (node.input[0], span)) not in rounded:
                # Round a channels-last input before it is transposed, so that OpenVINO can drop the transposition.
                if (stored := stored_last.get(key[0])) is None:
                    rounded[key] = _integers(graph, key[0], span, axis=1)
                else:
                    rounded[key] = graph.add("Transpose", _integers(graph, stored, span, axis=3), perm=(0, 3, 1, 2))
            node.input[:2] = rounded[key], graph.rounded_weight(node.input[1], span)
        graph.nodes.append(node)
    return graph.serialised(), counts


def _pad_output(graph: Graph, nodes: list[Any], output: Any) -> int | None:
    (maker,) = (node for node in nodes if output.name in node.output)
    if maker.op_type != "Conv" or any(output.name in node.input for node in nodes):
        return None
    count = len(graph.constants[maker.input[1]])
    for name in maker.input[1:]:
        graph.constants[name] = np.resize(
            graph.constants[name], (count + -count % CHANNEL_GROUP, *graph.constants[name].shape[1:])
        )
    output.type.tensor_type.ClearField("shape")
    return count


def _integers(graph: Graph, features: str, span: Range, axis: int) -> str:
    """Count `features` in each channel's own step. They are not scaled back, since the weights take up the steps."""
    zeros = np.zeros(len(span.limits), np.int8 if span.signed else np.uint8)
    counted = graph.add("QuantizeLinear", features, graph.constant(span.steps), graph.constant(zeros), axis=axis)
    return graph.add("DequantizeLinear", counted, graph.constant(np.float32(1)), graph.constant(zeros[0]))
