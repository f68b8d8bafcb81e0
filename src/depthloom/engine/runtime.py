"""The inference engines, imported without their usage statistics: OpenVINO and ONNX Runtime."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from depthloom.errors import import_without

Numbers = Literal["int8", "bf16", "f32"]
Compiled = Callable[[list[np.ndarray]], list[np.ndarray]]  # from one frame's inputs to its outputs

CONVERTER = "openvino.tools.ovc"
# A trunk whose first input has more values than this (a 4-megapixel frame) frees its working memory after each call.
MOST_KEPT_VALUES = 12_000_000
# An output with this many channels keeps them last, as they are computed: OpenVINO is slow to transpose so many.
WIDE_CHANNELS = 16
_importing = threading.Lock()
_OWNER = os.getpid()


@functools.cache
def has_openvino() -> bool:
    return find_spec("openvino") is not None


@functools.cache
def has_onnxruntime() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime")))


def load_openvino() -> Any:
    """`import openvino` also imports its model converter, which reports to Google Analytics. The rest does not."""
    with _importing:
        if "openvino" not in sys.modules:
            vars(import_without("openvino", CONVERTER)).setdefault("__getattr__", _converter_on_demand)
    return import_module("openvino")


def _converter_on_demand(name: str) -> Any:
    """Import the converter late, for a calling program that uses `openvino.convert_model` itself."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return import_module(CONVERTER).convert_model


def load_onnxruntime() -> Any:
    """It reports to Microsoft unless a variable is set while it loads."""
    with _importing:
        if "onnxruntime" not in sys.modules and "ORT_DISABLE_TELEMETRY" not in os.environ:
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"
            try:
                import_module("onnxruntime").disable_telemetry_events()
            finally:
                del os.environ["ORT_DISABLE_TELEMETRY"]
    return import_module("onnxruntime")


@functools.cache
def core() -> Any:
    return load_openvino().Core()


def on_openvino(model: Any, numbers: Numbers, threads: int) -> Compiled:
    """Compile a model of fixed size. With sizes left open, OpenVINO crashes on some."""
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if numbers == "bf16" else "f32",
        "ENABLE_CPU_PINNING": False,  # pinning would change the calling thread's CPU affinity
    }
    if os.getpid() != _OWNER:  # a forked child has its parent's stream threads in name only, and would wait for them
        settings["NUM_STREAMS"] = 0
    are_wide = [output.shape[1] >= WIDE_CHANNELS for output in model.outputs]
    ports = load_openvino().preprocess.PrePostProcessor(model)
    for index in np.flatnonzero(are_wide).tolist():
        ports.output(index).postprocess().convert_layout([0, 2, 3, 1])
    compiled = core().compile_model(ports.build(), "CPU", settings)
    request, lock, tensor = compiled.create_infer_request(), threading.Lock(), load_openvino().Tensor
    sizes = [tuple(output.shape) for output in compiled.outputs]

    def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
        outputs = [np.empty(shape, np.float32) for shape in sizes]
        with lock:
            for index, output in enumerate(outputs):  # so that the engine writes into arrays that the caller may keep
                request.set_output_tensor(index, tensor(output, shared_memory=True))
            request.infer(inputs, share_inputs=True, share_outputs=True)
            if inputs[0].size > MOST_KEPT_VALUES:
                compiled.release_memory()
        return [x.transpose(0, 3, 1, 2) if is_wide else x for x, is_wide in zip(outputs, are_wide, strict=True)]

    return run


def on_onnxruntime(path: Path, weights: Mapping[str, np.ndarray], threads: int) -> Compiled:
    """Run the graph at `path` in float32, on inputs of any size."""
    import onnx

    model = onnx.load(path)
    for weight in [each for each in model.graph.input if each.name in weights]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights[weight.name], weight.name))
        model.graph.input.remove(weight)
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena, options.log_severity_level = threads, False, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the kernels need the cores next
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, map(np.ascontiguousarray, inputs), strict=True)))
