"""Replay a network's forward pass as one CUDA graph, which avoids the cost of launching each small kernel."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Calls made before recording, to compile kernels and let cuDNN choose algorithms: a graph cannot record either.
WARM_UP_CALLS = 3


class Graphed:
    """Wraps `network` for a stream of frames of one size, and is called in the same way. It gives no gradients.

    The first call records a CUDA graph, fixing the autocast mode and kernels. New shapes or non-tensor arguments record
    a new graph. `network` must not copy data between the host and the GPU.
    """

    def __init__(self, network: Callable[..., Any]) -> None:
        self._network, self._lock = network, threading.Lock()
        self._layout: list[Any] | None = None

    @torch.inference_mode()
    def __call__(self, depth: Tensor, *others: Any) -> Any:
        inputs = depth, *others
        layout = [(each.shape, each.dtype, each.device) if isinstance(each, Tensor) else each for each in inputs]
        with self._lock, torch.cuda.device_of(depth):
            if layout != self._layout:
                self._layout = None
                self._inputs = [_clone(each) for each in inputs]
                self._replay, self._outputs = _record(self._run, depth.device)
                self._layout = layout
            for recorded, given in zip(self._inputs, inputs, strict=True):
                if isinstance(given, Tensor):
                    recorded.copy_(given)
            self._replay()
            # Return copies, since the next replay overwrites the recorded outputs.
            return self._outputs._make(map(_clone, self._outputs))

    def _run(self) -> Any:
        kind = self._inputs[0].device.type
        # Disable autocast's weight cache: it is freed when the block ends, but the graph would keep reading it.
        with torch.autocast(kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False):
            return self._network(*self._inputs)


def _clone(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _record(run: Callable[[], Any], device: torch.device) -> tuple[Callable[[], None], Any]:
    """Record `run` as a CUDA graph. Returns a function that replays it, and the outputs that each replay fills."""
    if device.type != "cuda":
        raise ValueError(
            f"a CUDA graph needs tensors on a GPU, not on {device}; move them, or call the network itself."
        )
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_CALLS):
            run()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = run()
    return graph.replay, outputs
