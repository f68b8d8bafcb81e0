"""Write a network as an ONNX file, with a fixed or a dynamic frame size."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.export import Dim

from depthloom.errors import InputError, require
from depthloom.export.int8 import quantised
from depthloom.io.atomic import atomic_path
from depthloom.models.base import Network
from depthloom.ops.inputs import NO_DEPTH

OPSET = 18
Size = tuple[int, int]
# Input sizes for tracing a dynamic size. The tracer would treat equal sides as one, and freeze a side that halves to 1.
EXAMPLE, SMALL_EXAMPLE = (278, 342), (87, 101)


def export_onnx(
    network: Network,
    path: Path,
    size: Size | None = None,
    depth_size: Size | None = None,
    precision: Literal["float32", "int8"] = "float32",
) -> None:
    """Inputs are `depth` (1×1×H×W) and `image` (1×3×H×W, 0 to 1). Outputs are `dense`, then the rest of `Prediction`.

    `size` is the size of the image and the outputs, and `depth_size` that of an upsampler's input. None means dynamic.
    """
    _check(network, size, depth_size, precision)
    onnxscript = require("onnxscript", "export")
    completes = network.job == "complete"
    depth_size = size if completes else depth_size
    depth = torch.ones(1, 1, *depth_size or (EXAMPLE if completes else SMALL_EXAMPLE), dtype=torch.float32)
    image = torch.ones(1, 3, *size or EXAMPLE, dtype=torch.float32)
    free = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    names: list[str] = []
    with torch.no_grad(), _quietly():
        program = torch.onnx.export(
            _Graph(quantised(network) if precision == "int8" else network, names.append).eval(),
            (depth, image),
            input_names=["depth", "image"],
            dynamic_shapes=(None if depth_size else free, None if size else free),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # the optimiser simplifies x + 1e-12 to x, which lets the model divide by zero
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.inline(program.model)
    onnxscript.optimizer.fold_constants(program.model)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    graph = program.model.graph
    for value, name in zip(graph.outputs, dict.fromkeys(names), strict=True):
        value.name = name
    sides = size or ("height", "width")
    for value in (*graph.inputs, *graph.outputs):
        own = depth_size or ("depth_height", "depth_width") if value.name == "depth" and not completes else sides
        value.shape = onnxscript.ir.Shape((1, 3 if value.name == "image" else 1, *own))
    for node in graph:
        node.metadata_props.clear()  # these hold stack traces, which reveal the exporting machine's paths
    with atomic_path(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())


def _check(network: Network, size: Size | None, depth_size: Size | None, precision: str) -> None:
    if not network.trunks() or network.job == "denoise":
        raise InputError(f"{network.architecture} does not export; use dcga-lite or atgv-lite.")
    if precision == "int8" and not any(trunk.ranges for trunk in network.trunks().values()):
        raise InputError("these weights have no int8 ranges; export float32, or train them on, which writes ranges.")
    if depth_size and network.job == "complete":
        raise InputError("a completion model takes depth at the image's size; drop --depth-size.")
    if depth_size and size and (size[0] < depth_size[0] or size[1] < depth_size[1]):
        raise InputError("--size, the output's, is smaller than --depth-size; an upsampler only enlarges.")


class _Graph(nn.Module):
    """Wraps `network` with the input cleaning that the file needs. `announce` is called with each output's name."""

    def __init__(self, network: Network, announce: Callable[[str], None]) -> None:
        super().__init__()
        self.network, self.announce = network, announce

    def forward(self, depth: Tensor, image: Tensor) -> list[Tensor]:
        size = () if self.network.job == "complete" else ((image.shape[2], image.shape[3]),)
        for mark in NO_DEPTH:
            depth = torch.where((depth - mark).abs() < 3e-7 * mark, 0, depth)
        # ONNX cannot raise an error, so a frame with no measurement gives NaN: a number would look like an obstacle.
        answered = ((depth > 0) & (depth < math.inf)).float().amax((2, 3), keepdim=True) > 0
        outputs = []
        for name, maps in self.network(depth, image, *size)._asdict().items():
            if maps is not None:
                self.announce("dense" if name == "depth" else name)
                outputs.append(torch.where(answered, maps, math.nan) if maps.is_floating_point() else maps)
        return outputs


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
