"""Traces PyTorch modules into ONNX graphs."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim

from depthloom.errors import require
from depthloom.export.graph import Graph
from depthloom.models.base import Network

OPSET = 18
ANY_SIZE = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
# Input sizes for tracing any size. The tracer would treat equal sides as one, and freeze a side that halves to 1.
EXAMPLE, SMALL_EXAMPLE = (278, 342), (87, 101)


def traced(module: nn.Module, inputs: tuple[Tensor, ...], shapes: Any, names: Sequence[str], bare: bool = False) -> Any:
    """The module as an `onnx_ir.Model`, whose inputs have these `names`. A `bare` one takes its weights as inputs."""
    onnxscript = require("onnxscript", "export")
    with torch.no_grad(), _quietly():
        # The exporter's own optimiser simplifies x + 1e-12 to x, which lets a model divide by zero.
        options: dict[str, Any] = {"opset_version": OPSET, "dynamo": True, "optimize": False, "verbose": False}
        program = torch.onnx.export(module.eval(), inputs, input_names=names, dynamic_shapes=shapes, **options)
    assert program is not None
    model, graph = program.model, program.model.graph
    for name in [name for name in module.state_dict() if bare and name in graph.initializers]:
        graph.inputs.append(weight := graph.initializers.pop(name))
        weight.const_value = None
    onnxscript.optimizer.inline(model)
    onnxscript.optimizer.fold_constants(model)
    onnxscript.optimizer.remove_unused_nodes(model)
    for node in graph:
        node.metadata_props.clear()  # these hold stack traces, which reveal the exporting machine's paths
    return model


def trunk_graphs(network: Network) -> dict[str, bytes]:
    """Each trunk as a bare graph for one frame of any size, as the engine takes it."""
    from onnxscript import ir

    examples: dict[nn.Module, tuple[Tensor, ...]] = {}
    trunks, frame = network.trunks(), (torch.ones(1, 1, *EXAMPLE), torch.ones(1, 3, *EXAMPLE))
    hooks = [trunk.register_forward_pre_hook(examples.__setitem__) for trunk in trunks.values()]
    with torch.no_grad():
        network(*frame, *[EXAMPLE] * (network.job == "upsample"))
    for hook in hooks:
        hook.remove()
    graphs = {}
    for name, trunk in trunks.items():
        inputs = tuple(each.contiguous() for each in examples[trunk])
        shapes = torch.export.ShapesCollection()
        for each in inputs:
            shapes[each] = ANY_SIZE
        model = traced(trunk, inputs, shapes, [f"input{index}" for index in range(len(inputs))], bare=True)
        graphs[name] = Graph(ir.to_proto(model)).serialised()
    return graphs


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter's warnings about missing optional packages and its own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
