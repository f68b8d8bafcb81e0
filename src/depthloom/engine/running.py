"""Compile trunks with OpenVINO, cache the most recently used, and run them."""

import functools
import os
import threading
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from depthloom.engine.graph import Port, build_graph
from depthloom.engine.runtime import openvino
from depthloom.nn.trunk import Trunk
from depthloom.ops.cpu.runtime import as_array, empty, kernel

Numbers = Literal["int8", "bf16", "f32"]
# The cache's size. Each compiled trunk holds working memory; four cover four frame sizes, or two for a two-trunk model.
MOST_COMPILED = 4
# A trunk whose first input has more values than this (a 4-megapixel frame) frees its working memory after each call.
MOST_KEPT_VALUES = 12_000_000
_OWNER = os.getpid()


def is_inherited() -> bool:
    """Whether this process is a forked child. A child has OpenVINO's thread pools but no threads, and would hang."""
    return os.getpid() != _OWNER


def run_trunk(trunk: Trunk, inputs: tuple[Tensor, ...], numbers: Numbers) -> tuple[Tensor, ...]:
    """Run `trunk` on float32 CPU inputs, without gradients. In int8, a layer with no calibrated range stays float32."""
    ports = tuple(Port((1, *each.shape[1:]), _is_channels_last(each)) for each in inputs)
    compiled = _compiled(_CacheKey(trunk, _contents(trunk), ports, numbers, torch.get_num_threads()))
    arrays = [
        as_array(each.permute(0, 2, 3, 1) if port.channels_last else each)
        for each, port in zip(inputs, ports, strict=True)
    ]
    return compiled.run(arrays)


@dataclass(frozen=True)
class _CacheKey:
    """Compares trunks by `contents`, so a copied trunk reuses the compiled model and changed weights recompile it."""

    trunk: Trunk = field(compare=False)
    contents: tuple[Any, ...]
    ports: tuple[Port, ...]
    numbers: Numbers
    threads: int


class _Compiled:
    def __init__(self, key: _CacheKey) -> None:
        graph, self.channels = build_graph(key.trunk, key.ports, int8=key.numbers == "int8")
        settings = {
            "INFERENCE_NUM_THREADS": key.threads,
            "INFERENCE_PRECISION_HINT": "bf16" if key.numbers == "bf16" else "f32",
            "ENABLE_CPU_PINNING": False,  # pinning would change the calling thread's CPU affinity
        }
        self.model = model = _core().compile_model(graph, "CPU", settings)
        self.shapes = [tuple(output.shape)[1:] for output in model.outputs]
        self.request, self.lock = model.create_infer_request(), threading.Lock()

    def run(self, inputs: list[np.ndarray]) -> tuple[Tensor, ...]:
        outputs = [empty(len(inputs[0]), *shape) for shape in self.shapes]
        with self.lock:
            for frame in range(len(inputs[0])):
                for index, output in enumerate(outputs):
                    shared = openvino.Tensor(output.numpy()[frame : frame + 1], shared_memory=True)
                    self.request.set_output_tensor(index, shared)
                self.request.infer([each[frame : frame + 1] for each in inputs], share_inputs=True, share_outputs=True)
            if inputs[0][0].size > MOST_KEPT_VALUES:
                self.model.release_memory()
        return tuple(output[:, :count] for output, count in zip(outputs, self.channels, strict=True))


_compiled = functools.lru_cache(MOST_COMPILED)(_Compiled)
_core = functools.cache(openvino.Core)


def _contents(trunk: Trunk) -> tuple[Any, ...]:
    weights = tuple((each.shape, _checksum(each)) for each in trunk.parameters())
    return tuple(map(type, trunk.modules())), weights, tuple(trunk.ranges.items())


def _checksum(tensor: Tensor) -> int:
    """A checksum of float32 values that is fast enough for every frame. Changing or swapping values changes it."""
    return int(_weighted_sum(tensor.detach().numpy().ravel("K").view(np.uint32)))


@kernel
def _weighted_sum(words: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for index in range(len(words)):
        total += np.uint64(words[index]) * np.uint64(np.uint32(index + 1))
    return total


def _is_channels_last(maps: Tensor) -> bool:
    return maps.ndim == 4 and not maps.is_contiguous() and maps.is_contiguous(memory_format=torch.channels_last)
