"""Weights of a shipped model's shape, on that model's graphs."""

import copy
import functools
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from depthloom.engine import runtime
from depthloom.engine.graph import Port, trunk_model
from depthloom.engine.runtime import Compiled, Numbers
from depthloom.jit import thread_count
from depthloom.models import GRAPHS, weights_path
from depthloom.models.forward import Forward
from depthloom.models.stored import StoredModel, as_config, find_architecture, imported, read_card, stored_ranges
from depthloom.nn.ranges import Range

# Each compiled trunk holds working memory. Six cover six frame sizes, or three for a job with two trunks.
MOST_COMPILED = 6


@dataclass(frozen=True)
class FrozenTrunk:
    path: Path
    version: Hashable  # equal for equal weights, so that a copy of a model is not compiled again
    weights: dict[str, np.ndarray] = field(compare=False)
    ranges: dict[str, Range] = field(compare=False)

    def run(self, numbers: Numbers, floats: Numbers, any_size: bool, *inputs: np.ndarray) -> list[np.ndarray]:
        """With no ranges, int8 means `floats`. With `any_size`, ONNX Runtime is preferred: it compiles once."""
        numbers = floats if numbers == "int8" and not self.ranges else numbers
        compiled, arrays = _compiler(os.getpid()), list(inputs)
        if not runtime.has_openvino() or (any_size and runtime.has_onnxruntime()):
            run = compiled(self, None, "f32", thread_count())
        else:
            is_last = (not x.flags.c_contiguous and x.transpose(0, 2, 3, 1).flags.c_contiguous for x in inputs)
            ports = tuple(Port((1, *x.shape[1:]), last) for x, last in zip(inputs, is_last, strict=True))
            stored = (
                x.transpose(0, 2, 3, 1) if port.channels_last else x for x, port in zip(inputs, ports, strict=True)
            )
            run, arrays = compiled(self, ports, numbers, thread_count()), list(map(np.ascontiguousarray, stored))
        frames = [run([each[frame : frame + 1] for each in arrays]) for frame in range(len(inputs[0]))]
        return frames[0] if len(frames) == 1 else [np.concatenate(each) for each in zip(*frames, strict=True)]


class Frozen(NamedTuple):
    forward: Forward  # it lacks its trunks
    trunks: dict[str, FrozenTrunk]

    def at(self, numbers: Numbers, floats: Numbers, any_size: bool) -> Any:
        """The forward pass, ready for NumPy arrays."""
        ready = copy.copy(self.forward)
        vars(ready).update(
            {name: functools.partial(x.run, numbers, floats, any_size) for name, x in self.trunks.items()}
        )
        return ready


def frozen(stored: StoredModel, version: Hashable) -> Frozen | None:
    """None unless the weights have the shape of their architecture's shipped model."""
    entry = find_architecture(stored.card["architecture"])
    if entry.shipped is None or entry.forward is None:
        return None
    kind, (config, shapes) = imported(entry.config), _shape_of(entry.shipped)
    own = {name: tensor.shape for name, tensor in stored.tensors.items()}
    if own != shapes or as_config(kind, stored.card["config"]) != as_config(kind, config):
        return None
    weights = {name: tensor.astype(np.float32) for name, tensor in stored.tensors.items()}
    paths = {path.suffixes[0][1:]: path for path in GRAPHS.glob(f"{entry.shipped}.*.onnx")}
    ranges = dict(stored_ranges(stored.card, dict.fromkeys(paths, weights)))
    forward = imported(entry.forward)()
    forward.config = as_config(kind, config)
    forward.bind(weights)
    return Frozen(forward, {name: FrozenTrunk(x, version, weights, ranges.get(name, {})) for name, x in paths.items()})


@functools.cache
def _shape_of(name: str) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
    with safe_open(path := weights_path(name), "np") as stored:
        shapes = {key: tuple(stored.get_slice(key).get_shape()) for key in stored.keys()}  # noqa: SIM118 (not a dict)
    return read_card(path)["config"], shapes


@functools.cache
def _compiler(process_id: int) -> Callable[..., Compiled]:
    """Each process has its own cache, since a forked child can neither run nor free what its parent compiled."""

    @functools.lru_cache(MOST_COMPILED)
    def compiled(trunk: FrozenTrunk, ports: tuple[Port, ...] | None, numbers: Numbers, threads: int) -> Compiled:
        if ports is None:
            return runtime.on_onnxruntime(trunk.path, trunk.weights, threads)
        model = trunk_model(trunk.path, trunk.weights, trunk.ranges if numbers == "int8" else {}, ports)
        return runtime.on_openvino(model, numbers, threads)

    return compiled
