"""Makes an OpenVINO model of a shipped trunk's ONNX graph, which takes its weights as inputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depthloom.engine.runtime import core, load_openvino
from depthloom.nn.ranges import Range


class Port(NamedTuple):
    """An input's B×C×H×W shape. The model takes one that is stored channels-last as B×H×W×C."""

    shape: tuple[int, ...]
    channels_last: bool


def trunk_model(
    path: Path, weights: Mapping[str, np.ndarray], ranges: Mapping[str, Range], ports: Sequence[Port]
) -> Any:
    """The graph with these `weights`, in int8 where there are `ranges`."""
    openvino, model = load_openvino(), core().read_model(path)
    opset, given = openvino.opset13, model.get_parameters()

    def floats(value: Any) -> Any:
        return opset.constant(np.array(value, np.float32))

    def integers(features: Any, span: Range, steps: np.ndarray) -> Any:
        """Count `features` in each channel's own step. They are not scaled back: the weights take up the steps."""
        low, high = span.integers
        return opset.fake_quantize(features, *map(floats, (low * steps, high * steps, low, high)), high - low + 1)

    order, inputs, stored_last = np.array((0, 3, 1, 2)), [], {}
    for old, (shape, channels_last) in zip(given, ports, strict=False):
        inputs.append(new := opset.parameter([shape[0], *shape[2:], shape[1]] if channels_last else shape, np.float32))
        if channels_last:
            stored_last[(new := opset.transpose(new, order)).get_instance_id()] = inputs[-1]
        _rewire(old, new)
    rounded: dict[tuple[Any, ...], Any] = {}
    for parameter in given[len(ports) :]:
        name = parameter.get_friendly_name()
        weight, (reader, *_) = weights[name], (each.get_node() for each in parameter.output(0).get_target_inputs())
        if (span := ranges.get(name.removesuffix(".weight"))) is None:
            _rewire(parameter, floats(weight))
            continue
        features = reader.input_value(0)
        if (key := (features.get_node().get_instance_id(), features.get_index(), span)) not in rounded:
            # Round a channels-last input before it is transposed, so that OpenVINO can drop the transposition.
            rounded[key] = (
                opset.transpose(integers(stored_last[key[0]], span, span.steps), order)
                if key[0] in stored_last
                else integers(features, span, span.steps[None, :, None, None])
            )
        reader.input(0).replace_source_output(rounded[key].output(0))
        filters, scale = span.round_weight(weight)
        _rewire(parameter, opset.multiply(opset.convert(opset.constant(filters), "f32"), floats(scale)))
    for each in rounded.values():
        _read_rounded(each)
    edited = openvino.Model(model.get_results(), inputs)
    edited.validate_nodes_and_infer_types()
    return edited


def _read_rounded(rounding: Any) -> None:
    """Let sums and joins read the rounded features too, so that they are never stored as floats: 4 times the bytes."""
    if rounding.get_type_name() != "FakeQuantize":
        return
    opset, (features, _, limits, _, high) = load_openvino().opset13, rounding.input_values()
    restored = opset.multiply(rounding, opset.constant(limits.get_node().get_data() / high.get_node().get_data()))
    for reader in features.get_target_inputs():
        if reader.get_node().get_type_name() in ("Add", "Concat"):
            reader.replace_source_output(restored.output(0))


def _rewire(old: Any, new: Any) -> None:
    for reader in old.output(0).get_target_inputs():
        reader.replace_source_output(new.output(0))
