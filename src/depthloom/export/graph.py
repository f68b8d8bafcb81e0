"""An ONNX graph under edit."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from depthloom.nn.ranges import Range


class Graph:
    """`constants` are its initialisers, and `nodes` are in the order in which they run."""

    def __init__(self, model: Any) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        self.constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        self._names = 0

    def constant(self, value: Any) -> str:
        self.constants[name := self._new_name()] = np.asarray(value)
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        self.nodes.append(helper.make_node(operator, inputs, [self._new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def rounded_weight(self, name: str, span: Range) -> str:
        """The convolution's weight as int8, for an input that is counted in the steps of `span`."""
        filters, scale = span.round_weight(self.constants[name])
        return self.add("DequantizeLinear", self.constant(filters), self.constant(scale.ravel()), axis=0)

    def serialised(self) -> bytes:
        graph, used = self.model.graph, {name for node in self.nodes for name in node.input}
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used]
        edited = helper.make_graph(self.nodes, graph.name, graph.input, graph.output, constants)
        model = helper.make_model(edited, ir_version=self.model.ir_version, opset_imports=self.model.opset_import)
        return bytes(model.SerializeToString())

    def _new_name(self) -> str:
        self._names += 1
        return f"edit{self._names}"
