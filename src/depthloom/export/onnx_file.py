"""Write a network as an ONNX file, with a fixed or a dynamic frame size."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from depthloom.errors import InputError, require
from depthloom.export.graph import Graph
from depthloom.export.int8 import quantise
from depthloom.export.tracing import ANY_SIZE, EXAMPLE, SMALL_EXAMPLE, traced
from depthloom.export.valid import valid_mask
from depthloom.geometry.maps import Size
from depthloom.io.atomic import write_file
from depthloom.models.base import Network
from depthloom.ops.inputs import NO_DEPTH, is_measured, is_near


def export_onnx(
    network: Network,
    path: Path,
    size: Size | None = None,
    depth_size: Size | None = None,
    precision: Literal["float32", "int8"] = "float32",
) -> None:
    """Inputs are `depth` (1×1×H×W) and `image` (1×3×H×W, 0 to 1). Outputs are `dense`, the rest, and `valid`.

    `size` is the size of the image and the outputs, and `depth_size` that of an upsampler's input. None means dynamic.
    """
    _check(network, size, depth_size, precision)
    onnxscript = require("onnxscript", "export")
    completes = network.job == "complete"
    depth_size = size if completes else depth_size
    depth = torch.ones(1, 1, *depth_size or (EXAMPLE if completes else SMALL_EXAMPLE), dtype=torch.float32)
    image = torch.ones(1, 3, *size or EXAMPLE, dtype=torch.float32)
    names: list[str] = []
    shapes = (None if depth_size else ANY_SIZE, None if size else ANY_SIZE)
    model = traced(_Graph(network, names.append), (depth, image), shapes, ["depth", "image"])
    graph = model.graph
    for value, name in zip(graph.outputs, dict.fromkeys(names), strict=True):
        value.name = name
    sides = size or ("height", "width")
    for value in (*graph.inputs, *graph.outputs):
        own = depth_size or ("depth_height", "depth_width") if value.name == "depth" and not completes else sides
        value.shape = onnxscript.ir.Shape((1, 3 if value.name == "image" else 1, *own))
    edited = Graph(onnxscript.ir.to_proto(model))
    if precision == "int8":
        trunks = network.trunks().items()
        quantise(edited, {f"network.{name}.{layer}": span for name, x in trunks for layer, span in x.ranges.items()})
    write_file(path, edited.serialised())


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
        marked = is_near(depth, NO_DEPTH[0], 3e-7) | is_near(depth, NO_DEPTH[1], 3e-7)
        depth = torch.where(marked, 0, depth)
        # ONNX cannot raise an error, so a frame with no measurement gives NaN: a number would look like an obstacle.
        answered = is_measured(depth).float().amax((2, 3), keepdim=True) > 0
        share = answered.float()  # 0 / 0 is NaN
        outputs, prediction = [], self.network(depth, image, *size)
        valid = valid_mask(prediction, None if size else depth) & answered
        for name, maps in (prediction._asdict() | {"valid": valid}).items():
            if maps is not None:
                self.announce("dense" if name == "depth" else name)
                outputs.append(maps * (share / share) if maps.is_floating_point() else maps)
        return outputs
